"""Having glibc reuse the memory of large arrays, since fresh pages cost more than most kernels."""

import contextlib
import ctypes

# By its variable: the number of each option of `mallopt`, and its value.
_OPTIONS = {
    "MALLOC_ARENA_MAX": (-8, 1),  # other heaps hold only 64 MB each
    "MALLOC_MMAP_MAX_": (-4, 0),
    "MALLOC_TRIM_THRESHOLD_": (-1, 2**30),
}
KEEPING_MEMORY = {name: str(value) for name, (_, value) in _OPTIONS.items()}


def keep_memory() -> None:
    """For this process, which has read its environment already. It must be dospa's own."""
    with contextlib.suppress(AttributeError, TypeError):  # only glibc has it
        for option in _OPTIONS.values():
            ctypes.CDLL(None).mallopt(*option)
