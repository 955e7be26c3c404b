"""What a learner trains on: a stretch of the stream, dealt out to pairs of classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from dospa.grid import Grid
from dospa.kernels.rows import Rows
from dospa.kernels.steps import Importance, Steps, deal_steps

Pair = tuple[int, int]
# A group of `Pairs.squares` sets at most this many classes against as many others. Its scores then
# take at most 19 MB, where those of all pairs of 256 classes take 1 GB.
_SQUARE_SIDE = 24


def all_pairs(n_classes: int) -> tuple[Pair, ...]:
    return tuple(combinations(range(n_classes), 2))


def pair_name(pair: Pair, classes: Sequence[str]) -> str:
    """As users write it, such as `4-9`."""
    return f"{classes[pair[0]]}-{classes[pair[1]]}"


class Pairs:
    """Pairs `(i, j)` of class numbers with `i < j`. In each, class `i` has the sign `y = +1`.

    Iterating gives the pairs as tuples, and `len` counts them.

    Args:
        pairs: The pairs, as tuples or as an array of shape (pair, 2).

    Attributes:
        array: The pairs as an array of shape (pair, 2).
        classes: The classes that occur in them, in rising order.
    """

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
        """The pairs in groups of few classes, each as its indices in `array` and its `Pairs`."""
        square = self.array // _SQUARE_SIDE @ (len(self._pairs_of_class), 1)
        order = np.argsort(square, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(square[order])) + 1)
        return [(places, Pairs(self.array[places])) for places in groups]

    def deal(self, labels: np.ndarray, first_row: int) -> Steps:
        """List each pair's rows and signs, in the form that compiled kernels take.

        Args:
            labels: The labels of consecutive rows, which must all be among `classes`.
            first_row: The number of the first of those rows.
        """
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
    """The examples in a stretch of the stream whose classes occur in some pairs.

    Attributes:
        rows: The packed rows, valid only during the call. Example `k` is row `first_row + k`.
        labels: The class number of each example, as int16.
        positions: The stream position of each example, in rising order.
        pairs: The pairs of classes that are being trained.
        start: The first stream position of the stretch.
        stop: The position after its last.
        first_row: The row of the first example.
        importance: The weights of the rows, or None. Only the estimators give weights.
    """

    rows: Rows
    labels: np.ndarray
    positions: np.ndarray  # int64
    pairs: Pairs
    start: int
    stop: int
    first_row: int = 0
    importance: Importance | None = None

    @cached_property
    def steps(self) -> Steps:
        """The rows and signs of all pairs, in the form that compiled kernels take."""
        return self.pairs.deal(self.labels, self.first_row)

    @property
    def seen(self) -> np.ndarray:
        """How many of the examples each pair has."""
        return np.diff(self.steps.offsets)

    def split(self, grid: Grid) -> Iterator["Batch"]:
        """Cut the batch into consecutive batches at the stream positions of a `grid`."""
        cuts = self.start, *grid.between(self.start, self.stop), self.stop
        return (self.between(start, stop) for start, stop in pairwise(cuts))

    def between(self, start: int, stop: int) -> "Batch":
        """Return the part of the batch from the stream position `start` up to `stop`."""
        if (start, stop) == (self.start, self.stop):
            return self
        low, high = self.positions.searchsorted((start, stop))
        labels, positions = self.labels[low:high], self.positions[low:high]
        own: dict[str, Any] = {"start": start, "stop": stop, "first_row": self.first_row + low}
        return replace(self, labels=labels, positions=positions, **own)

    def of_pair(self, pair: int) -> tuple[np.ndarray, np.ndarray]:
        """Give one pair's examples, in stream order.

        Args:
            pair: The pair's index in `pairs`.

        Returns:
            The examples' numbers in `rows`, and their signs `y`, which are +1 for the first class.
        """
        own = slice(*self.steps.offsets[pair : pair + 2])
        return self.steps.row[own], self.steps.y[own]
