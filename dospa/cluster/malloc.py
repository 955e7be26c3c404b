"""Having glibc reuse the memory of blocks, since fresh pages cost more than most kernels.

Larger arrays still go back to the system. Keeping those too raised a wide model's peak by 40%.
"""

import contextlib
import ctypes

# By its variable: the number of each option of `mallopt`, and its value.
_OPTIONS = {"MALLOC_TRIM_THRESHOLD_": (-1, 2**28), "MALLOC_MMAP_THRESHOLD_": (-3, 2**25)}
_ARENA_MAX = -8
ENVIRONMENT = {name: str(value) for name, (_, value) in _OPTIONS.items()}


def _set(option: int, value: int) -> None:
    """For this process, which has read its environment already. It must be dospa's own."""
    with contextlib.suppress(AttributeError, TypeError):  # only glibc has it
        ctypes.CDLL(None).mallopt(option, value)


def keep_memory() -> None:
    for option in _OPTIONS.values():
        _set(*option)


def use_one_heap() -> None:
    _set(_ARENA_MAX, 1)
