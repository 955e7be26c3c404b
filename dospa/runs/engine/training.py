"""The tasks that learn: one prepares on the first block, and one trains through a segment."""

import contextlib
from dataclasses import dataclass, field, replace

import numpy as np

from dospa.cluster.ring import Ring
from dospa.data.source import BLOCK
from dospa.features.base import USED
from dospa.grid import COUNT_GRID
from dospa.kernels.jit import clock, cpu_name
from dospa.kernels.rows import aligned_copy
from dospa.learners.base import Arrays
from dospa.learners.batch import Batch, Pairs
from dospa.learners.rows import AT_POSITION, numbered
from dospa.runs.engine.context import Failures, TaskContext, Usage
from dospa.runs.engine.reading import Reader, RingReader, Sharing
from dospa.runs.output.history import MISTAKES, SEEN, Trace, counting_points
from dospa.runs.partitions import Partition


@dataclass(frozen=True)
class TrainResult:
    """A partition's state after a segment, and what each learner did on the way."""

    states: dict[str, Arrays]
    traces: dict[str, Trace] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)


def prepare(context: TaskContext, learners: tuple[str, ...]) -> tuple[Arrays, dict[str, Arrays]]:
    """Fit the features, unless they are fitted, and prepare these learners on the first block."""
    stream, pairs = context.stream, Pairs(context.pairs)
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
    sample = sample[np.isin(sample.label, pairs.classes)]
    with numbered(sample.position, AT_POSITION):
        rows = replace(context, fitted=fitted).packer()(sample.x, sample.row)
    batch = Batch(rows, sample.label, sample.position, pairs, 0, stop)
    prepared, failures = {}, Failures(context, "preparing", context.pairs)
    for name in learners:
        with failures.caught(name):
            prepared[name] = context.entries[name].learner.prepare(context.setups[name], batch)
    failures.raise_any()
    return fitted, prepared


def train(
    context: TaskContext,
    partition: Partition,
    before: TrainResult,
    start: int,
    stop: int,
    ring: Ring | None = None,
    sharing: Sharing | None = None,
) -> TrainResult:
    """Take a partition from `start` to `stop`. `before` is left as it is, for a retry."""
    pairs = Pairs(partition.pairs)
    points = counting_points(start, stop, context.stream.source_length)
    after = TrainResult({}, usage=Usage(cpus={cpu_name()}))
    failures = Failures(context, "training", partition.pairs)
    for name in partition.learners:
        entry, shape = context.entries[name], (len(points), len(pairs))
        with failures.caught(name), after.usage.timing("copy"):
            state = before.states.get(name) or entry.trainer.start(context.setups[name], pairs)
            after.states[name] = {key: aligned_copy(array) for key, array in state.items()}
        counts, measures = np.zeros((*shape, 3), np.int64), np.zeros((*shape, len(entry.measures)))
        classes = before.traces[name].seen_classes if before.traces else context.seen_classes[name]
        after.traces[name] = Trace(counts, np.zeros(len(points)), measures, classes.copy())

    by_order: dict[tuple[int, int] | None, list[str]] = {}
    for name in partition.learners:
        by_order.setdefault(context.entries[name].shuffle, []).append(name)
    with contextlib.ExitStack() as stack:
        if ring and sharing:
            reader = stack.enter_context(RingReader(context, after.usage, ring, sharing))
            blocks = reader.blocks(start, stop)
        else:
            is_shuffled = by_order.keys() != {None}
            blocks = Reader(context, after.usage).alone(start, stop, pairs.classes, is_shuffled)
        for low, high, block in blocks:
            for order, names in by_order.items():
                for batch in after.usage.timed("read", block.batches(low, high, pairs, order)):
                    _train_batch(context, names, batch, points, after, failures)
    after.usage.note_memory()

    for name in failures.survivors(partition.learners):
        trace = after.traces[name]
        with failures.caught(name):
            _take_measures(context, name, after, -1)
        after.usage.seconds["train"] += trace.seconds.sum()
        np.cumsum(trace.counts, axis=0, out=trace.counts)
        np.cumsum(trace.seconds, out=trace.seconds)
    failures.raise_any()
    return after


def _train_batch(
    context: TaskContext,
    names: list[str],
    batch: Batch,
    points: np.ndarray,
    after: TrainResult,
    failures: Failures,
) -> None:
    for part in batch.split(COUNT_GRID):
        point, seen = int(points.searchsorted(part.stop)), part.seen
        for name in failures.survivors(names):
            trace, trainer, started = after.traces[name], context.entries[name].trainer, clock()
            with failures.caught(name):
                counts = trainer.train(context.setups[name], after.states[name], part)
                trace.seconds[point] += clock() - started
                trace.counts[point, :, SEEN] += seen
                trace.counts[point, :, MISTAKES:] += counts
                trace.seen_classes[part.labels] = True
                if part.stop == points[point]:
                    _take_measures(context, name, after, point)


def _take_measures(context: TaskContext, name: str, after: TrainResult, point: int) -> None:
    entry = context.entries[name]
    if entry.measures:
        taken = entry.learner.take_measures(context.setups[name], after.states[name])
        after.traces[name].measures[point] = np.column_stack([taken[m] for m in entry.measures])
