"""How a task gets its blocks: alone, or through the ring that its machine's tasks share.

In a ring, whoever is ahead makes the next block, and whoever would wait makes a later one. So the
work spreads over the machine's threads, and a slow task gets its blocks ready-made. Only the
waiting for storage happens on other threads than the task's own.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from dospa.cluster.ring import Ring
from dospa.data.source import Fetched
from dospa.errors import DospaError
from dospa.features.packed_block import PackedBlock
from dospa.kernels.rows import Rows
from dospa.learners.rows import UsedFeaturePacker
from dospa.runs.engine.context import TaskContext, Usage

# A task that has waited this long for another makes the block itself. No result depends on it.
PATIENCE_SECONDS = 5.0
_NAP_SECONDS = 0.001
Blocks = Iterator[tuple[int, int, PackedBlock]]  # ranges of positions, and their rows


@dataclass(frozen=True)
class Sharing:
    """A task's part in a ring."""

    classes: np.ndarray  # all that the ring's readers need
    reader: int = -1  # its number among the readers; a task that only helps has none


class Reader:
    """Reads for one task, and books the time."""

    def __init__(self, context: TaskContext, usage: Usage) -> None:
        self._context, self._stream, self._usage = context, context.stream, usage
        self._pack = context.packer()

    def _fill(self, block: PackedBlock, request: Future[Fetched]) -> PackedBlock:
        def pack(x: np.ndarray, chosen: np.ndarray) -> Rows:
            with self._usage.timing("features"):
                return self._pack(x, chosen)

        with self._usage.timing("read"):
            # Sparse rows are packed straight into the block, as a part of reading.
            is_sparse = isinstance(self._pack, UsedFeaturePacker)
            block.fill(request.result(), self._pack if is_sparse else pack)
        return block

    def _own_block(self) -> PackedBlock:
        """Kept between tasks, as fresh memory would have to be cleared."""
        cache, key = self._context.cache, f"block of thread {threading.get_ident()}"
        if key not in cache:
            cache[key] = PackedBlock(self._stream, self._context.features)
        return cache[key]

    def _whole(self, position: int) -> tuple[int, int]:
        _, first, end = self._stream.block_at(position)
        return first, min(end, self._stream.length)

    def alone(self, start: int, stop: int, classes: np.ndarray, whole_blocks: bool) -> Blocks:
        ranges, ahead = list(self._stream.ranges(start, stop)), self._context.read_ahead
        needs = (self._whole(low) if whole_blocks else (low, high) for low, high in ranges)
        with ThreadPoolExecutor(max(1, ahead)) as fetcher:
            requests = (fetcher.submit(self._stream.fetch, *need, classes) for need in needs)
            queue = deque(islice(requests, ahead))
            for low, high in ranges:
                queue.extend(islice(requests, 1))
                yield low, high, self._fill(self._own_block(), queue.popleft())


class RingReader(Reader, ExitStack):
    def __init__(self, context: TaskContext, usage: Usage, ring: Ring, sharing: Sharing) -> None:
        Reader.__init__(self, context, usage)
        ExitStack.__init__(self)
        self._ring, self._sharing = ring, sharing
        self._ahead = min(context.read_ahead, ring.slots - 1)
        self._locks = self.enter_context(ring.opened())
        self._fetcher = self.enter_context(ThreadPoolExecutor(self._ahead + 1))
        self._patience = PATIENCE_SECONDS
        self._claims: dict[int, Future[Fetched]] = {}  # the blocks that this task must make

    def _request(self, number: int) -> Future[Fetched]:
        whole = self._whole(self._stream.start_of(number))
        return self._fetcher.submit(self._stream.fetch, *whole, self._sharing.classes)

    def _slot(self, number: int) -> PackedBlock:
        return PackedBlock(self._stream, self._context.features, self._ring.memory(number))

    def _claim(self, first: int, last: int) -> bool:
        """Start on the first of these blocks that nobody has, if there is room for it."""
        for number in range(first, min(last, self._stream.number_at(self._stream.length - 1)) + 1):
            if self._ring.is_still_needed(number):
                break
            if number not in self._claims and self._locks.claim(number):
                self._claims[number] = self._request(number)
                return True
        return False

    def _make_arrived(self) -> None:
        for number in sorted(number for number, own in self._claims.items() if own.done()):
            self._fill(self._slot(number), self._claims.pop(number))
            self._locks.publish(number)

    def _wait(self) -> float:
        """Wait for one of this task's blocks, or else briefly. Returns the time spent on others."""
        with self._usage.timing("read" if self._claims else "wait"):
            if self._claims:
                wait(self._claims.values(), 10 * _NAP_SECONDS, FIRST_COMPLETED)
                return 0.0
            time.sleep(_NAP_SECONDS)
            return _NAP_SECONDS

    def _obtain(self, number: int) -> bool:
        """Work until the block is in the ring and held, or say that it will not be."""
        waited = 0.0
        while waited < self._patience and not self._ring.is_overwritten(number):
            while self._claim(number, number + self._ahead):
                pass
            self._make_arrived()
            if self._locks.hold(number):
                return True
            if not self._claims:
                self._claim(number, number + self._ring.slots - 1)
            waited += self._wait()
        if waited >= self._patience:  # a frozen neighbour would cost this wait again and again
            self._patience = _NAP_SECONDS
        return False

    def _finish_claims(self) -> None:
        while self._claims:
            self._wait()
            self._make_arrived()

    def blocks(self, start: int, stop: int) -> Blocks:
        for low, high in self._stream.ranges(start, stop):
            number = self._stream.number_at(low)
            self._ring.note_progress(self._sharing.reader, number)
            if self._obtain(number):
                yield low, high, self._slot(number)
                self._locks.release(number)
            else:
                self._finish_claims()
                yield low, high, self._fill(self._own_block(), self._request(number))
        self._finish_claims()

    def help(self, stop: int) -> None:
        """Make blocks ahead of the readers, until they have all up to `stop`."""
        last, waited = self._stream.number_at(stop - 1), 0.0
        while waited < PATIENCE_SECONDS and not self._ring.has_made(last):
            leader = self._ring.furthest_read
            while len(self._claims) <= self._ahead and self._claim(
                leader, leader + self._ring.slots - 1
            ):
                waited = 0.0
            waited += self._wait()
            self._make_arrived()
        self._finish_claims()


def help_to_read(context: TaskContext, ring: Ring | None, sharing: Sharing, stop: int) -> Usage:
    """The task of a thread that has no partition."""
    usage = Usage()
    if ring:
        # The readers will meet a damaged block themselves, and report it.
        with suppress(DospaError), RingReader(context, usage, ring, sharing) as reader:
            reader.help(stop)
    return usage
