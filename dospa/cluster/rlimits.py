"""The limits that `ulimit` sets on each process. This module loads no library."""

import math
import os

from dospa.errors import DospaError

# The address space of a process that has loaded the libraries, and what a driver and a worker
# take of it beyond the memory that they use.
_LIBRARY_BYTES, _DRIVER_UNUSED_BYTES, _WORKER_UNUSED_BYTES = 0.6e9, 0.5e9, 0.3e9
# How Python, the loader, the system and C++ say that there is no more.
_SIGNS = ("start new thread", "failed to map segment", "Cannot allocate memory", "bad_alloc")
# Each of these would reserve far more address space than it uses: a gigabyte for Arrow's own
# allocator, and tens of megabytes for every thread of BLAS.
_SPARING = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "OPENBLAS_NUM_THREADS": "1",
}


def address_space() -> float:
    """The bytes that one process may map, whether it uses them or not."""
    try:
        import resource
    except ImportError:  # Windows has no such limit
        return math.inf
    soft, _ = resource.getrlimit(resource.RLIMIT_AS)
    return math.inf if soft == resource.RLIM_INFINITY else soft


def _require(what: str, needed: float, remedy: str) -> None:
    if needed > (limit := address_space()):
        raise DospaError(
            f"{what} needs about {needed / 1e9:,.1f} GB of address space in one process,"
            f" and `ulimit -v` allows {limit / 1e9:,.1f} GB; {remedy}"
        )


def require_address_space(driver_bytes: int, worker_bytes: int) -> None:
    """Refuse a local run whose driver or one of whose workers would not fit."""
    needed = max(_DRIVER_UNUSED_BYTES + driver_bytes, _WORKER_UNUSED_BYTES + worker_bytes)
    _require("the run", needed, "raise that limit, or use fewer learners")


def lack_of_memory(error: BaseException | None) -> str | None:
    """A message, if this error or one that led to it comes of running out of memory."""
    if error is None:
        return None
    is_limited = address_space() < math.inf
    if isinstance(error, MemoryError) or (is_limited and any(s in str(error) for s in _SIGNS)):
        cause = str(error).strip().rpartition("\n")[2] or type(error).__name__
        limit = f"; `ulimit -v` allows {address_space() / 1e9:,.1f} GB" if is_limited else ""
        return f"out of memory ({cause}){limit}"
    return lack_of_memory(error.__context__)


def spare_address_space() -> None:
    """Under a limit, keep this process and its workers from reserving what they will not use."""
    _require("dospa", _LIBRARY_BYTES, "raise that limit")
    if address_space() < math.inf:
        os.environ.update(_SPARING)
