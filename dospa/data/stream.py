"""A source as one run sees it: its passes, its order, and the examples that it holds out."""

import functools
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import numpy as np

from dospa.data.source import BLOCK, Examples, Fetched, Group, Source, block_room, count_blocks


@functools.lru_cache(maxsize=2)
def _held_out(period: int, count: int) -> np.ndarray:
    held = np.zeros(period, bool)
    held[np.random.RandomState(0).permutation(period)[:count]] = True
    return held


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

    def span_at(self, position: int) -> tuple[int, int, int]:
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
        if self.source.info.generator and self.length <= self.source_length:
            return self.length - self.length % BLOCK  # a generated store can still be extended
        return self.span_at(self.length)[1]

    def read(
        self, start: int, stop: int, classes: np.ndarray, order: int | None = None
    ) -> Iterator[tuple[int, int, Examples]]:
        """Yield consecutive ranges of positions, each with its examples of these classes.

        A seed for the `order` shuffles the examples within each block.
        """
        for low, high in self._spans(start, stop):
            yield low, high, self._fetch_span(low, high, classes, order)(None)

    def read_ahead(
        self, start: int, stop: int, classes: np.ndarray, order: int | None = None
    ) -> Iterator[tuple[int, int, Examples]]:
        """As `read`, but faster: each range overwrites the last, while the next is on its way."""
        spans = list(self._spans(start, stop))
        has_whole_blocks = min(stop - start, self.source_length) > BLOCK
        room = block_room(self.source.info) if has_whole_blocks else None
        with ThreadPoolExecutor(1) as fetcher:
            requests = (fetcher.submit(self._fetch_span, *span, classes, order) for span in spans)
            queue = deque(islice(requests, 1))
            for low, high in spans:
                queue.extend(islice(requests, 1))
                yield low, high, queue.popleft().result()(room)

    def _spans(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        while start < stop:
            end = min(stop, self.span_at(start)[2])
            yield start, end
            start = end

    def _fetch_span(self, start: int, stop: int, classes: np.ndarray, order: int | None) -> Fetched:
        block, first, end = self.span_at(start)
        moved_to = np.arange(first, first + BLOCK)
        if order is not None:
            seed = [order, *divmod(first, 2**32)]
            np.random.RandomState(seed).shuffle(moved_to[: min(end, self.length) - first])
        is_wanted = np.isin(np.arange(len(self.source.info.classes)), classes)

        def wanted(label: np.ndarray, position: np.ndarray) -> np.ndarray:
            place = moved_to[position % BLOCK]
            return is_wanted[label] & (start <= place) & (place < stop) & ~self._is_held(position)

        fetched = self.source.fetch("train", block, wanted)

        def in_stream_order(room: np.ndarray | None) -> Examples:
            examples = fetched(room)
            position = moved_to[examples.position % BLOCK]
            rising = slice(None) if order is None else np.argsort(position)
            return Examples(
                examples.x, examples.row[rising], examples.label[rising], position[rising]
            )

        return in_stream_order

    def _is_held(self, position: np.ndarray) -> np.ndarray:
        if not self.validation:
            return np.zeros(len(position), bool)
        period = self.source.info.period
        return _held_out(period, self.validation)[position % period]

    @property
    def scored_blocks(self) -> int:
        return count_blocks(self.source.info.period if self.validation else self._n_test)

    @property
    def _n_test(self) -> int:
        return self.source.length("test") or 0

    def scored(self, block: int, classes: np.ndarray) -> Examples:
        """A block of the examples that models are scored on: the test set, or the held-out ones."""
        group: Group = "train" if self.validation else "test"

        def wanted(label: np.ndarray, position: np.ndarray) -> np.ndarray:
            keep = np.isin(label, classes)
            if self.validation:
                keep &= (position < self.source.info.period) & self._is_held(position)
            return keep

        return self.source.read(group, block, wanted)
