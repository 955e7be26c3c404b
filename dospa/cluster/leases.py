"""How runs share the threads of one cluster.

Each run publishes a *lease* in the scheduler's metadata: how many threads it could use, and which
it has. From these, all runs compute the same fair shares. If two runs hold the same thread, the
younger one moves. A lease expires unless it is renewed, so a killed driver frees its threads.
"""

import time
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass

from dospa.cluster.health import POLL_SECONDS, WorkerHealth

_METADATA_KEY = "dospa-leases"
_LEASE_SECONDS = 20.0


@dataclass(order=True)
class Lease:
    since: float  # on the scheduler's clock; leases sort from the oldest to the youngest
    holder: str
    until: float
    wanted: int
    threads: Sequence[str]  # the worker of each


def fair_shares(threads: int, wanted: Sequence[int]) -> list[int]:
    """Give out threads round-robin to the runs that want more. Each run gets at least one.

    >>> fair_shares(8, [45, 1, 45]), fair_shares(1, [3, 3])
    ([4, 1, 3], [1, 1])
    """
    turns = sorted((turn, run) for run, count in enumerate(wanted) for turn in range(count))
    given = Counter(run for _, run in turns[:threads])
    return [max(1, given[run]) for run in range(len(wanted))]


class Leases:
    """This run's lease, and its view of the others."""

    def __init__(self, health: WorkerHealth) -> None:
        self._health, self._ours = health, Lease(0.0, uuid.uuid4().hex, 0.0, 0, ())
        self._others: list[Lease] = []
        self._read_at = -POLL_SECONDS

    def _read(self) -> None:
        published = self._health.ask("get_metadata", keys=[_METADATA_KEY], default={})
        leases = (Lease(*fields) for fields in published.values() if fields)
        now, self._read_at = self._health.scheduler_time, time.monotonic()
        self._others = [x for x in leases if x.until > now and x.holder != self._ours.holder]

    def fair_share(self, wanted: int) -> int:
        """How many threads this run may have."""
        if time.monotonic() - self._read_at > POLL_SECONDS:
            self._read()
        ours = self._ours
        ours.since, ours.wanted = ours.since or self._health.scheduler_time, wanted
        leases = sorted([ours, *self._others])
        shares = fair_shares(self._health.count_threads(), [lease.wanted for lease in leases])
        return shares[leases.index(ours)]

    def choose(self, count: int, speeds: Mapping[str, float]) -> tuple[list[str], list[str]]:
        """The workers of the best `count` threads, and of the other threads that are free."""
        older = Counter(t for lease in self._others if lease < self._ours for t in lease.threads)
        others = Counter(thread for lease in self._others for thread in lease.threads)
        held, ranked = Counter(self._ours.threads), []
        for address, worker in self._health.usable.items():
            for thread in range(worker.threads):
                # How many runs use this thread, counting their use from the worker's last thread.
                older_runs = (older[address] + thread) // worker.threads
                other_runs = (others[address] + thread) // worker.threads
                is_busy = len(worker.foreign_tasks) + thread >= worker.threads
                is_new, slowness = thread >= held[address], -speeds.get(address, 1.0)
                # Give way to older runs, then prefer speed, then staying put, then an empty thread.
                rank = older_runs, slowness, is_new, other_runs, is_busy, thread
                ranked.append((rank, address, not (other_runs or is_busy)))
        ranked.sort()
        chosen = [address for _, address, _ in ranked[:count]]
        return chosen, [address for _, address, is_free in ranked[count:] if is_free]

    def hold(self, threads: Sequence[str]) -> None:
        """Publish the lease on these threads. With none, withdraw it."""
        ours, keys = self._ours, [_METADATA_KEY, self._ours.holder]
        had_threads, ours.threads = bool(ours.threads), tuple(threads)
        if threads:
            ours.until = self._health.scheduler_time + _LEASE_SECONDS
            self._health.ask("set_metadata", keys=keys, value=astuple(ours))
        elif had_threads:
            self._read()  # Dask cannot delete one key, so the last run to leave clears them all
            self._health.ask("set_metadata", keys=keys if self._others else keys[:1], value={})

    def renew(self) -> None:
        if self._ours.until - self._health.scheduler_time < _LEASE_SECONDS / 2:
            self.hold(self._ours.threads)
