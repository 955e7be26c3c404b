"""Where tasks run. This pool is the caller's own process, and `DaskPool` is a cluster."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from dospa.cluster.task import attempt
from dospa.kernels.jit import compiling
from dospa.progress import Event, Progress
from dospa.storage.folder import Folder
from dospa.storage.outages import give_up_if_interrupted

Item = TypeVar("Item")
Shared = TypeVar("Shared")

# Beyond this, the threads of one process wait for Python's lock between their kernels.
MAX_THREADS = 8
MAX_LOSSES = 6  # in a row, with no progress between them
LOSS_CAUSE = (
    f"its worker died or paused {MAX_LOSSES} times in a row; it may be out of memory, or the"
    " network may be dropping connections"
)


class WorkersLostError(Exception):
    """Workers with tasks or state went away, or stalled. Dask may not have said which."""

    def __init__(
        self, gone: Iterable[str] = (), stalled: Iterable[str] = (), paused: Iterable[str] = ()
    ) -> None:
        self._gone, self._stalled = sorted(gone), sorted(stalled)
        # The workers that their own tasks may have brought down, as by using too much memory.
        self.victims = [*self._gone, *paused]
        self.may_be_a_tasks_fault = bool(self.victims) or not self._stalled

    def __str__(self) -> str:
        if self._stalled and not self._gone:
            return f"Moving the work of {', '.join(self._stalled)}"
        if not self._gone and isinstance(self.__cause__, OSError):
            return "Lost a worker, or a connection to the cluster"
        return ", ".join(["Lost a worker", *self._gone[:3]])


@dataclass(frozen=True, eq=False)
class Call:
    """`function(*args)` on one worker. `what` completes "… failed" in a message.

    An argument may be an earlier `Call` of the same submission, or a future.
    """

    worker: str
    what: str
    function: Callable[..., Any]
    args: tuple[Any, ...]


class Pool:
    """Runs a call as it is submitted, so its futures are the results themselves."""

    is_cluster = False
    lookahead = 1  # how many submissions are worth making before the first is gathered

    def __init__(self, threads: int, progress: Progress) -> None:
        self.progress, self._threads = progress, ["this process"] * threads
        self._compiled_before = compiling.seconds
        self._is_announced, self._executor = False, ThreadPoolExecutor(threads or 1)

    @property
    def compile_seconds(self) -> float:
        """The longest that any thread has spent on compiling and loading kernels."""
        return compiling.seconds - self._compiled_before

    def close(self) -> None:
        give_up_if_interrupted()
        self._executor.shutdown(cancel_futures=True)

    def announce_losses(self, workers: set[str]) -> None:
        """Tell the user of those that are gone, and take them out of the set."""

    def _announce_compiling(self) -> None:
        if not self._is_announced:
            self._is_announced = True
            self.progress(Event("Compiling kernels for this processor; later runs reuse them"))

    def count_threads(self) -> int:
        """How many usable threads there are now."""
        return len(self._threads)

    def threads(self) -> list[str]:
        """The worker of every usable thread."""
        return self._threads

    def choose_threads(
        self, usable: Callable[[int], int], speeds: Mapping[str, float]
    ) -> tuple[list[str], list[str]]:
        """The run's threads, and the free ones. `usable(n)` is how many of n it can use."""
        count = usable(len(self._threads))
        return self._threads[:count], self._threads[count:]

    def hold(self, threads: Sequence[str]) -> None:
        """Tell other runs that this one has these threads."""

    def cores_of(self, worker: str) -> str:
        """Equal for workers that run on the same cores."""
        return worker

    def memory_limit(self, worker: str) -> float:
        return math.inf

    def can_write(self, folder: Folder, workers: Iterable[str]) -> bool:
        """Whether these workers share the folder with the driver."""
        return True

    def submit(self, calls: Sequence[Call], wanted: Sequence[Call]) -> list[Any]:
        """Start the calls, and give the futures of the wanted ones."""
        results: dict[Call, Any] = {}
        for call in calls:
            args = (results[arg] if isinstance(arg, Call) else arg for arg in call.args)
            results[call] = attempt(self._announce_compiling, call.what, call.function, *args)
        return [results[call] for call in wanted]

    def scatter(self, workers: list[str], values: list[Any]) -> list[Any]:
        """Send each value to its worker, and give their futures."""
        return values

    def gather(self, futures: Any, workers: Iterable[str]) -> Any:
        """The results, unless one of the workers that they rest on is lost first."""
        return futures

    def map(
        self,
        function: Callable[[Shared, Item], Any],
        shared: Shared,
        items: Sequence[Item],
        what: Callable[[Item], str],
        stage: str = "",
        are_large: bool = False,
    ) -> Iterator[tuple[Item, Any]]:
        """Yield each item with `function(shared, item)`. A `stage` shows their progress."""
        calls = [Call("", what(item), function, (item,)) for item in items]
        for done, (call, result) in enumerate(self._map(calls, shared, are_large), 1):
            if stage:
                self.progress(Event(stage, done, len(calls)))
            yield call.args[0], result

    def _map(self, calls: list[Call], shared: Any, are_large: bool) -> Iterator[tuple[Call, Any]]:
        def run(call: Call) -> tuple[Call, Any]:
            return call, attempt(
                self._announce_compiling, call.what, call.function, shared, *call.args
            )

        return map(run, calls) if len(self._threads) == 1 else self._executor.map(run, calls)

    def call(
        self, what: str, function: Callable[[Shared, Item], Any], shared: Shared, item: Item
    ) -> Any:
        """One task on any worker."""
        ((_, result),) = self.map(function, shared, [item], lambda _: what)
        return result
