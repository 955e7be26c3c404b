"""The tasks that learn: one prepares on the first block, and one trains and scores a segment."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import psutil

from dospa.cluster.task import in_threads
from dospa.data.source import BLOCK
from dospa.features.base import USED
from dospa.kernels.jit import clock, cpu_name
from dospa.kernels.rows import aligned_copy
from dospa.learners.base import Arrays
from dospa.learners.batch import Batch
from dospa.learners.rows import AT_POSITION, numbered
from dospa.runs.engine.blocks import BlockCache
from dospa.runs.engine.context import Failures, TaskContext, Usage
from dospa.runs.engine.outcome import Learned, Outcome, TallySum, Timing, add_outcomes
from dospa.runs.engine.placement import Assignment
from dospa.runs.output.history import MISTAKES, SEEN, Trace
from dospa.runs.partitions import Partition
from dospa.runs.scoring import Tally, tally_models


@dataclass(frozen=True)
class Segment:
    """The stretch of the stream that one task trains on."""

    start: int
    stop: int
    points: list[int]  # where mistakes are counted; the last is `stop`
    tests: list[int]  # where the models are scored


@dataclass(frozen=True)
class Trained:
    """What stays on a worker after a task: the states, and its `Outcome`."""

    states: list[dict[str, Arrays]]  # by partition and learner
    outcome: Outcome = field(default_factory=Outcome)


def prepare(context: TaskContext, learners: tuple[str, ...]) -> tuple[Arrays, dict[str, Arrays]]:
    """Fit the features, unless they are fitted, and prepare these learners on the first block."""
    stream, problem = context.stream, context.problem
    info, stop = stream.source.info, min(stream.length, BLOCK, stream.block_at(0)[2])
    fitted = context.fitted or ({USED: stream.source.used_features()} if info.sparsity else {})
    is_fitted = context.fitted or not context.features.needs_sample
    if is_fitted and not learners:
        return fitted, {}
    ((_, _, sample),) = stream.read(0, stop, np.arange(len(info.classes)))
    with numbered(sample.position, AT_POSITION):
        fitted = context.fitted or fitted | context.features.fit(info, sample.x, sample.row)
    if not learners:
        return fitted, {}
    sample = sample[np.isin(sample.label, problem.classes)]
    with numbered(sample.position, AT_POSITION):
        rows = replace(context, fitted=fitted).packer()(sample.x, sample.row)
    batch = Batch(rows, sample.label, sample.position, problem, 0, stop)
    prepared, failures = {}, Failures(context)
    for name in learners:
        with failures.blamed("preparing", name, problem):
            prepared[name] = context.entries[name].learner.prepare(context.setups[name], batch)
    failures.raise_any()
    return fitted, prepared


def train(context: TaskContext, work: Assignment, before: Trained, segment: Segment) -> Trained:
    """Take each partition through the segment on its own thread. `before` stays, for a retry."""
    failures = Failures(context)
    # Tallies are large, so each is added as soon as it is made.
    sums = {
        name: {position: TallySum(context.problem, parts) for position in segment.tests}
        for name, parts in work.parts_by_learner.items()
    }
    trainers = [_Trainer(context, share, segment, failures, sums) for share in work.partitions]
    classes = np.unique(np.concatenate([trainer.parts.classes for trainer in trainers]))

    def run(thread: int) -> None:
        if thread < len(trainers):
            trainers[thread].run(before.states[thread], seen_classes, cache)
        else:  # a thread without a partition is always ahead, and so makes the blocks
            for _ in cache.blocks(helping[thread - len(trainers)].usage):
                pass

    traces = {name: learned.trace for name, learned in before.outcome.learned.items()}
    seen_classes = context.seen_classes | {name: t.seen_classes for name, t in traces.items()}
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
        sums: dict[str, dict[int, TallySum]],
    ) -> None:
        self._context, self._segment, self._failures = context, segment, failures
        self._partition, self._sums, self._usage = partition, sums, Usage()
        self._cuts = sorted({*segment.points, *segment.tests})
        self._traces: dict[str, Trace] = {}
        self.parts, self.state = context.problem.take(partition.parts), dict[str, Arrays]()

    def run(self, before: dict[str, Arrays], seen_classes: Arrays, cache: BlockCache) -> None:
        context, names, usage = self._context, self._partition.learners, self._usage
        by_order: dict[tuple[int, int] | None, list[str]] = {}
        for name in names:
            by_order.setdefault(context.entries[name].shuffle, []).append(name)
            with usage.timing("copy"):
                self._copy(name, before[name], seen_classes[name].copy())
        # Examples per class between consecutive counting points.
        shape = len(self._segment.points), len(seen_classes[names[0]])
        class_sizes = {order: np.zeros(shape, np.int64) for order in by_order}
        for low, high, block in cache.blocks(usage):
            with usage.timing("read"):
                for order, group in by_order.items():
                    for batch in block.batches(low, high, self.parts, order):
                        self._train(group, batch, class_sizes[order])
        for order, group in by_order.items():
            for name in self._failures.survivors(group):
                self._traces[name].counts[..., SEEN] = self.parts.sizes_from(class_sizes[order])
                self._traces[name].seen_classes[class_sizes[order].any(axis=0)] = True
                with usage.timing("copy"), self._failures.blamed("training", name, self.parts):
                    # An overflow must never reach a checkpoint.
                    context.entries[name].learner.check_finite(*self.state[name].values())
            self._reach(group, self._segment.stop, class_sizes[order])

    def _copy(self, name: str, state: Arrays, classes: np.ndarray) -> None:
        self.state[name] = {key: aligned_copy(a) for key, a in state.items()}
        shape = len(self._segment.points), len(self.parts)
        measures = np.zeros((*shape, len(self._context.entries[name].measures)))
        self._traces[name] = Trace(
            np.zeros((*shape, 3), np.int64), np.zeros(shape[0]), measures, classes
        )

    def _train(self, names: Sequence[str], batch: Batch, class_sizes: np.ndarray) -> None:
        context, segment, cuts = self._context, self._segment, self._cuts
        inside = cuts[bisect_right(cuts, batch.start) : bisect_left(cuts, batch.stop)]
        for stretch in batch.cut([batch.start, *inside, batch.stop]):
            point = bisect_left(segment.points, stretch.stop)
            class_sizes[point] += np.bincount(stretch.labels, minlength=class_sizes.shape[1])
            for name in self._failures.survivors(names):
                trace, trainer = self._traces[name], context.entries[name].trainer
                with self._failures.blamed("training", name, self.parts):
                    started = clock()
                    counts = trainer.train(context.setups[name], self.state[name], stretch)
                    trace.seconds[point] += (seconds := clock() - started)
                    self._usage.seconds["train"] += seconds  # type: ignore[assignment]
                    trace.counts[point, :, MISTAKES:] += counts
            if stretch.stop < segment.stop:
                self._reach(names, stretch.stop, class_sizes)

    def _reach(self, names: Sequence[str], position: int, class_sizes: np.ndarray) -> None:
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
                    self._score(
                        name, position, self._traces[name].seen_classes | class_sizes.any(axis=0)
                    )

    def _score(self, name: str, position: int, seen_classes: np.ndarray) -> None:
        context, parts, failures = self._context, self.parts, self._failures
        learner, setup, tallies = context.entries[name].learner, context.setups[name], []
        with failures.blamed("training", name, parts):
            models = context.snapshot(name, self.state[name], parts, position)
        for rows, labels in context.evaluation_rows() if failures.survivors([name]) else ():
            with failures.blamed("scoring", name, parts):
                tallies.append(
                    tally_models(learner, setup, models, parts, seen_classes, rows, labels)
                )
        if failures.survivors([name]):
            self._sums[name][position].add(self._partition.parts, Tally.concatenate(tallies))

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
