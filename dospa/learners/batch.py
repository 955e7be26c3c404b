"""What a learner trains on: a stretch of the stream, with its rows for each part."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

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
        return self.pairs.steps(self.labels, self.first_row)

    @cached_property
    def seen(self) -> np.ndarray:
        """How many of the examples each part has."""
        return self.pairs.sizes(self.labels)

    def split(self, grid: Grid) -> Iterator["Batch"]:
        """Cut the batch into consecutive batches at the stream positions of a `grid`."""
        return self.cut([self.start, *grid.between(self.start, self.stop), self.stop])

    def between(self, start: int, stop: int) -> "Batch":
        """Return the batch from the stream position `start` up to `stop`."""
        return next(self.cut([start, stop]))

    def cut(self, cuts: list[int]) -> Iterator["Batch"]:
        """Yield the batch between each two neighbours of these rising stream positions."""
        if cuts == [self.start, self.stop]:
            yield self
            return
        rows = pairwise(self.positions.searchsorted(cuts).tolist())
        for (start, stop), (low, high) in zip(pairwise(cuts), rows, strict=True):
            examples = self.rows, self.labels[low:high], self.positions[low:high]
            yield Batch(*examples, self.pairs, start, stop, self.first_row + low, self.importance)

    def of_pair(self, pair: int) -> tuple[np.ndarray, np.ndarray]:
        """Give one part's examples, in stream order.

        Args:
            pair: The part's index in `pairs`.

        Returns:
            The examples' numbers in `rows`, and their signs `y`, which are +1 for the first side.
        """
        own = slice(*self.steps.offsets[pair : pair + 2])
        return self.steps.row[own], self.steps.y[own]
