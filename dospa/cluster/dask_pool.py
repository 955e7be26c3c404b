"""Tasks on Dask workers that have been checked, with the loss of a worker as an exception.

A task with state is pinned to a worker. That keeps the state where it is, and it leaves recovery to
the caller, who has a checkpoint, rather than to Dask, which would replay.
"""

import asyncio
import concurrent.futures
import contextlib
import math
import queue
import time
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from distributed import Client, Future, KilledWorker

from dospa.cluster import preflight
from dospa.cluster.connect import launches
from dospa.cluster.health import KEY_PREFIX, POLL_SECONDS, Trouble, WorkerHealth
from dospa.cluster.leases import Leases
from dospa.cluster.machine import cores_name
from dospa.cluster.notices import Box, Caller, Notices
from dospa.cluster.pool import LOSS_CAUSE, MAX_LOSSES, Call, Pool, WorkersLostError
from dospa.cluster.preflight import Check, MemoryNeed
from dospa.errors import DospaError
from dospa.progress import Event, Progress
from dospa.storage import outages
from dospa.storage.folder import Folder

RETRIES = 2


@dataclass(frozen=True)
class Needs:
    """What a job asks of each of its workers."""

    checks: Sequence[Check]
    memory: MemoryNeed | None = None


class DaskPool(Pool):
    """Workers without `needs` are those that dospa has started on this machine."""

    is_cluster, lookahead = True, 2

    def __init__(self, client: Client, needs: Needs | None, progress: Progress) -> None:
        super().__init__(0, progress)
        self.client, self._needs, self._launch = client, needs, launches.get(client)
        self.health, self._notices = WorkerHealth(client, progress), Notices(client)
        self._leases = Leases(self.health)
        self._has_admitted = False
        self._cores: dict[str, str] = {}  # of the workers that have been checked
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()

    @property
    def compile_seconds(self) -> float:
        return max(self._notices.compile_seconds.copy().values(), default=0.0)

    def _track(self, future: Future) -> Future:
        self._futures.add(future)
        return future

    def close(self) -> None:
        """Free the workers even if a traceback, as in a notebook, still refers to the futures."""
        for future in list(self._futures):
            future.release()
        with contextlib.suppress(Exception):  # the connection may be gone
            self.client.unsubscribe_topic(self._notices.topic)
            self._leases.hold([])

    def poll(self, fresh: bool = False) -> None:
        """Bring the workers' health up to date, and tell the user what has happened meanwhile."""
        if self._notices.is_compiling:
            self._announce_compiling()
        while self._notices.outages:
            outages.announce(*self._notices.outages.popleft())
        if fresh or self.health.is_due:
            self.health.refresh()
            self._leases.renew()
            for gone in self.health.gone(self._cores):
                del self._cores[gone]  # another worker may take a lost one's address
            if self._launch and (notice := self._launch.shortfall(len(self.health.usable))):
                self.progress(Event(notice))

    def announce_losses(self, workers: set[str]) -> None:
        self.poll()
        if gone := self.health.gone(workers):
            workers -= gone
            self.progress(Event(str(WorkersLostError(gone))))

    def _require(self, workers: set[str]) -> None:
        self.poll()
        gone, stalled = self.health.gone(workers), self.health.stalled(workers)
        if gone or stalled:
            paused = [worker for worker, trouble in stalled.items() if trouble is Trouble.PAUSED]
            raise WorkersLostError(gone, stalled, paused)

    def count_threads(self) -> int:
        self.poll()
        return self.health.count_threads()

    def threads(self) -> list[str]:
        """The worker of every usable thread. Waits until there is one, and all are checked."""
        for attempt in range(2**62):
            self.poll(fresh=attempt > 0)
            with contextlib.suppress(WorkersLostError):
                while new := sorted(self.health.usable.keys() - self._cores):
                    self._admit(new)
                    self._has_admitted = True
                if self.health.usable:
                    break
            if attempt == 2:
                self.progress(Event("Waiting for workers to join the cluster"))
            time.sleep(POLL_SECONDS)
        return [address for address, w in self.health.usable.items() for _ in range(w.threads)]

    def _admit(self, workers: list[str]) -> None:
        if self._needs is None:
            self._cores |= dict.fromkeys(workers, "local")
            return
        if self._needs.memory:
            everyone = self.health.workers
            threads = sum(worker.threads for worker in everyone.values())
            new = [everyone[worker] for worker in workers]
            preflight.check_memory(new, self._needs.memory, threads, self.progress)
        self._finish(preflight.check_workers(self.client, workers), workers)
        # In turn, since one check loads the edited code that the next must be unpickled with.
        for check in self._needs.checks:
            calls = [Call(worker, "checking", check, ()) for worker in workers]
            for worker, future in zip(workers, self.submit(calls, calls), strict=True):
                try:
                    self.gather(future, [worker])
                except DospaError as error:
                    raise DospaError(f"the worker {worker} cannot take part: {error}") from None
        running = self.client.run(cores_name, workers=workers, asynchronous=True)
        self._cores |= self._finish(running, workers)

    def choose_threads(
        self, usable: Callable[[int], int], speeds: Mapping[str, float]
    ) -> tuple[list[str], list[str]]:
        wanted = usable(max(1, self.health.count_threads()))
        return self._leases.choose(usable(self._leases.fair_share(wanted)), speeds)

    def hold(self, threads: Sequence[str]) -> None:
        self._leases.hold(threads)

    def cores_of(self, worker: str) -> str:
        return self._cores.get(worker, worker)

    def memory_limit(self, worker: str) -> float:
        return self.health.workers[worker].memory_limit or math.inf

    def can_write(self, folder: Folder, workers: Iterable[str]) -> bool:
        if self._needs is None:
            return True
        workers, name = list(workers), f".{uuid.uuid4().hex}.partial"
        folder.write(name, b"")
        try:
            asking = self.client.run(
                _can_write, Folder(folder.url), name, workers=workers, asynchronous=True
            )
            return all(self._finish(asking, workers).values())
        finally:
            folder.remove(name)

    def _caller(self) -> Caller:
        """The first workers do not wait out storage errors, so a wrong setting fails fast."""
        services = outages.answered() if self._has_admitted else frozenset()
        return Caller(self._notices.topic, services)

    def submit(
        self, calls: Sequence[Call], wanted: Sequence[Call], anywhere: Sequence[str] = ()
    ) -> list[Any]:
        """One graph costs the scheduler far less than many. Graphs go first in, first out."""
        keys, caller = {call: _new_key(call.what) for call in calls}, self._caller()

        def given(arg: Any) -> Any:
            is_result = isinstance(arg, Call | Future)
            return TaskRef(keys[arg] if isinstance(arg, Call) else arg.key) if is_result else arg

        tasks = {
            key: Task(key, caller, call.what, call.function, *map(given, call.args))
            for call, key in keys.items()
        }
        notes = {
            "workers": {key: list(anywhere) or [call.worker] for call, key in keys.items()}.get,
            "retries": RETRIES,
        }
        graph = HighLevelGraph(
            {"dospa": MaterializedLayer(tasks, annotations=notes)}, {"dospa": set()}
        )
        futures = self.client.get(
            graph, [keys[call] for call in wanted], sync=False, fifo_timeout=0
        )
        return list(map(self._track, futures))

    def scatter(self, workers: list[str], values: list[Any]) -> list[Future]:
        """Send each value to its worker, outside the task graph. Others fetch it there.

        Dask's broadcast does not serve: it holds a lock of the whole scheduler until every worker
        has its copy, which for a frozen one is never.
        """

        async def send() -> list[Any]:
            both = zip(workers, map(Box, values), strict=True)
            sent = (self.client.scatter([v], [w], hash=False, asynchronous=True) for w, v in both)
            return await asyncio.gather(*sent)

        return [self._track(future) for (future,) in self._finish(send(), workers)]

    def gather(self, futures: Any, workers: Iterable[str]) -> Any:
        return self._finish(self.client.gather(futures, asynchronous=True), workers)

    def _start(self, awaitable: Any) -> concurrent.futures.Future[Any]:
        async def watched() -> Any:
            try:
                return await awaitable
            # Tasks' own errors arrive as DospaError, so these all come from Dask.
            except (concurrent.futures.CancelledError, KilledWorker, OSError, KeyError) as error:
                raise WorkersLostError from error

        loop: Any = self.client.loop
        return asyncio.run_coroutine_threadsafe(watched(), loop.asyncio_loop)

    def _finish(self, awaitable: Any, workers: Iterable[str]) -> Any:
        running, needed = self._start(awaitable), set(workers)
        try:
            while not concurrent.futures.wait([running], POLL_SECONDS).done:
                self._require(needed)
            return running.result()
        except WorkersLostError:
            self.poll(fresh=True)
            self._require(needed)  # to say which
            raise
        finally:
            running.cancel()

    def _map(self, calls: list[Call], shared: Any, are_large: bool) -> Iterator[tuple[Call, Any]]:
        """Dask cannot bring back `shared`, so a lost worker starts the unfinished calls again."""
        waiting, losses = dict.fromkeys(calls), 0
        while waiting:
            try:
                for call, result in self._map_until_loss(shared, deque(waiting), are_large):
                    losses = 0
                    del waiting[call]
                    yield call, result
            except WorkersLostError as loss:
                losses += loss.may_be_a_tasks_fault
                if losses == MAX_LOSSES:
                    raise DospaError(f"{next(iter(waiting)).what} failed: {LOSS_CAUSE}") from None
                self.progress(Event(f"{loss}; doing the unfinished tasks again"))

    def _map_until_loss(
        self, shared: Any, calls: deque[Call], are_large: bool
    ) -> Iterator[tuple[Call, Any]]:
        """Only a few tasks are submitted at a time, so that workers who join get some too."""
        running: dict[Future, Call] = {}
        ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        workers: set[str] = set()
        while calls or running:
            threads = self.threads()
            self._require(workers)
            if workers != set(threads):
                workers = set(threads)
                (scattered,) = self.scatter(threads[:1], [shared])
            room = min(len(calls), 2 * len(threads) - len(running))
            if batch := [calls.popleft() for _ in range(room)]:
                items = [call.args[0] for call in batch]
                if are_large:  # bulk data must not pass through the scheduler
                    items = self.scatter((threads * 2)[: len(items)], items)
                both = zip(batch, items, strict=True)
                sent = [replace(call, args=(scattered, item)) for call, item in both]
                for call, future in zip(batch, self.submit(sent, sent, list(workers)), strict=True):
                    running[future] = call
                    future.add_done_callback(ended.put)
            with contextlib.suppress(queue.Empty):
                future = ended.get(timeout=POLL_SECONDS)
                yield running.pop(future), self.gather(future, workers)


async def _can_write(folder: Folder, name: str) -> bool:
    """On a worker: whether it sees the driver's file, and can replace it."""

    def attempt() -> bool:
        with contextlib.suppress(DospaError), outages.not_waited_out():
            if folder.exists(name):
                folder.write(name, b"")
                return True
        return False

    return await asyncio.to_thread(attempt)


def _new_key(what: str) -> str:
    return f"{KEY_PREFIX}{what.split()[0]}-{uuid.uuid4().hex}"
