"""The tasks that learn: one prepares on the first block, and one trains through a segment."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TypeVar

import numpy as np

from dospa.data.source import BLOCK, Examples
from dospa.features.base import Packer
from dospa.kernels.jit import cpu_name
from dospa.kernels.rows import aligned_copy
from dospa.learners.base import Arrays
from dospa.learners.batch import Batch, Pairs
from dospa.learners.rows import rows_at_once
from dospa.runs.engine.context import Failures, TaskContext, Usage
from dospa.runs.output.history import MISTAKES, SEEN, Trace, counting_points
from dospa.runs.partitions import Partition
from dospa.runs.plan import COUNT_GRID

Item = TypeVar("Item")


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
    ((_, _, sample),) = stream.read(0, stop, np.arange(len(info.classes)))
    fitted = context.fitted or context.features.fit(info, sample.x, sample.row)
    if not learners:
        return fitted, {}
    sample = sample[np.isin(sample.label, pairs.classes)]
    rows = replace(context, fitted=fitted).packer()(sample.x, sample.row)
    batch = Batch(rows, sample.label, sample.position, pairs, 0, stop)
    prepared, failures = {}, Failures(context, "preparing", context.pairs)
    for name in learners:
        with failures.caught(name):
            prepared[name] = context.entries[name].learner.prepare(context.setups[name], batch)
    failures.raise_any()
    return fitted, prepared


def train(
    context: TaskContext, partition: Partition, before: TrainResult, start: int, stop: int
) -> TrainResult:
    """Take a partition from `start` to `stop`. `before` is left as it is, for a retry."""
    pairs, points, pack = Pairs(partition.pairs), counting_points(start, stop), context.packer()
    after = TrainResult({}, usage=Usage(cpus={cpu_name()}))
    failures = Failures(context, "training", partition.pairs)
    for name in partition.learners:
        entry, shape = context.entries[name], (len(points), len(pairs))
        with failures.caught(name), after.usage.timing("copy"):
            state = before.states.get(name) or entry.trainer.start(context.setups[name], pairs)
            after.states[name] = {key: aligned_copy(array) for key, array in state.items()}
        counts, measures = np.zeros((*shape, 3), np.int64), np.zeros((*shape, len(entry.measures)))
        after.traces[name] = Trace(counts, np.zeros(len(points)), measures)

    for order in dict.fromkeys(context.entries[name].order for name in partition.learners):
        readers = [name for name in partition.learners if context.entries[name].order == order]
        blocks = context.stream.read_ahead(start, stop, pairs.classes, order)
        for low, high, examples in _timed(blocks, after.usage, "read"):
            for batch in _timed(
                _batches(examples, low, high, pack, pairs), after.usage, "features"
            ):
                for part in batch.split(COUNT_GRID):
                    point = int(points.searchsorted(part.stop))
                    for name in failures.sound(readers):
                        with failures.caught(name):
                            _train_part(context, name, part, after, point)
                            if part.stop in COUNT_GRID:
                                _take_measures(context, name, after, point)

    for name in failures.sound(partition.learners):
        trace = after.traces[name]
        with failures.caught(name):
            _take_measures(context, name, after, -1)
        after.usage.seconds["train"] += trace.seconds.sum()
        np.cumsum(trace.counts, axis=0, out=trace.counts)
        np.cumsum(trace.seconds, out=trace.seconds)
    failures.raise_any()
    return after


def _train_part(
    context: TaskContext, name: str, part: Batch, after: TrainResult, point: int
) -> None:
    trace, trainer = after.traces[name], context.entries[name].trainer
    trace.counts[point, :, SEEN] += part.seen
    started = time.perf_counter()
    trace.counts[point, :, MISTAKES:] += trainer.train(
        context.setups[name], after.states[name], part
    )
    trace.seconds[point] += time.perf_counter() - started


def _take_measures(context: TaskContext, name: str, after: TrainResult, point: int) -> None:
    entry = context.entries[name]
    if entry.measures:
        taken = entry.learner.take_measures(context.setups[name], after.states[name])
        after.traces[name].measures[point] = np.column_stack([taken[m] for m in entry.measures])


def _batches(
    examples: Examples, start: int, stop: int, pack: Packer, pairs: Pairs
) -> Iterator[Batch]:
    """Batches that cover `start` to `stop` without a gap. Each overwrites the one before."""
    size = rows_at_once(examples.x.shape[1])
    cuts = [start, *examples.position[size::size].tolist(), stop]
    for number, (low, high) in enumerate(pairwise(cuts)):
        own = examples[number * size : (number + 1) * size]
        yield Batch(pack(own.x, own.row), own.label, own.position, pairs, low, high)


def _timed(items: Iterator[Item], usage: Usage, stage: str) -> Iterator[Item]:
    while True:
        with usage.timing(stage):
            item = next(items, None)
        if item is None:
            return
        yield item
