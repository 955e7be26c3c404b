"""The tasks that turn the partitions' states into one small result for the driver."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dospa.kernels.rows import Rows
from dospa.learners.base import Arrays
from dospa.learners.batch import Pairs
from dospa.runs.engine.context import Failures, TaskContext, Usage
from dospa.runs.engine.training import TrainResult
from dospa.runs.output.history import SEEN, Trace
from dospa.runs.partitions import Partition
from dospa.runs.scoring import PartialVotes, Scores, count_votes, join_pairs, pieces, score_models


@dataclass(frozen=True)
class EvalResult:
    """One partition's segment without its state. At a test point it has the votes."""

    partition: Partition
    traces: dict[str, Trace]
    votes: dict[str, PartialVotes]
    usage: Usage


class Effort(NamedTuple):
    """A learner's steps on one worker, and the time that they took."""

    steps: int
    seconds: float

    def plus(self, other: "Effort") -> "Effort":
        return Effort(self.steps + other.steps, self.seconds + other.seconds)


@dataclass(frozen=True)
class SegmentResult:
    """One segment over all partitions. Between checkpoints, the driver receives only this."""

    traces: dict[str, Trace]
    scores: dict[str, Scores]
    usage: Usage
    longest_task_seconds: float
    efforts: list[dict[str, Effort]]  # by partition and learner


def snapshot(
    context: TaskContext, partition: Partition, reached: TrainResult, position: int
) -> dict[str, Arrays]:
    """The weights of each learner's models."""
    snapshots, failures = {}, Failures(context, "training", partition.pairs)
    for name, state in reached.states.items():
        entry, pairs = context.entries[name], Pairs(partition.pairs)
        with failures.caught(name):
            models = entry.trainer.snapshot(context.setups[name], state, pairs, position)
            entry.learner.check_finite(*models.values())
            snapshots[name] = {model: models[model] for model in entry.models}
    failures.raise_any()
    return snapshots


def evaluate(
    context: TaskContext, partition: Partition, reached: TrainResult, position: int, score: bool
) -> EvalResult:
    usage, failures = Usage(), Failures(context, "training", partition.pairs)
    usage.add(reached.usage)
    with usage.timing("evaluate"):
        for name, state in reached.states.items():
            with failures.caught(name):  # before it can reach a checkpoint
                context.entries[name].learner.check_finite(*state.values())
        failures.raise_any()
        votes = _vote(context, partition, reached, position) if score else {}
    usage.note_memory()
    return EvalResult(partition, reached.traces, votes, usage)


def _vote(
    context: TaskContext, partition: Partition, reached: TrainResult, position: int
) -> dict[str, PartialVotes]:
    models = snapshot(context, partition, reached, position)
    pairs, failures = Pairs(partition.pairs), Failures(context, "scoring", partition.pairs)
    parts: dict[str, list[PartialVotes]] = {name: [] for name in models}
    for rows, labels in _evaluation_rows(context):
        for name in failures.survivors(models):
            learner, setup = context.entries[name].learner, context.setups[name]
            voters = models[name], pairs, reached.traces[name].seen_classes
            with failures.caught(name):
                parts[name].append(score_models(learner, setup, *voters, rows, labels))
    failures.raise_any()
    return {name: PartialVotes.concatenate(own) for name, own in parts.items()}


def _evaluation_rows(context: TaskContext) -> Iterator[tuple[Rows, np.ndarray]]:
    """A set of one block is packed once and kept."""
    read, blocks = context.evaluation_set.read, context.evaluation_set.blocks
    if len(blocks) > 1:
        for block in blocks:
            yield from pieces(read(block), context.packer())
        return
    if "evaluation rows" not in context.cache:
        packed = pieces(read(blocks[0]), lambda x, rows: context.packer()(x, rows))
        context.cache["evaluation rows"] = list(packed)
    yield from context.cache["evaluation rows"]


def _effort(trace: Trace) -> Effort:
    return Effort(int(trace.counts[-1:, :, SEEN].sum()), float(trace.seconds[-1:].sum()))


def combine(results: list[EvalResult], helping: list[Usage]) -> SegmentResult:
    trained = [r.usage.seconds.total() - r.usage.seconds["evaluate"] for r in results]
    efforts = [{name: _effort(trace) for name, trace in r.traces.items()} for r in results]
    segment = SegmentResult({}, {}, Usage(), max(trained), efforts)
    for usage in (*helping, *(result.usage for result in results)):
        segment.usage.add(usage)
    for name in {name for result in results for name in result.partition.learners}:
        own = [result for result in results if name in result.traces]
        segment.traces[name] = Trace(
            join_pairs([(r.partition.pairs, r.traces[name].counts) for r in own], axis=1),
            np.sum([r.traces[name].seconds for r in own], axis=0),
            join_pairs([(r.partition.pairs, r.traces[name].measures) for r in own], axis=1),
            np.any([r.traces[name].seen_classes for r in own], axis=0),
        )
        if own[0].votes:
            segment.scores[name] = count_votes([result.votes[name] for result in own])
    return segment
