"""The task that trains and scores a segment."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import psutil

from dospa.cluster.task import in_threads
from dospa.kernels.jit import clock, cpu_name
from dospa.kernels.rows import aligned_copy
from dospa.learners import training
from dospa.learners.base import Arrays
from dospa.learners.batch import Batch
from dospa.learners.problem import Problem
from dospa.runs.engine.blocks import BlockCache
from dospa.runs.engine.context import Failures, TaskContext, Usage
from dospa.runs.engine.outcome import Learned, Outcome, TallySum, Timing, add_outcomes
from dospa.runs.engine.own_pairs import Snapshots, saves_time, tally_own_pairs_first
from dospa.runs.engine.placement import Assignment
from dospa.runs.output.history import MISTAKES, SEEN, Trace
from dospa.runs.output.pieces import Piece
from dospa.runs.partitions import Partition
from dospa.runs.prequential import Predicted, PrequentialTally
from dospa.runs.scoring import Tally, tally_models

# By learner, and by the test point or the block whose examples they are of.
_Sums = dict[str, dict[int | range, TallySum]]


@dataclass(frozen=True)
class Segment:
    """The stretch of the stream that one task trains on."""

    start: int
    stop: int
    points: list[int]  # where mistakes are counted; the last is `stop`
    tests: list[int]  # where the models are scored
    loss_points: list[int]  # where prequential losses are summed up


@dataclass(frozen=True)
class Trained:
    """What stays on a worker after a task: the states, and its `Outcome`."""

    states: list[dict[str, Arrays]]  # by partition and learner
    outcome: Outcome = field(default_factory=Outcome)


def train(context: TaskContext, work: Assignment, before: Trained, segment: Segment) -> Trained:
    """Take each partition through the segment on its own thread. `before` stays, for a retry."""
    failures = Failures(context)
    first_pass = context.stream.ranges(segment.start, min(segment.stop, context.stream.first_pass))
    blocks = [range(*bounds) for bounds in first_pass] if context.tested else []
    # Tallies are large, so each is added as soon as it is made.
    sums: _Sums = {
        name: {
            key: TallySum(context.problem, parts)
            for key in (*segment.tests, *(blocks if name in context.tested else ()))
        }
        for name, parts in work.parts_by_learner.items()
    }
    snapshots = {
        name: {position: Snapshots(len(parts)) for position in segment.tests}
        for name, parts in work.parts_by_learner.items()
        if len(parts) == len(context.problem)
        and saves_time(context.problem, context.setups[name], context.stream.n_scored)
    }
    shared = segment, failures, sums, snapshots
    trainers = [_Trainer(context, share, *shared) for share in work.partitions]
    classes = np.unique(np.concatenate([trainer.parts.classes for trainer in trainers]))
    classes = context.problem.classes if blocks else classes

    def run(thread: int) -> None:
        if thread < len(trainers):
            trainers[thread].run(before.states[thread], seen_labels, cache)
        else:  # a thread without a partition is always ahead, and so makes the blocks
            for _ in cache.blocks(helping[thread - len(trainers)].usage):
                pass

    traces = {name: learned.trace for name, learned in before.outcome.learned.items()}
    seen_labels = context.seen_labels | {name: t.seen_labels for name, t in traces.items()}
    helping = [Outcome() for _ in range(work.threads - len(trainers))]
    with BlockCache(
        context, segment.start, segment.stop, classes, work.threads, work.blocks
    ) as cache:
        in_threads(run, range(work.threads))
    failures.raise_any()
    outcomes = [trainer.outcome(work.worker) for trainer in trainers]
    outcome = add_outcomes(context.problem, outcomes + helping)
    for name, learned in outcome.learned.items():
        learned.tests.extend(total.result for total in sums[name].values())
    outcome.usage.add(Usage(worker_bytes=psutil.Process().memory_info().rss, cpus={cpu_name()}))
    return Trained([trainer.state for trainer in trainers], outcome)


def sum_up(context: TaskContext, trained: Trained, *others: Outcome) -> Outcome:
    """A task's outcome without its state, and with those of others that have the same learners."""
    return add_outcomes(context.problem, [trained.outcome, *others])


class _Trainer:
    """Trains one partition on a segment."""

    def __init__(
        self,
        context: TaskContext,
        partition: Partition,
        segment: Segment,
        failures: Failures,
        sums: _Sums,
        snapshots: dict[str, dict[int, Snapshots]],
    ) -> None:
        self._snapshots = snapshots
        self._context, self._segment, self._failures = context, segment, failures
        self._partition, self._sums, self._usage = partition, sums, Usage()
        self._cuts = sorted({*segment.points, *segment.tests})
        self._traces: dict[str, Trace] = {}
        self._predicted = defaultdict[str, list[Predicted]](list)  # in the current block
        self.parts, self.state = context.problem.take(partition.parts), dict[str, Arrays]()

    def run(self, before: dict[str, Arrays], seen_labels: Arrays, cache: BlockCache) -> None:
        context, names, usage = self._context, self._partition.learners, self._usage
        for name in names:
            with usage.timing("copy"):
                self._copy(name, before[name], seen_labels[name].copy())
        for low, high, block in cache.blocks(usage):
            groups = defaultdict[Any, list[str]](list)  # of learners that take the same batches
            for name in names:
                groups[context.entries[name].shuffle, range(low, high) in self._sums[name]] += [
                    name
                ]
            with usage.timing("read"):
                for (order, tests), group in groups.items():
                    for batch in block.batches(low, high, self.parts, order, tests):
                        self._train(group, batch)
                self._add_predictions(low, high)
        for name in self._failures.survivors(names):
            with usage.timing("copy"), self._failures.blamed("training", name, self.parts):
                # An overflow must never reach a checkpoint.
                context.entries[name].learner.check_finite(*self.state[name].values())
        self._reach(names, self._segment.stop)

    def _copy(self, name: str, state: Arrays, seen: np.ndarray) -> None:
        self.state[name] = {
            key: deepcopy(a) if a.dtype == object else aligned_copy(a) for key, a in state.items()
        }
        shape = len(self._segment.points), len(self.parts)
        measures = np.zeros((*shape, len(self._context.entries[name].measures)))
        self._traces[name] = Trace(
            np.zeros((*shape, 3), np.int64), np.zeros(shape[0]), measures, seen
        )

    def _train(self, names: Sequence[str], batch: Batch) -> None:
        segment, cuts = self._segment, self._cuts
        inside = cuts[bisect_right(cuts, batch.start) : bisect_left(cuts, batch.stop)]
        for stretch in batch.cut([batch.start, *inside, batch.stop]):
            for name in self._failures.survivors(names):
                with self._failures.blamed("training", name, self.parts):
                    self._learn(name, stretch, bisect_left(segment.points, stretch.stop))
            if stretch.stop < segment.stop:
                self._reach(names, stretch.stop)

    def _learn(self, name: str, batch: Batch, point: int) -> None:
        context, trace, entry = self._context, self._traces[name], self._context.entries[name]
        seen, before, started = trace.seen_labels, trace.seen_labels.copy(), clock()
        counts = training.train(entry.learner, context.setups[name], self.state[name], seen, batch)
        trace.seconds[point] += (seconds := clock() - started)
        self._usage.seconds["train"] += seconds  # type: ignore[assignment]
        trace.counts[point, :, SEEN] += batch.seen
        trace.counts[point, :, MISTAKES:] += counts
        if batch.tested:
            entry.learner.check_finite(batch.tested.scores.T.reshape(len(self.parts), -1))
            first = entry.seen_before.get(context.stream.source.info.identity, 0)
            self._predicted[name].append(Predicted.of(batch, before, first - context.stream.delay))

    def _add_predictions(self, low: int, high: int) -> None:
        points = self._segment.loss_points
        points = [*points[bisect_right(points, low) : bisect_left(points, high)], high]
        n_classes = len(self._context.stream.source.info.classes)
        for name in self._failures.survivors(list(self._predicted)):
            tally = PrequentialTally.of(self.parts, self._predicted.pop(name), points, n_classes)
            self._sums[name][range(low, high)].add(self._partition.parts, tally)

    def _reach(self, names: Sequence[str], position: int) -> None:
        """Take the measures and score the models, if either is due at this position."""
        context, points = self._context, self._segment.points
        point = bisect_left(points, position)
        for name in self._failures.survivors(names):
            entry, state = context.entries[name], self.state[name]
            if entry.measures and points[point] == position:
                with self._failures.blamed("training", name, self.parts):
                    taken = entry.learner.take_measures(context.setups[name], state)
                    columns = [taken[measure] for measure in entry.measures]
                    self._traces[name].measures[point] = np.column_stack(columns)
            if position in self._segment.tests:
                with self._usage.timing("evaluate"):
                    self._score(name, position)

    def _score(self, name: str, position: int) -> None:
        context, seen = self._context, self._traces[name].seen_labels
        with self._failures.blamed("training", name, self.parts):
            models = context.snapshot(name, self.state[name], self.parts, position)
        if not self._failures.survivors([name]):
            return
        own = Piece(self._partition.parts, models)
        if name not in self._snapshots:
            self._add_tally(name, position, tally_models, own, self.parts, seen)
        elif gathered := self._snapshots[name][position].add(own, seen):
            # If other threads have left their pairs to this one, it should not work alone.
            tally = partial(tally_own_pairs_first, in_threads=len(own.parts) < len(context.problem))
            self._add_tally(name, position, tally, gathered[0], context.problem, gathered[1])

    def _add_tally(
        self,
        name: str,
        position: int,
        tally: Callable[..., Tally],
        models: Piece,
        parts: Problem,
        seen: np.ndarray,
    ) -> None:
        context, failures, tallies = self._context, self._failures, []
        given = context.entries[name].learner, context.setups[name], models.arrays, parts, seen
        for rows, labels in context.evaluation_rows():
            with failures.blamed("scoring", name, parts):
                tallies.append(tally(*given, rows, labels))
        if failures.survivors([name]):
            self._sums[name][position].add(models.parts, Tally.concatenate(tallies))

    def outcome(self, worker: str) -> Outcome:
        steps, seconds = 0, self._usage.seconds
        for trace in self._traces.values():
            np.cumsum(trace.counts, axis=0, out=trace.counts)
            np.cumsum(trace.seconds, out=trace.seconds)
            steps += int(trace.counts[-1, :, SEEN].sum())
        in_stream = seconds["train"] + seconds["read"] + seconds["wait"]
        times = seconds["train"], in_stream, seconds["evaluate"], seconds["copy"]
        learned = {name: Learned(self._partition.parts, t) for name, t in self._traces.items()}
        return Outcome(
            learned, self._usage, [Timing(worker, self._partition.learners, steps, *times)]
        )
