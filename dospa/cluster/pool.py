"""Tasks on workers that have been checked, with the loss of a worker as an exception.

A task with state is pinned to a worker. That keeps the state where it is, and it leaves recovery to
the caller, who has a checkpoint, rather than to Dask, which would replay.
"""

import asyncio
import concurrent.futures
import contextlib
import queue
import time
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from distributed import Client, Future, KilledWorker

from dospa.cluster import preflight
from dospa.cluster.census import KEY_PREFIX, POLL_SECONDS, Census, Trouble
from dospa.cluster.compile_watch import CompileWatch
from dospa.cluster.connect import Target, launch_behind
from dospa.cluster.leases import Leases
from dospa.cluster.outage_watch import OutageWatch
from dospa.cluster.preflight import Check, MemoryNeed
from dospa.cluster.task import Caller, guarded
from dospa.errors import DospaError
from dospa.progress import Event, Progress
from dospa.storage import outages
from dospa.storage.lock import machine_name

Item = TypeVar("Item")
Shared = TypeVar("Shared")

RETRIES = 2
MAX_LOSSES = 6  # in a row, with no progress between them
LOSS_CAUSE = (
    f"its worker died or paused {MAX_LOSSES} times in a row; it may be out of memory, or the"
    " network may be dropping connections"
)


class WorkersLostError(Exception):
    """Workers with tasks or state went away, or stalled. Dask may not have said which."""

    def __init__(self, gone: Iterable[str] = (), stalled: dict[str, Trouble] | None = None) -> None:
        self._gone, self._stalled = sorted(gone), stalled or {}
        # The workers that their own tasks may have brought down, as by using too much memory.
        self.victims = self._gone + [w for w, t in self._stalled.items() if t is Trouble.PAUSED]
        self.may_be_a_tasks_fault = bool(self.victims) or not self._stalled

    def __str__(self) -> str:
        if self._stalled and not self._gone:
            return f"Moving the work of {', '.join(self._stalled)}"
        if not self._gone and isinstance(self.__cause__, OSError):
            return "Lost a worker, or a connection to the cluster"
        return ", ".join(["Lost a worker", *self._gone[:3]])


@dataclass(frozen=True)
class Needs:
    """What a job asks of each of its workers."""

    checks: Sequence[Check]
    memory: MemoryNeed | None = None


class Pool:
    def __init__(self, client: Client, needs: Needs | None, progress: Progress) -> None:
        self.client, self.progress, self._needs = client, progress, needs
        self.census = Census(client, progress)
        self.leases = Leases(self.census)
        self.compiling = CompileWatch(client)
        self._outages = OutageWatch(client)
        self._has_admitted = False
        self._launch = launch_behind(client)
        self._machines: dict[str, str] = {}  # of the workers that have been checked
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()

    def _own(self, future: Future) -> Future:
        self._futures.add(future)
        return future

    def close(self) -> None:
        """Free the workers even if a traceback, as in a notebook, still refers to the futures."""
        for future in list(self._futures):
            future.release()
        with contextlib.suppress(Exception):  # the connection may be gone
            self.compiling.close()
            self._outages.close()
            self.leases.release()

    def poll(self, fresh: bool = False) -> None:
        """Bring the census up to date, and tell the user what has happened meanwhile."""
        self.compiling.announce(self.progress)
        self._outages.announce()
        if fresh or self.census.is_due:
            self.census.take()
            self.leases.renew()
            for gone in self.census.gone(self._machines):
                del self._machines[gone]  # another worker may take a lost one's address
            if self._launch and (notice := self._launch.shortfall(len(self.census.usable))):
                self.progress(Event(notice))

    def _require(self, workers: set[str]) -> None:
        self.poll()
        gone, stalled = self.census.gone(workers), self.census.stalled(workers)
        if gone or stalled:
            raise WorkersLostError(gone, stalled)

    def count_threads(self) -> int:
        """How many usable threads the cluster has now, checked or not."""
        self.poll()
        return sum(worker.threads for worker in self.census.usable.values())

    def threads(self) -> list[str]:
        """The worker of every usable thread. Waits until there is one, and all are checked."""
        for attempt in range(2**62):
            self.poll(fresh=attempt > 0)
            with contextlib.suppress(WorkersLostError):
                while new := sorted(self.census.usable.keys() - self._machines):
                    self._admit(new)
                    self._has_admitted = True
                if self.census.usable:
                    break
            if attempt == 2:
                self.progress(Event("Waiting for workers to join the cluster"))
            time.sleep(POLL_SECONDS)
        return [address for address, w in self.census.usable.items() for _ in range(w.threads)]

    def _admit(self, workers: list[str]) -> None:
        if self._needs is None:
            self._machines |= dict.fromkeys(workers, "local")
            return
        if self._needs.memory:
            everyone = self.census.workers
            threads = sum(worker.threads for worker in everyone.values())
            new = [everyone[worker] for worker in workers]
            preflight.check_memory(new, self._needs.memory, threads, self.progress)
        self._finish(preflight.check_workers(self.client, workers), workers)
        checks = [(w, self.submit(w, "checking", c)) for w in workers for c in self._needs.checks]
        for worker, check in checks:
            try:
                self.gather(check, [worker])
            except DospaError as error:
                raise DospaError(f"the worker {worker} cannot take part: {error}") from None
        running = self.client.run(machine_name, workers=workers, asynchronous=True)
        self._machines |= self._finish(running, workers)

    def machine_of(self, worker: str) -> str:
        return self._machines.get(worker, worker)

    def _caller(self) -> Caller:
        """The first workers must reach the storage by themselves, so a wrong setting fails fast."""
        services = outages.answered() if self._has_admitted else frozenset()
        return Caller(self.compiling.topic, self._outages.topic, services)

    def task(self, what: str, function: Callable[..., Any], *args: Any) -> Task:
        """`function(*args)`. `what` completes "… failed" in the message if it keeps failing.

        An argument may be a future, the `ref()` of another task, or a `List` of those.
        """
        given = (TaskRef(arg.key) if isinstance(arg, Future) else arg for arg in args)
        return Task(_new_key(what), guarded, self._caller(), what, function, *given)

    def submit_all(
        self, placed: Sequence[tuple[str, Task]], wanted: Sequence[Task]
    ) -> list[Future]:
        """Run each task on its worker. One graph costs the scheduler far less than many.

        Graphs go first in, first out, among those of other clients too.
        """
        workers = {task.key: [worker] for worker, task in placed}
        notes = {"workers": workers.get, "retries": RETRIES}
        layer = MaterializedLayer({task.key: task for _, task in placed}, annotations=notes)
        graph, keys = HighLevelGraph({"dospa": layer}, {"dospa": set()}), [t.key for t in wanted]
        return list(map(self._own, self.client.get(graph, keys, sync=False, fifo_timeout=0)))

    def submit(self, worker: str, what: str, function: Callable[..., Any], *args: Any) -> Future:
        task = self.task(what, function, *args)
        return self.submit_all([(worker, task)], [task])[0]

    def scatter(self, workers: list[str], values: list[Any]) -> list[Future]:
        """Send each value to its own worker, past the task graph. Others fetch it from there.

        Dask's broadcast does not serve: it holds a lock of the whole scheduler until every worker
        has its copy, which for a frozen one is never.
        """

        async def send() -> list[Any]:
            both = zip(workers, values, strict=True)
            return await asyncio.gather(
                *(self.client.scatter([v], [w], hash=False, asynchronous=True) for w, v in both)
            )

        return [self._own(future) for (future,) in self._finish(send(), workers)]

    def gather(self, futures: Any, workers: Iterable[str]) -> Any:
        """The results, unless one of the workers that they rest on is lost first."""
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

    def map(
        self,
        function: Callable[[Shared, Item], Any],
        shared: Shared,
        items: Iterable[Item],
        what: Callable[[Item], str],
    ) -> Iterator[tuple[Item, Any]]:
        """Yield each item with `function(shared, item)`, as they finish.

        Dask places and retries the tasks. It cannot bring back `shared`, which is scattered once,
        so a lost worker starts the unfinished items again.
        """
        waiting = {n: _Call(function, item, what(item)) for n, item in enumerate(items)}
        losses = 0
        while waiting:
            try:
                for number, result in self._map_until_loss(shared, deque(waiting.items())):
                    losses = 0
                    yield waiting.pop(number).item, result
            except WorkersLostError as loss:
                losses += loss.may_be_a_tasks_fault
                if losses == MAX_LOSSES:
                    raise DospaError(f"{waiting[min(waiting)].what} failed: {LOSS_CAUSE}") from None
                self.progress(Event(f"{loss}; doing the unfinished tasks again"))

    def _map_until_loss(self, shared: Any, calls: deque[Any]) -> Iterator[tuple[int, Any]]:
        """Only a few tasks are submitted at a time, so that workers who join get some too."""
        running: dict[Future, int] = {}
        ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        workers: set[str] = set()
        while calls or running:
            threads = self.threads()
            self._require(workers)
            if workers != set(threads):
                workers = set(threads)
                (box,) = self.scatter(threads[:1], [_Box(shared)])
            if count := min(len(calls), max(0, 2 * len(threads) - len(running))):
                numbers, batch = zip(*(calls.popleft() for _ in range(count)), strict=True)
                keys = [_new_key(call.what) for call in batch]
                given: dict[str, Any] = {"caller": self._caller(), "shared": box}
                futures = self.client.map(
                    _Call.run, batch, key=keys, workers=list(workers), retries=RETRIES, **given
                )
                for number, future in zip(numbers, futures, strict=True):
                    running[self._own(future)] = number
                    future.add_done_callback(ended.put)
            with contextlib.suppress(queue.Empty):
                future = ended.get(timeout=POLL_SECONDS)
                yield running.pop(future), self.gather(future, workers)

    def call(
        self, what: str, function: Callable[[Shared, Item], Any], shared: Shared, item: Item
    ) -> Any:
        """One task on any worker."""
        ((_, result),) = self.map(function, shared, [item], lambda _: what)
        return result


def _new_key(what: str) -> str:
    return f"{KEY_PREFIX}{what.split()[0]}-{uuid.uuid4().hex}"


@dataclass(frozen=True)
class _Box:
    """Hides a value from Dask, which would take a tuple, a list or a dict apart."""

    value: Any


class _Call:
    def __init__(self, function: Callable[[Any, Any], Any], item: Any, what: str) -> None:
        self.function, self.item, self.what = function, item, what

    def run(self, caller: Caller, shared: _Box) -> Any:
        return guarded(caller, self.what, self.function, shared.value, self.item)


@contextlib.contextmanager
def open_pool(
    target: Target,
    useful_threads: int,
    checks: Callable[[], Sequence[Check]],
    progress: Progress,
    memory: MemoryNeed | None = None,
    has_user_code: bool = False,
) -> Iterator[Pool]:
    """A pool whose first workers have passed the checks. Later ones are checked as they join.

    Workers that dospa starts on this machine need none, unless the user can edit their code.
    """
    memory = None if target.is_local else memory
    needs = Needs(checks(), memory) if has_user_code or not target.is_local else None
    with target.connect(useful_threads, progress) as client:
        if needs:
            preflight.check_scheduler(client)
        with contextlib.closing(Pool(client, needs, progress)) as pool:
            pool.threads()
            yield pool
