"""Sending the tasks of a run to workers.

State stays on the workers as a chain of futures. The chain starts from scattered data, which Dask
cannot recompute, so a lost worker breaks the chain instead of replaying the run from its start.
"""

from collections.abc import Callable
from dataclasses import dataclass

from distributed import Future

from dospa.cluster.pool import Pool
from dospa.learners.base import Arrays
from dospa.learners.batch import Pair
from dospa.runs.engine.context import TaskContext
from dospa.runs.engine.evaluating import SegmentResult, combine, evaluate, snapshot
from dospa.runs.engine.training import TrainResult, train
from dospa.runs.partitions import Partition
from dospa.runs.scoring import join_pairs


@dataclass(frozen=True)
class Segment:
    """A stretch of the stream whose tasks have been submitted."""

    start: int
    stop: int
    states: list[Future]  # a `TrainResult` for each partition
    result: Future


class Executor:
    """Pins each partition to a worker, and submits its tasks there, segment after segment.

    It serves one set of learners and workers. When either changes, the driver makes a new one.
    """

    def __init__(
        self, pool: Pool, context: TaskContext, partitions: list[Partition], threads: list[str]
    ) -> None:
        self._pool, self._context, self._partitions = pool, context, partitions
        self._workers = [threads[k % len(threads)] for k in range(len(partitions))]
        self._latest: list[Future] = []

    def load(self, states: dict[str, Arrays]) -> None:
        """Send each worker the context and its partitions' states, given in their exported form."""
        context, scatter = self._context, self._pool.scatter
        self._shared = scatter(list(dict.fromkeys(self._workers)), context)
        numbers = {pair: number for number, pair in enumerate(context.pairs)}
        for partition, worker in zip(self._partitions, self._workers, strict=True):
            own, cut = [numbers[pair] for pair in partition.pairs], {}
            for name in filter(states.get, partition.learners):
                state = {key: array[own] for key, array in states[name].items()}
                cut[name] = context.entries[name].learner.import_state(context.setups[name], state)
            self._latest.append(scatter([worker], TrainResult(cut)))

    def _join(self, parts: list[dict[str, Arrays]]) -> dict[str, Arrays]:
        joined = {}
        for name in dict.fromkeys(name for part in parts for name in part):
            both = zip(self._partitions, parts, strict=True)
            own = [(partition.pairs, part[name]) for partition, part in both if name in part]
            joined[name] = {
                key: join_pairs([(pairs, arrays[key]) for pairs, arrays in own])
                for key in own[0][1]
            }
        return joined

    def lost_work(self) -> list[tuple[str, Pair]]:
        """The learners and pairs whose workers are gone, or all if the scheduler misses none."""
        gone = self._pool.lost(self._workers) or self._workers
        lost = [
            p for p, worker in zip(self._partitions, self._workers, strict=True) if worker in gone
        ]
        return [(name, pair) for part in lost for name in part.learners for pair in part.pairs]

    def _each(
        self, verb: str, task: Callable[..., object], states: list[Future], *args: object, at: int
    ) -> list[Future]:
        """Earlier positions go first, so that few states are held at once."""
        futures = []
        for part, worker, state in zip(self._partitions, self._workers, states, strict=True):
            what = f"{verb} {self._context.describe(part.learners, part.pairs)}"
            call = self._shared, part, state, *args
            futures.append(self._pool.submit(worker, what, task, *call, priority=-at))
        return futures

    def submit(self, start: int, stop: int, score: bool) -> Segment:
        states = self._latest = self._each("training", train, self._latest, start, stop, at=stop)
        evaluated = self._each("scoring", evaluate, states, stop, score, at=stop)
        result = self._pool.submit(self._workers[-1], "combining", combine, *evaluated)
        return Segment(start, stop, states, result)

    def result(self, segment: Segment) -> SegmentResult:
        return self._pool.gather(segment.result, self._workers)

    def states(self, segment: Segment) -> dict[str, Arrays]:
        """Each learner's state over all pairs, in its exported form."""
        results, context = self._pool.gather(segment.states, self._workers), self._context
        return {
            name: context.entries[name].learner.export_state(context.setups[name], state)
            for name, state in self._join([result.states for result in results]).items()
        }

    def models(self, position: int) -> dict[str, Arrays]:
        """The models after the last segment, which stopped at `position`."""
        futures = self._each("averaging", snapshot, self._latest, position, at=position)
        return self._join(self._pool.gather(futures, self._workers))
