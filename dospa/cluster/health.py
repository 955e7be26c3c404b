"""Which workers a cluster has, and which of them can work.

Dask keeps a paused worker for ever and a frozen one for five minutes. A task that is pinned to
either would wait that long, so such workers are reported and avoided.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from distributed import Client
from distributed.scheduler import heartbeat_interval

from dospa.errors import DospaError
from dospa.progress import Event, Progress

POLL_SECONDS = 0.5
KEY_PREFIX = "dospa-"  # of every task that dospa submits
_PAUSED_SECONDS, _BUSY_SECONDS = 3.0, 10.0
_SILENT_SECONDS, _MAX_SILENT_SECONDS = 8.0, 300.0
_REST_SECONDS, _MAX_REST_SECONDS = 5.0, 120.0  # the back-off for a worker that has recovered


class Trouble(StrEnum):
    RETIRING = "is retiring"
    FROZEN = "has stopped answering"
    PAUSED = "is paused, as Dask does near a worker's memory limit"
    BUSY = "is busy with long tasks that are not dospa's"


@dataclass
class Worker:
    address: str
    threads: int
    memory_limit: int | None  # in bytes
    name: str = ""
    status: str = ""
    last_seen: float = 0.0  # on the scheduler's clock
    silent_seconds: float = 0.0
    paused_seconds: float = 0.0
    foreign_tasks: dict[Any, float] = field(default_factory=dict)  # seconds, by key
    trouble: Trouble | None = None
    rest_seconds: float = _REST_SECONDS
    rests_until: float = 0.0

    def __str__(self) -> str:
        is_named = self.name != self.address and not self.name.isdigit()
        return f"{self.name} ({self.address})" if is_named else self.address

    def update(self, report: dict[str, Any], keys: Sequence[Any], elapsed: float) -> None:
        """Apply the scheduler's report and the worker's task keys, `elapsed` seconds later."""
        is_silent, self.status = report["last_seen"] == self.last_seen, report["status"]
        self.silent_seconds = self.silent_seconds + elapsed if is_silent else 0.0
        self.paused_seconds = self.paused_seconds + elapsed if self.status == "paused" else 0.0
        self.name, self.last_seen = str(report["name"]), report["last_seen"]
        foreign = (key for key in keys if not str(key).startswith(KEY_PREFIX))
        self.foreign_tasks = {k: self.foreign_tasks.get(k, -elapsed) + elapsed for k in foreign}

    def diagnose(self, max_silent_seconds: float) -> None:
        had_trouble, self.trouble = self.trouble is not None, None
        long_tasks = sum(seconds > _BUSY_SECONDS for seconds in self.foreign_tasks.values())
        if self.status.startswith("closing"):
            self.trouble = Trouble.RETIRING
        elif self.silent_seconds > max_silent_seconds:
            self.trouble = Trouble.FROZEN
        elif self.paused_seconds > _PAUSED_SECONDS:
            self.trouble = Trouble.PAUSED
        elif long_tasks >= self.threads:
            self.trouble = Trouble.BUSY
        elif had_trouble:
            self.rests_until = time.monotonic() + self.rest_seconds
            self.rest_seconds = min(2 * self.rest_seconds, _MAX_REST_SECONDS)


class WorkerHealth:
    def __init__(self, client: Client, progress: Progress) -> None:
        self._client, self._progress = client, progress
        self.workers: dict[str, Worker] = {}
        self._refreshed_at, self._max_silent_seconds = -POLL_SECONDS, _SILENT_SECONDS

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._refreshed_at > POLL_SECONDS

    @property
    def scheduler_time(self) -> float:
        """A clock that all drivers of the cluster agree on, to within a heartbeat."""
        return max((worker.last_seen for worker in self.workers.values()), default=0.0)

    def ask(self, request: str, **arguments: Any) -> Any:
        """Call a built-in handler of the scheduler. No code is sent, so its Python may differ."""
        try:
            return self._client.sync(getattr(self._client.scheduler, request), **arguments)
        except Exception as error:
            raise DospaError(f"lost the connection to the scheduler: {error}") from error

    def refresh(self) -> None:
        reports, keys = self.ask("identity")["workers"], self.ask("processing")
        now = time.monotonic()
        # The gap is capped: if the driver was suspended, its scheduler may have been too, and the
        # workers would wrongly look silent.
        elapsed, self._refreshed_at = min(now - self._refreshed_at, 4 * POLL_SECONDS), now
        self.workers = {
            address: self.workers.get(address) or Worker(address, r["nthreads"], r["memory_limit"])
            for address, r in reports.items()
        }
        for address, worker in self.workers.items():
            before, silence = worker.trouble, worker.silent_seconds
            worker.update(reports[address], keys.get(address, ()), elapsed)
            if before is Trouble.FROZEN and not worker.silent_seconds:
                # It may have run a long task that held the GIL, so wait longer next time.
                longer = min(2 * silence, _MAX_SILENT_SECONDS)
                self._max_silent_seconds = max(self._max_silent_seconds, longer)
            worker.diagnose(max(self._max_silent_seconds, 4 * heartbeat_interval(len(reports))))
            if worker.trouble not in (before, None):
                self._progress(Event(f"The worker {worker} {worker.trouble}"))

    @property
    def usable(self) -> dict[str, Worker]:
        """The healthy workers. Those that have just recovered count only if there are no others."""
        healthy = {address: w for address, w in self.workers.items() if not w.trouble}
        now = time.monotonic()
        return {address: w for address, w in healthy.items() if w.rests_until < now} or healthy

    def count_threads(self) -> int:
        return sum(worker.threads for worker in self.usable.values())

    def gone(self, workers: Iterable[str]) -> set[str]:
        return set(workers) - self.workers.keys()

    def stalled(self, workers: set[str]) -> dict[str, Trouble]:
        """Those of `workers` whose work should move: none, if no healthy worker could take it."""
        troubles = {address: w.trouble for address, w in self.workers.items() if w.trouble}
        if len(troubles) == len(self.workers):
            return {}
        return {address: trouble for address, trouble in troubles.items() if address in workers}
