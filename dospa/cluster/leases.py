"""How runs share the threads of one cluster.

Each run publishes a *lease* in the scheduler's metadata: how many threads it could use, and which
it has. All runs work out the same fair shares from these. Where two have one thread, the younger
moves. A lease that is not renewed ends by itself, so a killed driver holds nothing for long.
"""

import time
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dospa.cluster.health import POLL_SECONDS, WorkerHealth

_METADATA_KEY = "dospa-leases"
_LEASE_SECONDS = 20.0


class Lease(NamedTuple):
    since: float  # on the scheduler's clock; leases sort from the oldest to the youngest
    holder: str
    until: float
    wanted: int
    threads: Sequence[str]  # the worker of each


def fair_shares(threads: int, wanted: Sequence[int]) -> list[int]:
    """Deal threads in turn to the runs that want more. Each gets one, even if it must share it.

    >>> fair_shares(8, [45, 1, 45]), fair_shares(1, [3, 3])
    ([4, 1, 3], [1, 1])
    """
    turns = sorted((turn, run) for run, count in enumerate(wanted) for turn in range(count))
    dealt = Counter(run for _, run in turns[:threads])
    return [max(1, dealt[run]) for run in range(len(wanted))]


class Leases:
    """This run's lease, and its view of the others."""

    def __init__(self, health: WorkerHealth) -> None:
        self._health, self._own = health, Lease(0.0, uuid.uuid4().hex, 0.0, 0, ())
        self._others: list[Lease] = []
        self._read_at = -POLL_SECONDS

    def _read(self) -> None:
        published = self._health.ask("get_metadata", keys=[_METADATA_KEY], default={})
        leases = (Lease(*fields) for fields in published.values() if fields)
        now, self._read_at = self._health.scheduler_time, time.monotonic()
        self._others = [x for x in leases if x.until > now and x.holder != self._own.holder]

    def _publish(self) -> None:
        self._own = self._own._replace(until=self._health.scheduler_time + _LEASE_SECONDS)
        keys = [_METADATA_KEY, self._own.holder]
        self._health.ask("set_metadata", keys=keys, value=list(self._own))

    def fair_share(self, wanted: int) -> int:
        """How many threads this run may have now."""
        if time.monotonic() - self._read_at > POLL_SECONDS:
            self._read()
        since = self._own.since or self._health.scheduler_time
        self._own = self._own._replace(since=since, wanted=wanted)
        leases = sorted([self._own, *self._others])
        threads = sum(worker.threads for worker in self._health.usable.values())
        return fair_shares(threads, [lease.wanted for lease in leases])[leases.index(self._own)]

    def choose(self, count: int, speeds: Mapping[str, float]) -> tuple[list[str], list[str]]:
        """The workers of the best `count` threads, and of the other threads that are free."""
        older = Counter(t for lease in self._others if lease < self._own for t in lease.threads)
        others = Counter(thread for lease in self._others for thread in lease.threads)
        ours, ranked = Counter(self._own.threads), []
        for address, worker in self._health.usable.items():
            for thread in range(worker.threads):
                # How many would share the thread, if the others fill a worker from its last one.
                older_runs = (older[address] + thread) // worker.threads
                other_runs = (others[address] + thread) // worker.threads
                is_busy = len(worker.foreign_tasks) + thread >= worker.threads
                is_new, slowness = thread >= ours[address], -speeds.get(address, 1.0)
                # Give way to older runs, then prefer speed, then staying put, then an empty thread.
                rank = older_runs, slowness, is_new, other_runs, is_busy, thread
                ranked.append((rank, address, not (other_runs or is_busy)))
        ranked.sort()
        chosen = [address for _, address, _ in ranked[:count]]
        return chosen, [address for _, address, is_free in ranked[count:] if is_free]

    def hold(self, threads: Sequence[str]) -> None:
        self._own = self._own._replace(threads=tuple(threads))
        self._publish()

    def renew(self) -> None:
        if self._own.threads and self._own.until - self._health.scheduler_time < _LEASE_SECONDS / 2:
            self._publish()

    def release(self) -> None:
        """Dask cannot delete one key, so the last run to leave clears them all."""
        if self._own.threads:
            self._own = self._own._replace(threads=())
            self._read()
            keys = [_METADATA_KEY, self._own.holder] if self._others else [_METADATA_KEY]
            self._health.ask("set_metadata", keys=keys, value={})
