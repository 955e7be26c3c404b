"""The cluster that dospa starts on the user's own machine."""

import contextlib
import gc
import logging
import resource
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

import dask
import psutil
from dask.system import CPU_COUNT
from distributed import LocalCluster, WorkerPlugin

from dospa.cluster import fork_server
from dospa.cluster.interrupts import interrupts_blocked
from dospa.errors import DospaError

MAX_LOCAL_WORKERS = 1024
LOOPBACK = "127.0.0.1"
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller that a line of the first file names: none in version 2 of cgroups.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
_BASE_OPEN_FILES, _OPEN_FILES_PER_WORKER = 64, 32
_CONFIG = {
    "distributed.worker.profile.enabled": False,
    # dospa reports lost workers and failed tasks itself, once.
    "logging": {"distributed": "critical"},
    # By default Dask drops a worker for good if it is not back 15 s after it died, as when it dies
    # twice in a row.
    "distributed.deploy.lost-worker-timeout": "365d",
    "distributed.nanny.pre-spawn-environ": fork_server.WORKER_ENVIRONMENT,
}


class _LessCollecting(WorkerPlugin):
    """Collects garbage rarely, as imports make many objects but little of it, and not at exit."""

    def setup(self, worker: Any) -> None:
        gc.set_threshold(50_000)

    def teardown(self, worker: Any) -> None:
        gc.freeze()


def count_local_workers(workers: int | None, useful_threads: int) -> int:
    if workers is not None and not 1 <= workers <= MAX_LOCAL_WORKERS:
        raise DospaError(f"the number of workers must be from 1 to {MAX_LOCAL_WORKERS}")
    return workers or max(1, min(CPU_COUNT, useful_threads))


def usable_memory() -> int:
    """The machine's bytes, or the limit of this process's cgroup or of one above it.

    Dask looks only at the top cgroup, which misses the limit of a Slurm job or a systemd unit.
    """
    limits = [psutil.virtual_memory().total]
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controller, own = line.split(":", 2)
        group = Path(own.lstrip("/"))
        for level in (group, *group.parents) if controller in _LIMIT_FILES else ():
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                file = _CGROUP_ROOT / controller / level / _LIMIT_FILES[controller]
                limits.append(int(file.read_text()))
    return min(limits)


def allow_open_files(workers: int) -> None:
    """Raise this process's limit to what so many local workers need, or say that it cannot be."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = _BASE_OPEN_FILES + _OPEN_FILES_PER_WORKER * workers
    if 0 <= hard < needed:
        raise DospaError(
            f"{workers} local workers need about {needed} open files, and the limit is {hard};"
            " raise it with `ulimit -n`, or use fewer --workers"
        )
    if 0 <= soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))


@contextlib.contextmanager
def local_cluster(**options: Any) -> Iterator[LocalCluster]:
    """Single-threaded worker processes that listen on loopback only."""
    allow_open_files(options.get("n_workers", CPU_COUNT))
    defaults = {
        "host": LOOPBACK,
        # Dask serves HTTP even without a dashboard, and on every interface unless told otherwise.
        "dashboard_address": f"{LOOPBACK}:0",
        "scheduler_kwargs": {"dashboard": "dashboard_address" in options},
        "threads_per_worker": 1,
        "memory_limit": 0,  # state cannot usefully spill, and a paused worker would stall the run
        "silence_logs": logging.CRITICAL,
    }
    if str(options.get("dashboard_address") or ":").startswith(":"):
        options["dashboard_address"] = LOOPBACK + (options.get("dashboard_address") or ":0")
    if options.get("processes", True):
        defaults["plugins"] = (_LessCollecting(),)
    forking = (
        {"distributed.worker.multiprocessing-method": "forkserver"}
        if fork_server.is_started
        else {}
    )
    with dask.config.set(_CONFIG | forking), _main_script_hidden(), contextlib.ExitStack() as stack:
        with interrupts_blocked():
            cluster = stack.enter_context(LocalCluster(**(defaults | options)))
        yield cluster


@contextlib.contextmanager
def _main_script_hidden() -> Iterator[None]:
    """Keep new workers from running the caller's script again, so it needs no `__main__` guard."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
