"""Having glibc reuse the memory of large arrays, since fresh pages cost more than most kernels."""

import contextlib
import ctypes
import math

from dospa.cluster.rlimits import address_space

# By its variable: the number of each option of `mallopt`, and its value. Any heap but the first
# holds only 64 MB, and reserves them at once.
_ONE_HEAP = {"MALLOC_ARENA_MAX": (-8, 1)}
_KEEPING = {"MALLOC_MMAP_MAX_": (-4, 0), "MALLOC_TRIM_THRESHOLD_": (-1, 2**30)}


def _options() -> dict[str, tuple[int, int]]:
    """Under `ulimit -v`, memory that is kept might leave no room for a thread."""
    return _ONE_HEAP | (_KEEPING if address_space() == math.inf else {})


def environment() -> dict[str, str]:
    """For new processes."""
    return {name: str(value) for name, (_, value) in _options().items()}


def keep_memory() -> None:
    """For this process, which has read its environment already. It must be dospa's own."""
    with contextlib.suppress(AttributeError, TypeError):  # only glibc has it
        for option in _options().values():
            ctypes.CDLL(None).mallopt(*option)
