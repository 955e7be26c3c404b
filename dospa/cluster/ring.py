"""A ring of memory slots that the processes of one machine fill and read together. Linux only.

Block `k` goes in slot `k mod n`. Whoever fills a slot locks it alone, and its readers lock it
together. The locks and the memory belong to open files, so a killed process leaves neither behind.
"""

import contextlib
import ctypes
import mmap
import os
import struct
import sys
import uuid
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from dospa.cluster.rlimits import address_space, soft_limit

try:
    import fcntl
except ImportError:  # Windows
    CAN_SHARE = False
else:
    # A Python that was built on an old system, as those of uv and conda-forge are, may lack the
    # names `os.memfd_create` and `fcntl.F_OFD_SETLK`. So use the C library, and Linux's numbers.
    CAN_SHARE = sys.platform == "linux" and hasattr(ctypes.CDLL(None), "memfd_create")
_MFD_CLOEXEC, _F_OFD_SETLK = 1, 37
# Dask counts shared pages against each worker's memory limit, so a longer ring is not kept mapped.
_MAX_MAPPED_SLOTS = 16
_HEADER_ROOM = 2**16  # enough for 2,000 readers


def _whole_pages(size: int) -> int:
    return -(-size // mmap.PAGESIZE) * mmap.PAGESIZE


def max_slots(slot_bytes: int) -> int:
    """The longest ring that this process's limits allow. It is a file, and is mapped whole."""
    room = min(soft_limit("RLIMIT_FSIZE") - _HEADER_ROOM, address_space() / 4, sys.maxsize)
    return max(0, int(room)) // _whole_pages(slot_bytes) if CAN_SHARE else 0


class Ring:
    """Pickled and sent to another process of the machine, it opens the same memory there."""

    def __init__(self, file: int, slots: int, slot_bytes: int, readers: int) -> None:
        weakref.finalize(self, os.close, file)
        self.path, self.slots = f"/proc/{os.getpid()}/fd/{file}", slots
        self._slot_bytes = _whole_pages(slot_bytes)
        self._header_bytes = _whole_pages(8 * (slots + readers))
        os.ftruncate(file, self._header_bytes + slots * self._slot_bytes)
        self._map = mmap.mmap(file, 0)
        header = np.frombuffer(self._map, np.int64, slots + readers)
        # A slot's tag is k + 1 when it holds block k, and −(k + 1) while that is being made.
        self.tags = header[:slots]
        self._progress = header[slots:]  # the block that each reader is at

    @classmethod
    def create(cls, slots: int, slot_bytes: int, readers: int, first_block: int) -> "Ring | None":
        """None where the system refuses, as under a limit on files' sizes. That costs only time."""
        name = f"dospa-{uuid.uuid4().hex}".encode()
        if not CAN_SHARE or (file := ctypes.CDLL(None).memfd_create(name, _MFD_CLOEXEC)) < 0:
            return None
        try:
            ring = cls(file, slots, slot_bytes, readers)
            with ring.opened() as locks:  # a sandbox may lack /proc, or this kind of lock
                locks.release(first_block)
        except OSError:
            return None
        ring._progress[:] = first_block
        return ring

    def __reduce__(self) -> tuple[Any, ...]:
        shape = self.slots, self._slot_bytes, len(self._progress)
        return _attach, (self.path, os.readlink(self.path), *shape)

    def _start_of(self, block: int) -> int:
        return self._header_bytes + block % self.slots * self._slot_bytes

    def memory(self, block: int) -> np.ndarray:
        return np.frombuffer(self._map, np.uint8, self._slot_bytes, self._start_of(block))

    def unmap(self, block: int) -> None:
        if self.slots > _MAX_MAPPED_SLOTS:
            self._map.madvise(mmap.MADV_DONTNEED, self._start_of(block), self._slot_bytes)

    def note_progress(self, reader: int, block: int) -> None:
        self._progress[reader] = block

    @property
    def furthest_read(self) -> int:
        """The block that the leading reader is at."""
        return int(self._progress.max())

    def has_made(self, block: int) -> bool:
        """Whether this block or a later one is in a slot."""
        return bool(self.tags.max() > block)

    def is_overwritten(self, block: int) -> bool:
        return abs(self.tags[block % self.slots]) > block + 1

    def is_still_needed(self, block: int) -> bool:
        """Whether a reader is at the block that this one would replace.

        A reader that has fallen further behind holds nobody up: it makes its blocks itself.
        """
        return block - self.slots in self._progress.tolist()

    @contextlib.contextmanager
    def opened(self) -> Iterator["RingLocks"]:
        file = os.open(self.path, os.O_RDWR)
        try:
            yield RingLocks(self, file)
        finally:
            os.close(file)


def _attach(path: str, name: str, *shape: int) -> Ring | None:
    """None where the memory is out of reach, as it is for another user. That costs only time."""
    with contextlib.suppress(OSError):
        if os.readlink(path) == name:
            return Ring(os.open(path, os.O_RDWR), *shape)
    return None


class RingLocks:
    """One task's hold on the slots. No method waits."""

    def __init__(self, ring: Ring, file: int) -> None:
        self._ring, self._file = ring, file

    def _lock(self, block: int, kind: int) -> bool:
        # Unlike `lockf`, these locks also keep the threads of one process apart.
        request = struct.pack("hhqqi0q", kind, os.SEEK_SET, block % self._ring.slots, 1, 0)
        try:
            fcntl.fcntl(self._file, _F_OFD_SETLK, request)
        except BlockingIOError:
            return False
        return True

    def claim(self, block: int) -> bool:
        """Take on the making of a block, unless another has. It ends with `publish`."""
        tags, slot = self._ring.tags, block % self._ring.slots

        def is_open() -> bool:  # a block that is being made is open again if its lock is free
            return -(block + 1) <= tags[slot] <= block

        if not (is_open() and self._lock(block, fcntl.F_WRLCK)):
            return False
        if is_ours := is_open():
            tags[slot] = -(block + 1)
        else:
            self._lock(block, fcntl.F_UNLCK)
        return is_ours

    def publish(self, block: int) -> None:
        self._ring.tags[block % self._ring.slots] = block + 1
        self.release(block)

    def hold(self, block: int) -> bool:
        """Keep a block in its slot until `release`, if it is there."""
        tags, slot = self._ring.tags, block % self._ring.slots
        if not (tags[slot] == block + 1 and self._lock(block, fcntl.F_RDLCK)):
            return False
        if not (is_there := tags[slot] == block + 1):
            self._lock(block, fcntl.F_UNLCK)
        return bool(is_there)

    def release(self, block: int) -> None:
        self._lock(block, fcntl.F_UNLCK)
        self._ring.unmap(block)
