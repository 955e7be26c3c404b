"""A source as one run sees it: its passes, its order, and the examples that it holds out."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from dospa.data.holdout import choose_held_out
from dospa.data.source import BLOCK, Examples, Fetched, Source, block_buffer, count_blocks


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

    def read(
        self, start: int, stop: int, classes: np.ndarray, order: int | None = None
    ) -> Iterator[tuple[int, int, Examples]]:
        """Yield consecutive ranges of positions, each with its examples of these classes.

        A seed for the `order` shuffles the examples within each block.
        """
        for low, high in self._ranges(start, stop):
            yield low, high, self._fetch(low, high, classes, order)(None)

    def read_ahead(
        self, start: int, stop: int, classes: np.ndarray, order: int | None = None
    ) -> Iterator[tuple[int, int, Examples]]:
        """As `read`, but faster: each range overwrites the last, while the next is on its way."""
        ranges = list(self._ranges(start, stop))
        has_whole_blocks = min(stop - start, self.source_length) > BLOCK
        out = block_buffer(self.source.info) if has_whole_blocks else None
        with ThreadPoolExecutor(1) as fetcher:
            requests = (fetcher.submit(self._fetch, *bounds, classes, order) for bounds in ranges)
            queue = deque(islice(requests, 1))
            for low, high in ranges:
                queue.extend(islice(requests, 1))
                yield low, high, queue.popleft().result()(out)

    def _ranges(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        while start < stop:
            end = min(stop, self.block_at(start)[2])
            yield start, end
            start = end

    def _fetch(self, start: int, stop: int, classes: np.ndarray, order: int | None) -> Fetched:
        block, first, end = self.block_at(start)
        moved_to = np.arange(first, first + BLOCK)
        if order is not None:
            seed = [order, *divmod(first, 2**32)]
            np.random.RandomState(seed).shuffle(moved_to[: min(end, self.length) - first])
        is_wanted = np.isin(np.arange(len(self.source.info.classes)), classes)

        def keep(label: np.ndarray, position: np.ndarray) -> np.ndarray:
            place = moved_to[position % BLOCK]
            return is_wanted[label] & (start <= place) & (place < stop) & ~self._is_held(position)

        fetched = self.source.fetch("train", block, keep)

        def in_stream_order(out: np.ndarray | None) -> Examples:
            stored = fetched(out)
            moved = Examples(stored.x, stored.row, stored.label, moved_to[stored.position % BLOCK])
            return moved if order is None else moved[np.argsort(moved.position)]

        return in_stream_order

    def _is_held(self, position: np.ndarray) -> np.ndarray:
        if not self.validation:
            return np.zeros(len(position), bool)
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
