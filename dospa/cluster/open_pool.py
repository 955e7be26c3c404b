"""Choosing where a job's tasks run."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

from dospa.cluster import preflight
from dospa.cluster.pool import MAX_THREADS, Pool
from dospa.cluster.target import Target
from dospa.progress import Progress

# Seconds of one core. A job of less gains nothing from workers that can die and be replaced.
_SMALL_SECONDS = 30.0


def runs_here(target: Target, seconds: float) -> bool:
    """Whether a job of so many seconds in compiled code runs in the caller's process."""
    return target.is_in_task or (target == Target() and seconds < _SMALL_SECONDS)


@contextlib.contextmanager
def open_pool(
    target: Target,
    useful_threads: int,
    checks: Callable[[], Sequence[preflight.Check]],
    progress: Progress,
    seconds: float = math.inf,
    memory: preflight.MemoryNeed | None = None,
    has_user_code: bool = False,
) -> Iterator[Pool]:
    """A pool whose first workers have passed the checks. Later ones are checked as they join.

    Workers that dospa starts on this machine need none, unless the user can edit their code.
    """
    if runs_here(target, seconds):
        threads = min(target.expected_threads(useful_threads), MAX_THREADS)
        with contextlib.closing(Pool(threads, progress)) as here:
            yield here
        return
    from dospa.cluster.connect import open_client  # `distributed` is slow to import
    from dospa.cluster.dask_pool import DaskPool, Needs

    memory = None if target.is_local else memory
    needs = Needs(checks(), memory) if has_user_code or not target.is_local else None
    with open_client(target, useful_threads, progress) as client:
        if needs:
            preflight.check_scheduler(client)
        with contextlib.closing(DaskPool(client, needs, progress)) as pool:
            pool.threads()
            yield pool
