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
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from distributed import Client, Future, KilledWorker

from dospa.cluster.connect import Target
from dospa.cluster.preflight import Check, require_same_software, software
from dospa.cluster.task import guarded
from dospa.errors import DospaError
from dospa.progress import Event, Progress
from dospa.storage.lock import machine_name

Item = TypeVar("Item")
Shared = TypeVar("Shared")

RETRIES = 2
MAX_LOSSES = 6  # in a row, with no progress between them
LOSS_CAUSE = f"its worker died {MAX_LOSSES} times in a row; it may be out of memory"
_POLL_SECONDS = 0.5


class WorkersLostError(Exception):
    """A worker went away with tasks or state."""


class Pool:
    def __init__(
        self, client: Client, checks: Sequence[Check], trusted: bool, progress: Progress
    ) -> None:
        self.client, self.progress = client, progress
        self._checks, self._trusted = checks, trusted
        self._machines: dict[str, str] = {}  # of the workers that have been checked
        self._census: dict[str, int] = {}
        self._census_time = -_POLL_SECONDS
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()
        self._topic, self._compile_seconds = f"dospa-{uuid.uuid4().hex}", Counter[str]()
        self._is_compiling = self._has_said_so = False
        client.subscribe_topic(self._topic, self._hear)

    def _hear(self, event: tuple[float, Any]) -> None:
        """Runs on Dask's thread, which must not call `progress`."""
        if event[1] is None:
            self._is_compiling = True
        else:
            thread, seconds = event[1]
            self._compile_seconds[thread] += seconds

    @property
    def compile_seconds(self) -> float:
        """The longest that any thread has spent on compiling and loading kernels."""
        return max(self._compile_seconds.copy().values(), default=0.0)

    def _own(self, future: Future) -> Future:
        self._futures.add(future)
        return future

    def close(self) -> None:
        """Free the workers even if a traceback, as in a notebook, still refers to the futures."""
        for future in list(self._futures):
            future.release()
        with contextlib.suppress(Exception):  # the connection may be gone
            self.client.unsubscribe_topic(self._topic)

    def _present(self, fresh: bool = False) -> dict[str, int]:
        if self._is_compiling and not self._has_said_so:
            self._has_said_so = True
            self.progress(Event("Compiling kernels for this processor; later runs reuse them"))
        if fresh or time.monotonic() - self._census_time > _POLL_SECONDS:
            try:
                self._census = self.client.nthreads()
            except Exception as error:
                raise DospaError(f"lost the connection to the scheduler: {error}") from error
            self._census_time = time.monotonic()
            for gone in self._machines.keys() - self._census:
                del self._machines[gone]  # another worker may take a lost one's address
        return self._census

    def lost(self, workers: Iterable[str]) -> set[str]:
        """Those of the workers that are gone."""
        return set(workers) - self._present().keys()

    def count_threads(self) -> int:
        """How many threads the cluster has now, checked or not."""
        return sum(self._present().values())

    def threads(self) -> list[str]:
        """The worker of every usable thread, interleaved. Waits until there is one."""
        for attempt in range(2**62):
            present = self._present(fresh=attempt > 0)
            with contextlib.suppress(WorkersLostError):
                self._check([worker for worker in present if worker not in self._machines])
                if present:
                    break
            if attempt == 2:
                self.progress(Event("Waiting for workers to join the cluster"))
            time.sleep(_POLL_SECONDS)
        slots = sorted((slot, worker) for worker, count in present.items() for slot in range(count))
        return [worker for _, worker in slots]

    def _check(self, workers: list[str]) -> None:
        if workers and not self._trusted:
            running = self.client.run(software, workers=workers, asynchronous=True)
            for worker, theirs in self._finish(running, workers).items():
                require_same_software(theirs, f"the worker {worker}")
        checks = [(w, self.submit(w, "checking", check)) for w in workers for check in self._checks]
        for worker, check in checks:
            try:
                self.gather(check, [worker])
            except DospaError as error:
                raise DospaError(f"the worker {worker} cannot take part: {error}") from None
        if workers and not self._trusted:
            running = self.client.run(machine_name, workers=workers, asynchronous=True)
            self._machines |= self._finish(running, workers)
        else:
            self._machines |= dict.fromkeys(workers, "local")

    def machine_of(self, worker: str) -> str:
        return self._machines.get(worker, worker)

    def task(self, what: str, function: Callable[..., Any], *args: Any) -> Task:
        """`function(*args)`. `what` completes "… failed" in the message if it keeps failing.

        An argument may be a future, the `ref()` of another task, or a `List` of those.
        """
        key = f"{what.split()[0]}-{uuid.uuid4().hex}"
        given = (TaskRef(arg.key) if isinstance(arg, Future) else arg for arg in args)
        return Task(key, guarded, self._topic, what, function, *given)

    def submit_all(
        self, placed: Sequence[tuple[str, Task]], wanted: Sequence[Task], priority: int = 0
    ) -> list[Future]:
        """Run each task on its worker. One graph costs the scheduler far less than many."""
        workers = {task.key: [worker] for worker, task in placed}
        notes = {"workers": workers.get, "retries": RETRIES, "priority": priority}
        layer = MaterializedLayer({task.key: task for _, task in placed}, annotations=notes)
        graph = HighLevelGraph({"dospa": layer}, {"dospa": set()})
        return list(map(self._own, self.client.get(graph, [t.key for t in wanted], sync=False)))

    def submit(self, worker: str, what: str, function: Callable[..., Any], *args: Any) -> Future:
        task = self.task(what, function, *args)
        return self.submit_all([(worker, task)], [task])[0]

    def scatter(self, workers: list[str], value: Any) -> Future:
        """Send bulk data past the task graph, to each of the workers."""
        options: dict[str, Any] = {"broadcast": len(workers) > 1, "hash": False}
        sending = self.client.scatter([value], workers, asynchronous=True, **options)
        return self._own(self._finish(sending, workers)[0])

    def scatter_each(self, workers: list[str], values: list[Any]) -> list[Future]:
        """Send each value to its own worker, all at once."""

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
            while not concurrent.futures.wait([running], _POLL_SECONDS).done:
                if self.lost(needed):
                    raise WorkersLostError
            return running.result()
        except WorkersLostError:
            self._present(fresh=True)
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
            except WorkersLostError:
                losses += 1
                if losses == MAX_LOSSES:
                    raise DospaError(f"{waiting[min(waiting)].what} failed: {LOSS_CAUSE}") from None
                self.progress(Event("Lost a worker; doing its tasks again"))

    def _map_until_loss(self, shared: Any, calls: deque[Any]) -> Iterator[tuple[int, Any]]:
        """Only a few tasks are submitted at a time, so that workers who join get some too."""
        running: dict[Future, int] = {}
        ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        workers: set[str] = set()
        while calls or running:
            threads = self.threads()
            if self.lost(workers):
                raise WorkersLostError
            if workers != set(threads):
                workers = set(threads)
                copy = self.scatter(list(workers), _Box(shared))
            if count := min(len(calls), max(0, 2 * len(threads) - len(running))):
                numbers, batch = zip(*(calls.popleft() for _ in range(count)), strict=True)
                where: dict[str, Any] = {
                    "workers": list(workers),
                    "retries": RETRIES,
                    "pure": False,
                }
                futures = self.client.map(_Call.run, batch, topic=self._topic, shared=copy, **where)
                for number, future in zip(numbers, futures, strict=True):
                    running[self._own(future)] = number
                    future.add_done_callback(ended.put)
            with contextlib.suppress(queue.Empty):
                future = ended.get(timeout=_POLL_SECONDS)
                yield running.pop(future), self.gather(future, workers)

    def call(
        self, what: str, function: Callable[[Shared, Item], Any], shared: Shared, item: Item
    ) -> Any:
        """One task on any worker."""
        ((_, result),) = self.map(function, shared, [item], lambda _: what)
        return result


@dataclass(frozen=True)
class _Box:
    """Hides a value from Dask, which would take a tuple, a list or a dict apart."""

    value: Any


class _Call:
    def __init__(self, function: Callable[[Any, Any], Any], item: Any, what: str) -> None:
        self.function, self.item, self.what = function, item, what

    def run(self, topic: str, shared: _Box) -> Any:
        return guarded(topic, self.what, self.function, shared.value, self.item)


@contextlib.contextmanager
def open_pool(
    target: Target, useful_threads: int, checks: Callable[[], Sequence[Check]], progress: Progress
) -> Iterator[Pool]:
    """A pool whose first workers have passed the checks. Later ones are checked as they join.

    Workers that dospa starts on this machine need no checks.
    """
    needs = () if target.is_local else checks()
    with target.connect(useful_threads) as client:
        if not target.is_local:
            require_same_software(client.run_on_scheduler(software), "the scheduler")
        with contextlib.closing(Pool(client, needs, target.is_local, progress)) as pool:
            pool.threads()
            yield pool
