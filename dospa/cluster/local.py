"""The cluster that dospa starts on the user's own machine."""

import contextlib
import itertools
import logging
import os
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

import dask
import psutil
from dask.system import CPU_COUNT
from distributed import LocalCluster, Security

from dospa.cluster.interrupts import interrupts_blocked
from dospa.cluster.security import LOOPBACK, Options, new_credentials, private, routes_as_asked
from dospa.errors import DospaError
from dospa.storage.lock import machine_name

MAX_LOCAL_WORKERS = 1024
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_BASE_OPEN_FILES, _OPEN_FILES_PER_WORKER = 64, 32
_CONFIG = {
    "distributed.worker.profile.enabled": False,
    # dospa reports lost workers and failed tasks itself, once.
    "logging": {"distributed": "critical"},
    # By default Dask drops a worker for good if it is not back 15 s after it died, as when it dies
    # twice in a row.
    "distributed.deploy.lost-worker-timeout": "365d",
    "distributed.nanny.pre-spawn-environ": {
        # By default Dask makes glibc return every large array to the system, so each block of
        # examples would pay for fresh pages.
        "MALLOC_TRIM_THRESHOLD_": str(2**28),
        "MALLOC_MMAP_THRESHOLD_": str(2**25),
        **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
        "VECLIB_MAXIMUM_THREADS": "1",  # Apple's Accelerate, which threadpoolctl cannot limit
    },
}


def count_local_workers(workers: int | None, useful_threads: int) -> int:
    if workers is not None and not 1 <= workers <= MAX_LOCAL_WORKERS:
        raise DospaError(f"the number of workers must be from 1 to {MAX_LOCAL_WORKERS}")
    return workers or max(1, min(usable_cores(), useful_threads))


def _cgroup_limits(controller: str, *versions: list[str]) -> Iterator[list[int]]:
    """The numbers in some files of this process's cgroup, and of each one above it that has them.

    Each version of cgroups has its own files. Dask looks at one cgroup only, which misses the
    limit of a Slurm job, of a systemd unit, or of a user on a login node.
    """
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, own = line.split(":", 2)
        if controllers and controller not in controllers.split(","):  # version 2 names none
            continue
        group = Path(own.lstrip("/"))
        for level, names in itertools.product((group, *group.parents), versions):
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                files = (_CGROUP_ROOT / controllers / level / name for name in names)
                yield [int(word) for file in files for word in file.read_text().split()]


def usable_memory() -> int:
    """The machine's bytes, or the least that a cgroup allows."""
    limits = _cgroup_limits("memory", ["memory.limit_in_bytes"], ["memory.max"])
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def usable_cores() -> int:
    """The cores that this process may run on, or the least quota of a cgroup, rounded up."""
    quotas = _cgroup_limits("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"])
    return min([CPU_COUNT, *(-(-quota // period) for quota, period in quotas if quota > 0)])


def cores_name() -> str:
    """Equal for two processes if they have the same cores, unlike two Slurm jobs on one machine."""
    cgroups = _OWN_CGROUPS.read_text() if _OWN_CGROUPS.exists() else ""
    affinity = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else ""
    return f"{machine_name()} {cgroups} {affinity}"


def allow_open_files(workers: int) -> None:
    """Raise this process's limit to what so many local workers need, or say that it cannot be."""
    try:
        import resource
    except ImportError:  # Windows has no such limit
        return
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = _BASE_OPEN_FILES + _OPEN_FILES_PER_WORKER * workers
    if 0 <= hard < needed:
        raise DospaError(
            f"{workers} local workers need about {needed} open files, and the limit is {hard};"
            " raise it with `ulimit -n`, or use fewer --workers"
        )
    if 0 <= soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))


def _private_options(options: Options) -> Options:
    """`LocalCluster` takes the workers' options among its own, and the scheduler's apart."""
    security = Security(**new_credentials())
    if (address := str(options.get("dashboard_address") or "")).removeprefix(":").isdigit():
        address = f"{LOOPBACK}:{address.removeprefix(':')}"  # or it would be on every interface
    given: Options = {"dashboard_address": address} if address else {}
    scheduler = private("scheduler", given | options.get("scheduler_kwargs", {}), security)
    given = {"dashboard_address": options.get("worker_dashboard_address")}
    options = private("worker", options | given, security) | {"scheduler_kwargs": scheduler}
    options.pop("dashboard", None)
    return options


@contextlib.contextmanager
def local_cluster(**options: Any) -> Iterator[LocalCluster]:
    """Single-threaded worker processes that listen on loopback only, and admit no stranger."""
    defaults = {
        "host": LOOPBACK,
        "threads_per_worker": 1,
        "memory_limit": 0,  # state cannot usefully spill, and a paused worker would stall the run
        "silence_logs": logging.CRITICAL,
    }
    if options.get("processes", True):
        defaults["n_workers"] = max(1, usable_cores() // options.get("threads_per_worker", 1))
    options = _private_options(defaults | options)
    allow_open_files(options.get("n_workers", 1))
    with dask.config.set(_CONFIG), _main_script_hidden(), contextlib.ExitStack() as stack:
        with interrupts_blocked(), routes_as_asked(options["scheduler_kwargs"]):
            cluster = stack.enter_context(LocalCluster(**options))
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
