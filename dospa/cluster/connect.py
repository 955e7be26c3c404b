"""Opening a Dask client for the cluster that the user named, and closing what that started."""

import contextlib
import importlib
import json
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from distributed import Client
from distributed.versions import VersionMismatchWarning

from dospa.cluster import tls_errors
from dospa.cluster.interrupts import interrupts_deferred
from dospa.cluster.launchers.base import Launch
from dospa.cluster.local import local_cluster
from dospa.cluster.machine import count_local_workers
from dospa.cluster.profile import Profile
from dospa.cluster.target import Cluster, Target
from dospa.errors import DospaError
from dospa.progress import Progress, ignore

# The module in `launchers` for each manager that `any_manager` cannot serve.
_LAUNCHERS = {
    ("dask_kubernetes", "KubeCluster"): "kubernetes",
    ("dask_cloudprovider", "FargateCluster"): "fargate",
}
launches: dict[Client, Launch] = {}  # of the clients whose cluster was started from a profile


@contextlib.contextmanager
def open_client(
    target: Target, useful_threads: int, progress: Progress = ignore
) -> Iterator[Client]:
    """A client. At the end, the cluster is shut down only if this started it."""
    if isinstance(target.cluster, Client):
        yield target.cluster
        return
    tls_errors.keep_apart()
    with contextlib.ExitStack() as stack:
        if target.is_local:
            workers = count_local_workers(target.workers, useful_threads)
            with interrupts_deferred():
                cluster = stack.enter_context(local_cluster(n_workers=workers))
                client = stack.enter_context(_client(target, cluster, direct_to_workers=True))
        elif profile := target.profile:
            launch = stack.enter_context(_launch(profile, useful_threads, progress))
            client = stack.enter_context(_client(target, launch.cluster))
            launches[client] = launch
            stack.callback(launches.pop, client)
            # No worker can run this task, so the cluster is never idle while its driver lives.
            pending = client.submit(int, resources={"dospa-driver": 1}, pure=False)
            stack.callback(pending.release)
        else:
            client = stack.enter_context(_client(target, _locate(str(target.cluster))))
        yield client


def _client(target: Target, address: Any, **options: Any) -> Client:
    try:
        # The preflight check names the differences that matter, and what to install.
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            return Client(address, set_as_default=False, **options)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        name = target.cluster or "on this machine"
        raise DospaError(f"cannot connect to the cluster {name}: {error}") from None


def _launch(
    profile: Profile, useful_threads: int, progress: Progress
) -> AbstractContextManager[Launch]:
    manager = profile.find_manager()
    name = _LAUNCHERS.get((manager.__module__.split(".")[0], manager.__name__), "any_manager")
    workers = profile.adapt.workers_for(useful_threads) if profile.adapt else profile.workers
    launcher = importlib.import_module(f"dospa.cluster.launchers.{name}")
    return launcher.launch(profile, workers, progress)


def _locate(cluster: str) -> str:
    if "@" in cluster:
        raise DospaError("a scheduler's address must not carry credentials")
    if Path(cluster).is_file():
        try:
            return str(json.loads(Path(cluster).read_bytes())["address"])
        except (OSError, ValueError, LookupError, TypeError):
            raise DospaError(f"{cluster} is not a scheduler file or a .toml profile") from None
    if ":" not in cluster:
        kinds = "an address such as tcp://host:8786, a scheduler file or a .toml profile"
        raise DospaError(f"the cluster {cluster!r} does not exist; give {kinds}")
    return cluster


def connect(cluster: Cluster = None, useful_workers: int = 45) -> AbstractContextManager[Client]:
    """Open a Dask client that several jobs in a row can share, for use in a `with` statement.

    A cluster that this starts is shut down at the end. One that it joins is left running.

    Args:
        cluster: A `distributed.Client`, a scheduler's address or file, or a `.toml` profile.
            Without it, a local cluster is started.
        useful_workers: How many threads the jobs can use. It bounds the size of a local or an
            adaptive cluster.

    Returns:
        A context manager that gives the `distributed.Client`. Pass that to the jobs as `cluster`.
    """
    return open_client(Target(cluster), useful_workers)
