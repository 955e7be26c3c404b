"""From what the user named to a Dask client, and back to nothing."""

import contextlib
import json
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Client, LocalCluster

from dospa.cluster import scaling
from dospa.cluster.interrupts import interrupts_deferred
from dospa.cluster.local import count_local_workers, local_cluster
from dospa.cluster.profile import Profile
from dospa.errors import DospaError
from dospa.settings import PathLike

Cluster = Client | PathLike | None


@dataclass(frozen=True)
class Target:
    """Where to run. `cluster` is a client, a scheduler's address or file, or a profile."""

    cluster: Cluster = None
    workers: int | None = None

    def __post_init__(self) -> None:
        if self.cluster is not None and self.workers is not None:
            raise DospaError("give either workers or a cluster, not both")
        count_local_workers(self.workers, 1)

    @property
    def is_local(self) -> bool:
        return self.cluster is None

    @property
    def profile(self) -> Profile | None:
        return Profile.load(str(self.cluster)) if str(self.cluster).endswith(".toml") else None

    def expected_threads(self, useful_threads: int) -> int:
        """The threads to plan for, without starting anything."""
        if isinstance(self.cluster, Client):
            return sum(self.cluster.nthreads().values()) or useful_threads
        if self.is_local:
            return count_local_workers(self.workers, useful_threads)
        if (profile := self.profile) and profile.adapt:
            return profile.adapt.workers_for(useful_threads) * profile.adapt.threads_per_worker
        return (profile and profile.workers) or useful_threads

    @contextlib.contextmanager
    def connect(self, useful_threads: int) -> Iterator[Client]:
        """A client. Whatever this starts, it shuts down; whatever it joins, it leaves running."""
        if isinstance(self.cluster, Client):
            yield self.cluster
            return
        with contextlib.ExitStack() as stack:
            if self.is_local:
                workers = count_local_workers(self.workers, useful_threads)
                with interrupts_deferred():
                    cluster = stack.enter_context(local_cluster(n_workers=workers))
                    client = stack.enter_context(self._client(cluster, direct_to_workers=True))
            elif profile := self.profile:
                with interrupts_deferred():
                    cluster = _start(profile, useful_threads, stack)
                    client = stack.enter_context(self._client(cluster))
            else:
                client = stack.enter_context(self._client(_locate(str(self.cluster))))
            yield client

    def _client(self, address: Any, **options: Any) -> Client:
        try:
            return Client(address, set_as_default=False, **options)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            name = self.cluster or "on this machine"
            raise DospaError(f"cannot connect to the cluster {name}: {error}") from None


def _start(profile: Profile, useful_threads: int, stack: contextlib.ExitStack) -> Any:
    manager: Any = profile.find_manager()
    options = profile.options
    if manager is LocalCluster:
        manager = local_cluster
        options = ({"n_workers": 0} if profile.workers or profile.adapt else {}) | options
    try:
        cluster = stack.enter_context(_closed_at_the_end(manager(**options), profile.manager))
        if profile.adapt:
            stack.enter_context(scaling.kept_at(cluster, profile.adapt.workers_for(useful_threads)))
        elif profile.workers:
            scaling.scale(cluster, profile.workers)
    except Exception as error:  # each manager has its own exceptions
        raise DospaError(f"cannot start {profile.manager}: {error}") from error
    return cluster


@contextlib.contextmanager
def _closed_at_the_end(manager: AbstractContextManager[Any], name: str) -> Iterator[Any]:
    cluster = manager.__enter__()
    try:
        yield cluster
    finally:
        try:
            manager.__exit__(None, None, None)
        except Exception as error:  # it outranks any other fault, as the machines may cost money
            cause = f"{type(error).__name__}: {error}"
            raise DospaError(f"cannot shut down {name}: {cause}; look for its workers") from error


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
    """A client for several jobs in a row, from anything that `--cluster` accepts.

    `useful_workers` bounds a local or adaptive cluster. What this starts, it also shuts down.
    """
    return Target(cluster).connect(useful_workers)
