"""Having glibc reuse the memory of blocks, since fresh pages cost more than most kernels.

Larger arrays still go back to the system. Keeping those too raised a wide model's peak by 40%.
All threads share one heap, as each heap would keep its own free memory and address space.
"""

import contextlib
import ctypes

# By its variable: the number of each option of `mallopt`, and its value.
_OPTIONS = {
    "MALLOC_TRIM_THRESHOLD_": (-1, 2**28),
    "MALLOC_MMAP_THRESHOLD_": (-3, 2**25),
    "MALLOC_ARENA_MAX": (-8, 1),
}
ENVIRONMENT = {name: str(value) for name, (_, value) in _OPTIONS.items()}


def keep_memory() -> None:
    """For this process, which has read its environment already. It must be dospa's own."""
    with contextlib.suppress(AttributeError, TypeError):  # only glibc has it
        for option in _OPTIONS.values():
            ctypes.CDLL(None).mallopt(*option)
