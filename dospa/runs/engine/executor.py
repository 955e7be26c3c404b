"""Sending the tasks of a run to workers.

State stays on the workers as a chain of futures. The chain starts from scattered data, which Dask
cannot recompute, so a lost worker breaks the chain instead of replaying the run from its start.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.task_spec import List, Task
from distributed import Future

from dospa.cluster.pool import Pool
from dospa.cluster.ring import Ring
from dospa.learners.base import Arrays
from dospa.learners.batch import Pair
from dospa.runs.engine.context import Failures, TaskContext
from dospa.runs.engine.evaluating import SegmentResult, combine, evaluate, snapshot
from dospa.runs.engine.placement import Placement
from dospa.runs.engine.reading import Sharing, help_to_read
from dospa.runs.engine.training import TrainResult, train
from dospa.runs.plan import Plan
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

    It serves one placement. When the learners or the workers change, the driver makes a new one.
    """

    def __init__(self, pool: Pool, plan: Plan, context: TaskContext, placement: Placement) -> None:
        self._pool, self._plan, self._context, self._placement = pool, plan, context, placement
        self._partitions, self._workers = placement.partitions, placement.workers
        self._latest: list[Future] = []
        self._rings: list[tuple[Future, Sharing] | tuple[()]] = [()] * len(self._workers)
        self._helpers: list[tuple[str, Future, Sharing]] = []
        self._involved = set(self._workers)

    def load(self, states: dict[str, Arrays], position: int) -> None:
        """Send the context, and to each worker its partitions' states, given in exported form."""
        self._share_blocks(position)
        context, pool = self._context, self._pool
        (self._shared,) = pool.scatter(self._workers[:1], [context])
        numbers, starts = {pair: number for number, pair in enumerate(context.pairs)}, []
        failures = Failures(context, "loading", context.pairs)
        for partition in self._partitions:
            own, cut = [numbers[pair] for pair in partition.pairs], {}
            for name in filter(states.get, partition.learners):
                state = {key: array[own] for key, array in states[name].items()}
                with failures.caught(name):
                    cut[name] = context.entries[name].learner.import_state(
                        context.setups[name], state
                    )
            starts.append(TrainResult(cut))
        failures.raise_any()
        self._latest = pool.scatter(self._workers, starts)

    def _share_blocks(self, position: int) -> None:
        """Give each machine a ring, if its partitions run side by side. Its idle threads help."""
        plan, pool, machines = self._plan, self._pool, defaultdict(list)
        if not Counter(self._workers) <= Counter(self._placement.threads):
            return
        for number, worker in enumerate(self._workers):
            machines[pool.machine_of(worker)].append(number)
        for machine, own in machines.items():
            helpers = [w for w in self._placement.helpers if pool.machine_of(w) == machine]
            if slots := plan.ring_slots(len(own) + len(helpers)):
                shape = slots, plan.block_bytes, len(own), plan.stream.number_at(position)
                ring = pool.submit(self._workers[own[0]], "sharing memory", Ring.create, *shape)
                classes = np.unique([pair for k in own for pair in self._partitions[k].pairs])
                for reader, number in enumerate(own):
                    self._rings[number] = ring, Sharing(classes, reader)
                self._helpers += [(worker, ring, Sharing(classes)) for worker in helpers]
                self._involved.update(helpers)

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

    def work_of(self, workers: list[str]) -> list[tuple[str, Pair]]:
        """The learners and pairs of these workers, or of all if none is named."""
        both = zip(self._partitions, self._workers, strict=True)
        lost = [partition for partition, worker in both if worker in workers or not workers]
        return [(name, pair) for part in lost for name in part.learners for pair in part.pairs]

    def _task(self, number: int, verb: str, function: Callable[..., Any], *args: Any) -> Task:
        part = self._partitions[number]
        what = f"{verb} {self._context.describe(part.learners, part.pairs)}"
        return self._pool.task(what, function, self._shared, part, *args)

    def submit(self, start: int, stop: int, score: bool) -> Segment:
        pool, workers = self._pool, self._workers
        training = [
            self._task(k, "training", train, state, start, stop, *self._rings[k])
            for k, state in enumerate(self._latest)
        ]
        scoring = [
            self._task(k, "scoring", evaluate, task.ref(), stop, score)
            for k, task in enumerate(training)
        ]
        helping = [
            (worker, pool.task("reading", help_to_read, self._shared, *ring, stop))
            for worker, *ring in self._helpers
        ]
        inputs = List(*(t.ref() for t in scoring)), List(*(t.ref() for _, t in helping))
        last = pool.task("combining", combine, *inputs)
        placed = [*zip(workers * 2, training + scoring, strict=True), *helping, (workers[-1], last)]
        *self._latest, result = pool.submit_all(placed, [*training, last])
        return Segment(start, stop, self._latest, result)

    def result(self, segment: Segment) -> SegmentResult:
        return self._pool.gather(segment.result, self._involved)

    def states(self, segment: Segment) -> dict[str, Arrays]:
        """Each learner's state over all pairs, in its exported form."""
        results, context = self._pool.gather(segment.states, self._workers), self._context
        states = self._join([result.states for result in results])
        failures = Failures(context, "saving", context.pairs)
        for name, state in states.items():
            with failures.caught(name):
                states[name] = context.entries[name].learner.export_state(
                    context.setups[name], state
                )
        failures.raise_any()
        return states

    def models(self, segment: Segment) -> dict[str, Arrays]:
        """Each learner's models at the end of a segment."""
        tasks = [
            self._task(k, "averaging", snapshot, state, segment.stop)
            for k, state in enumerate(segment.states)
        ]
        futures = self._pool.submit_all(list(zip(self._workers, tasks, strict=True)), tasks)
        return self._join(self._pool.gather(futures, self._workers))
