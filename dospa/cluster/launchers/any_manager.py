"""Any Dask cluster manager that needs no more than `scale` and `close`."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import LocalCluster, SSHCluster

from dospa.cluster.interrupts import interrupts_deferred
from dospa.cluster.job_queue import queue_cluster
from dospa.cluster.launchers.base import Launch, removing, starting
from dospa.cluster.launchers.scaling import Scaler
from dospa.cluster.local import allow_open_files, local_cluster
from dospa.cluster.profile import Profile
from dospa.cluster.ssh import ssh_cluster
from dospa.progress import Progress


@contextlib.contextmanager
def launch(profile: Profile, workers: int | None, progress: Progress) -> Iterator[Launch]:
    manager: Any = profile.find_manager()
    options = profile.options
    # Read first, since a local cluster changes the setting for as long as it lives.
    patience = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
    if manager is LocalCluster:
        allow_open_files(workers or 0)
        manager, options = local_cluster, ({"n_workers": 0} if workers else {}) | options
    elif manager is SSHCluster:
        manager = ssh_cluster
    elif hasattr(manager, "job_cls"):  # every manager of dask-jobqueue
        manager = functools.partial(queue_cluster, manager)
    with removing(profile.manager, "look for its workers") as undo:
        with interrupts_deferred(), starting(profile.manager):
            cluster = undo.enter_context(manager(**options))
            scaler = Scaler(cluster, workers or 0, patience)
            if workers:
                scaler.scale()
            if profile.adapt:
                undo.enter_context(scaler.replacing())
        yield Launch(cluster, workers, lambda: scaler.refusal)
