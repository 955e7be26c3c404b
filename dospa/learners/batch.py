"""What a learner trains on: a stretch of the stream, dealt out to pairs of classes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from dospa.grid import Grid
from dospa.kernels.rows import Rows
from dospa.kernels.steps import Steps, deal_steps

Pair = tuple[int, int]
# In classes. The scores of a square take at most 19 MB, where those of 256 classes take 1 GB.
_SQUARE_SIDE = 24


def all_pairs(n_classes: int) -> tuple[Pair, ...]:
    return tuple(combinations(range(n_classes), 2))


class Pairs:
    """Pairs `(i, j)` of class numbers with `i < j`. Class `i` has `y = +1`."""

    def __init__(self, pairs: tuple[Pair, ...] | np.ndarray) -> None:
        self.array = np.array(pairs, np.int64).reshape(-1, 2)
        self.classes = np.unique(self.array)
        n_pairs = np.bincount(self.array.ravel())
        self._pairs_of_class = np.full((len(n_pairs), n_pairs.max()), -1)
        self._y_of_class = np.zeros(self._pairs_of_class.shape, np.float32)
        by_class = np.argsort(self.array.ravel(), kind="stable")
        label = self.array.ravel()[by_class]
        place = np.arange(len(label)) - label.searchsorted(label)
        self._pairs_of_class[label, place] = by_class // 2
        self._y_of_class[label, place] = 1 - 2 * (by_class % 2)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Pair]:
        return ((first, second) for first, second in self.array.tolist())

    @cached_property
    def squares(self) -> list[tuple[np.ndarray, "Pairs"]]:
        """The pairs in groups of bounded size and few classes, each with its places among all."""
        square = self.array // _SQUARE_SIDE @ (len(self._pairs_of_class), 1)
        order = np.argsort(square, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(square[order])) + 1)
        return [(places, Pairs(self.array[places])) for places in groups]

    def deal(self, labels: np.ndarray, first_row: int) -> Steps:
        """The steps for consecutive rows with these labels, which must all be among `classes`."""
        per_class = np.bincount(labels, minlength=len(self._pairs_of_class))
        offsets = np.zeros(len(self) + 1, np.int64)
        np.cumsum(per_class[self.array].sum(axis=1), out=offsets[1:])
        steps = Steps(offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32))
        deal_steps(
            labels, first_row, self._pairs_of_class, self._y_of_class, offsets[:-1].copy(), steps
        )
        return steps


ONE_PAIR = Pairs(((0, 1),))


@dataclass(frozen=True)
class Batch:
    """The examples at stream positions `start` to `stop` that belong to one of `pairs`.

    Example `k` has the label `labels[k]` and is row `first_row + k` of `rows`.
    """

    rows: Rows
    labels: np.ndarray  # int16
    positions: np.ndarray  # int64, rising
    pairs: Pairs
    start: int
    stop: int
    first_row: int = 0
    importance: np.ndarray | None = None  # float64, above 0, for each row; only estimators give it

    @cached_property
    def steps(self) -> Steps:
        return self.pairs.deal(self.labels, self.first_row)

    @property
    def seen(self) -> np.ndarray:
        """How many of the examples each pair has."""
        return np.diff(self.steps.offsets)

    def split(self, grid: Grid) -> Iterator["Batch"]:
        """Consecutive parts, cut at the points of the grid."""
        cuts = self.start, *grid.between(self.start, self.stop), self.stop
        return (self.between(start, stop) for start, stop in pairwise(cuts))

    def between(self, start: int, stop: int) -> "Batch":
        if (start, stop) == (self.start, self.stop):
            return self
        low, high = self.positions.searchsorted((start, stop))
        labels, positions = self.labels[low:high], self.positions[low:high]
        own: dict[str, Any] = {"start": start, "stop": stop, "first_row": self.first_row + low}
        return replace(self, labels=labels, positions=positions, **own)

    def of_pair(self, pair: int) -> tuple[np.ndarray, np.ndarray]:
        """The row numbers and the signs `y` for the `pair`-th pair, in stream order."""
        own = slice(*self.steps.offsets[pair : pair + 2])
        return self.steps.row[own], self.steps.y[own]
