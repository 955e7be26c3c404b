"""What a learner trains on: a stretch of the stream, with its rows for each part."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from dospa.grid import Grid
from dospa.kernels.rows import Rows
from dospa.kernels.steps import Importance, Steps
from dospa.learners.problem import Problem


@dataclass(frozen=True)
class Batch:
    """The examples in a stretch of the stream that some parts learn from.

    Attributes:
        rows: The packed rows, valid only during the call. Example `k` is row `first_row + k`.
        labels: The class number of each example, as int16.
        positions: The stream position of each example, in rising order.
        pairs: The parts that are being trained, each a pair of sides.
        start: The first stream position of the stretch.
        stop: The position after its last.
        first_row: The row of the first example.
        importance: The weights of the rows, or None. Only the estimators give weights.
    """

    rows: Rows
    labels: np.ndarray
    positions: np.ndarray  # int64
    pairs: Problem
    start: int
    stop: int
    first_row: int = 0
    importance: Importance | None = None

    @cached_property
    def steps(self) -> Steps:
        """The rows and signs of all parts, in the form that compiled kernels take."""
        return self.pairs.deal(self.labels, self.first_row)

    @property
    def seen(self) -> np.ndarray:
        """How many of the examples each part has."""
        return np.diff(self.steps.offsets)

    def split(self, grid: Grid) -> Iterator["Batch"]:
        """Cut the batch into consecutive batches at the stream positions of a `grid`."""
        cuts = self.start, *grid.between(self.start, self.stop), self.stop
        return (self.between(start, stop) for start, stop in pairwise(cuts))

    def between(self, start: int, stop: int) -> "Batch":
        """Return the batch from the stream position `start` up to `stop`."""
        if (start, stop) == (self.start, self.stop):
            return self
        low, high = self.positions.searchsorted((start, stop))
        labels, positions = self.labels[low:high], self.positions[low:high]
        own: dict[str, Any] = {"start": start, "stop": stop, "first_row": self.first_row + low}
        return replace(self, labels=labels, positions=positions, **own)

    def of_pair(self, pair: int) -> tuple[np.ndarray, np.ndarray]:
        """Give one part's examples, in stream order.

        Args:
            pair: The part's index in `pairs`.

        Returns:
            The examples' numbers in `rows`, and their signs `y`, which are +1 for the first side.
        """
        own = slice(*self.steps.offsets[pair : pair + 2])
        return self.steps.row[own], self.steps.y[own]
