"""The blocks of a segment, which the threads of one task make once and share.

A thread that needs a block makes it, and one that would have to wait makes a later one. So the
work spreads over all threads, and a slow one finds its blocks ready.
"""

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

import numpy as np

from dospa.errors import DospaError
from dospa.features.base import CLASS_WEIGHTS
from dospa.features.packed_block import PackedBlock, Ranges, fetch_ranges
from dospa.features.stages import Packers, packers_of
from dospa.runs.engine.context import TaskContext, Usage


class BlockCache:
    """Every one of `readers` threads must iterate over `blocks`, each on its own thread."""

    def __init__(
        self,
        context: TaskContext,
        start: int,
        stop: int,
        classes: np.ndarray,
        readers: int,
        room: int,
    ) -> None:
        self._context, self._stream, self._classes = context, context.stream, classes
        self._ranges = list(self._stream.ranges(start, stop))
        self._readers_left = [readers] * len(self._ranges)
        self._room = room  # free slots for blocks
        self._ready: dict[int, PackedBlock | DospaError] = {}
        self._fetches: deque[Future[Ranges]] = deque()
        self._n_claimed, self._is_closed = 0, False
        self._changed = threading.Condition()
        self._fetcher = ThreadPoolExecutor(context.read_ahead + room)
        # Buffers are reused across tasks: new pages are slow to allocate.
        self._spare: deque[PackedBlock] = context.cache.setdefault("blocks", deque())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Stop the other threads, if one has failed."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._fetcher.shutdown(wait=False, cancel_futures=True)

    def _fetch(self, number: int) -> Ranges:
        is_shuffled = any(entry.shuffle for entry in self._context.entries.values())
        return fetch_ranges(self._stream, *self._ranges[number], self._classes, is_shuffled)

    def _claim(self, needed: int) -> tuple[int, Future[Ranges]] | None:
        """Wait until the needed block is ready, or until there is room to make the next one."""
        with self._changed:
            while not self._is_closed:
                if needed in self._ready:
                    return None
                if self._room and self._n_claimed < len(self._ranges):
                    number = self._n_claimed
                    self._room, self._n_claimed = self._room - 1, number + 1
                    last = min(number + self._context.read_ahead, len(self._ranges) - 1)
                    for ahead in range(number + len(self._fetches), last + 1):
                        self._fetches.append(self._fetcher.submit(self._fetch, ahead))
                    return number, self._fetches.popleft()
                self._changed.wait()
        raise DospaError("the task was stopped")

    def _make(
        self, number: int, fetch: Future[Ranges], packers: Packers
    ) -> PackedBlock | DospaError:
        """Errors are returned, then raised in stream order, so the earliest is reported."""
        try:
            block = self._spare.pop()
        except IndexError:
            block = PackedBlock(self._stream, self._context.features)
        try:
            weights = self._context.fitted.get(CLASS_WEIGHTS)
            key = self._stream.repeated_rows(*self._ranges[number], self._classes)
            block.fill(fetch.result(), packers, weights, key)
        except DospaError as error:
            return error
        return block

    def blocks(self, usage: Usage) -> Iterator[tuple[int, int, PackedBlock]]:
        """Yield each range of positions with its block, which is valid until the next."""
        context = self._context
        packers = packers_of(context.features, self._stream.source.info, context.fitted)
        for needed, (low, high) in enumerate(self._ranges):
            with usage.timing("wait"):
                while claim := self._claim(needed):
                    with usage.timing("read"):
                        made = self._make(*claim, packers)
                    with self._changed:
                        self._ready[claim[0]] = made
                        self._changed.notify_all()
            if isinstance(block := self._ready[needed], DospaError):
                raise block
            yield low, high, block
            with self._changed:
                self._readers_left[needed] -= 1
                if not self._readers_left[needed]:
                    del self._ready[needed]
                    self._spare.append(block)
                    self._room += 1
                    self._changed.notify_all()
