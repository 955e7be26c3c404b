"""What a learner trains on: a stretch of the stream, with its rows for each part."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dospa.grid import Grid
from dospa.kernels.rows import Rows
from dospa.kernels.steps import Steps
from dospa.learners.problem import Problem


class Tested(NamedTuple):
    """The examples that a model scores while it trains on a batch, each before it has the label."""

    row: np.ndarray  # among the batch's rows
    labels: np.ndarray
    due: np.ndarray  # each is scored when training stands at this stream position
    scores: np.ndarray  # (example, score), which training fills in

    def between(self, start: int, stop: int) -> "Tested":
        span = slice(*self.due.searchsorted((start, stop)))
        return Tested(*(array[span] for array in self))


@dataclass(frozen=True)
class Batch:
    """The examples in a stretch of the stream that some parts learn from.

    Attributes:
        rows: The packed rows, valid only during the call. Example `k` is row `first_row + k`.
        labels: The class number of each example as int16, or its standardised target.
        positions: The stream position of each example, in rising order.
        pairs: The parts that are being trained, each a pair of sides.
        start: The first stream position of the stretch.
        stop: The position after its last.
        first_row: The row of the first example.
        weights: The weight of each row, above 0, or None if all are 1.
        tested: What the built-in learners score as they train. It is None for any other.
    """

    rows: Rows
    labels: np.ndarray
    positions: np.ndarray  # int64
    pairs: Problem
    start: int
    stop: int
    first_row: int = 0
    weights: np.ndarray | None = None  # float64
    tested: Tested | None = None

    @property
    def _own_rows(self) -> np.ndarray:
        return np.arange(self.first_row, self.first_row + len(self.labels), dtype=np.int32)

    @cached_property
    def _scored_before(self) -> np.ndarray | None:
        """With a delay, the number of the example before which each tested row is scored."""
        if not self.tested or np.array_equal(self.tested.row, self._own_rows):
            return None
        return self.positions.searchsorted(self.tested.due)

    @property
    def learned_before(self) -> np.ndarray:
        """How many of the examples have been learned when each tested row is scored."""
        return np.arange(len(self.labels)) if self._scored_before is None else self._scored_before

    @cached_property
    def steps(self) -> Steps:
        """The rows and targets of all parts, in the form that compiled kernels take."""
        return self.steps_of(self.pairs)

    def steps_of(self, parts: Problem) -> Steps:
        """The same for other parts."""
        if not self.tested:
            return parts.steps(self.labels, self.first_row)
        row, y = self._own_rows, parts.targets(self.labels)
        if (at := self._scored_before) is not None:
            row, y = np.insert(row, at, self.tested.row), np.insert(y, at, np.nan, axis=1)
        return Steps.of_all(row, y)

    def room_for_scores(self) -> np.ndarray | None:
        """Where a kernel writes the scores of its `steps`, if any are `tested`."""
        count = len(self.labels) + (0 if (at := self._scored_before) is None else len(at))
        return np.empty(count * self.pairs.n_scores, np.float32) if self.tested else None

    def take_scores(self, scores: np.ndarray | None) -> None:
        """Pass on those that a kernel wrote."""
        if self.tested and scores is not None and len(scores):
            by_step = scores.reshape(len(self.pairs), -1, self.pairs.n_scores // len(self.pairs))
            if (at := self._scored_before) is not None:
                by_step = by_step[:, at + np.arange(len(at))]
            self.tested.scores[:] = by_step.swapaxes(0, 1).reshape(self.tested.scores.shape)

    @cached_property
    def seen(self) -> np.ndarray:
        """How many of the examples each part has."""
        return self.pairs.sizes(self.labels)

    def split(self, grid: Grid) -> Iterator["Batch"]:
        """Cut the batch into consecutive batches at the stream positions of a `grid`."""
        return self.cut([self.start, *grid.between(self.start, self.stop), self.stop])

    def in_pieces(self, size: int) -> Iterator["Batch"]:
        """Cut the batch into consecutive batches of at most `size` examples."""
        return self.cut([self.start, *self.positions[size::size].tolist(), self.stop])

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
            examples = self.rows, self.labels[low:high], self.positions[low:high], self.pairs
            tested = self.tested and self.tested.between(start, stop)
            yield Batch(*examples, start, stop, self.first_row + low, self.weights, tested)

    def compact(self, chosen: np.ndarray | slice = slice(None)) -> "Batch":
        """Return the batch of the `chosen` examples, with no rows but those that it needs."""
        row, tested = self._own_rows[chosen], self.tested
        if tested:
            row, numbers = np.unique(np.append(row, tested.row), return_inverse=True)
            tested = tested._replace(row=numbers[len(numbers) - len(tested.row) :])
        weights = None if self.weights is None else self.weights[row]
        examples = self.rows.take(row), self.labels[chosen], self.positions[chosen], self.pairs
        return Batch(*examples, self.start, self.stop, 0, weights, tested)

    def of_pair(self, pair: int) -> tuple[np.ndarray, np.ndarray]:
        """Give one part's examples, in stream order.

        Args:
            pair: The part's index in `pairs`.

        Returns:
            The examples' numbers in `rows`, and their targets `y`. In a binary part, these are +1
            for the first side and -1 for the second.
        """
        own = slice(*self.steps.offsets[pair : pair + 2])
        return self.steps.row[own], self.steps.y[own]
