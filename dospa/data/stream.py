"""A source as one run sees it: its passes, its order, and the examples that it holds out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dospa.data.holdout import choose_held_out
from dospa.data.source import BLOCK, Examples, Fetched, RowFilter, Source, count_blocks


@dataclass(frozen=True)
class Stream:
    """The first `length` positions of a source, which starts again if it ends before that.

    With `validation`, that many original examples are held out with all their deformations. Their
    positions stay in the stream, empty, and the originals replace the test set.
    """

    source: Source
    length: int
    validation: int = 0

    @property
    def source_length(self) -> int:
        """An endless source has a length that no position reaches."""
        return self.source.length("train") or 2**62

    @property
    def period(self) -> int:
        """How many original examples there are."""
        return self.source.info.period or self.source_length

    @cached_property
    def held_out(self) -> np.ndarray:
        """The originals for validation, rising. Once chosen, they travel with the stream."""
        if not self.validation:
            return np.zeros(0, np.int64)
        return choose_held_out(self.period, self.validation)

    def block_at(self, position: int) -> tuple[int, int, int]:
        """The source's block that holds a stream position, and where it starts and stops."""
        within = position % self.source_length
        start = position - within % BLOCK
        return within // BLOCK, start, min(start + BLOCK, position - within + self.source_length)

    @property
    def settled(self) -> int:
        """How far every longer run agrees with this one.

        A run that ends inside a block shuffles, and prepares on, only its part of that block. Its
        last checkpoint is therefore at the start of the block, and a longer run goes on from there.
        """
        if self.source.can_grow and self.length <= self.source_length:
            return self.length - self.length % BLOCK
        return self.block_at(self.length)[1]

    def number_at(self, position: int) -> int:
        """Which of the stream's blocks holds a position. The count runs on through the passes."""
        passes, within = divmod(position, self.source_length)
        return passes * count_blocks(self.source_length) + within // BLOCK

    def start_of(self, number: int) -> int:
        passes, block = divmod(number, count_blocks(self.source_length))
        return passes * self.source_length + block * BLOCK

    def ranges(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """The positions from `start` to `stop`, cut where blocks end."""
        while start < stop:
            end = min(stop, self.block_at(start)[2])
            yield start, end
            start = end

    def _filter(self, start: int, stop: int, classes: np.ndarray) -> RowFilter:
        is_wanted = np.bincount(classes, minlength=len(self.source.info.classes)) > 0
        low, is_whole_block = start % self.source_length, (start, stop) == self.block_at(start)[1:]

        def keep(label: np.ndarray, position: np.ndarray) -> np.ndarray:
            kept = is_wanted.take(label)
            if not is_whole_block:
                kept &= (low <= position) & (position < low + stop - start)
            return kept & ~self._is_held(position) if self.validation else kept

        return keep

    def fetch(self, start: int, stop: int, classes: np.ndarray) -> Fetched:
        """The examples of these classes in a range of one block, with the source's positions."""
        block = self.block_at(start)[0]
        return self.source.fetch("train", block, self._filter(start, stop, classes))

    def read(
        self, start: int, stop: int, classes: np.ndarray
    ) -> Iterator[tuple[int, int, Examples]]:
        """Yield consecutive ranges of positions, each with its examples of these classes."""
        for low, high in self.ranges(start, stop):
            block, first, _ = self.block_at(low)
            examples = self.source.read("train", block, self._filter(low, high, classes))
            yield low, high, replace(examples, position=first + examples.position % BLOCK)

    def places(self, position: int, order: int) -> np.ndarray:
        """Where the shuffle with the seed `order` puts each example of this position's block."""
        _, first, end = self.block_at(position)
        places = np.arange(first, min(end, self.length))
        np.random.RandomState([order, *divmod(first, 2**32)]).shuffle(places)
        return places

    def _is_held(self, position: np.ndarray) -> np.ndarray:
        original = position % self.period
        low, high = self.held_out.searchsorted((original.min(), original.max() + 1))
        return np.isin(original, self.held_out[low:high])

    @property
    def evaluation_blocks(self) -> list[int]:
        """The blocks with the examples that models are scored on."""
        if self.validation:
            return np.unique(self.held_out // BLOCK).tolist()
        return list(range(count_blocks(self.source.length("test") or 0)))

    def read_evaluation(self, classes: np.ndarray, block: int) -> Examples:
        """The test examples of one of those blocks, or its held-out originals."""

        def keep(label: np.ndarray, position: np.ndarray) -> np.ndarray:
            kept = np.isin(label, classes)
            if self.validation:
                kept &= (position < self.period) & self._is_held(position)
            return kept

        return self.source.read("train" if self.validation else "test", block, keep)
