"""The cores and the memory that this process may use."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import psutil
from dask.system import CPU_COUNT

from dospa.errors import DospaError
from dospa.storage.lock import machine_name

MAX_LOCAL_WORKERS = 1024
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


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
