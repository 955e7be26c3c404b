"""The cluster that the user named. A job that needs none never loads Dask's `distributed`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from dospa.cluster.machine import count_local_workers
from dospa.cluster.profile import Profile
from dospa.errors import DospaError
from dospa.settings import PathLike

if TYPE_CHECKING:
    from distributed import Client

Cluster: TypeAlias = "Client | PathLike | None"


@dataclass(frozen=True)
class Target:
    """Where to run. `cluster` is a client, a scheduler's address or file, or a profile."""

    cluster: Cluster = None
    workers: int | None = None
    is_in_task: bool = False  # the job is itself a task, and has only that task's thread

    def __post_init__(self) -> None:
        if self.cluster is not None and self.workers is not None:
            raise DospaError("give either workers or a cluster, not both")
        count_local_workers(self.workers, 1)  # refuses a number out of range

    @property
    def is_local(self) -> bool:
        return self.cluster is None

    @property
    def profile(self) -> Profile | None:
        return Profile.load(str(self.cluster)) if str(self.cluster).endswith(".toml") else None

    def expected_threads(self, useful_threads: int) -> int:
        """The threads to plan for, without starting anything."""
        if self.is_in_task:
            return 1
        if nthreads := getattr(self.cluster, "nthreads", None):  # of a client
            return sum(nthreads().values()) or useful_threads
        if self.is_local:
            return count_local_workers(self.workers, useful_threads)
        if (profile := self.profile) and profile.adapt:
            return profile.adapt.workers_for(useful_threads) * profile.adapt.threads_per_worker
        return (profile and profile.workers) or useful_threads
