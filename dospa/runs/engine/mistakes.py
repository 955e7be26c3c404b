"""Counting final models' mistakes on any examples, one task per block and learner."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dospa.cluster.pool import Pool
from dospa.kernels.labels import MEAN
from dospa.learners.rows import MAX_ROWS_AT_ONCE
from dospa.runs.output.learner_files import FittedModel
from dospa.runs.scoring import EvaluationSet, Scores


class Totals(NamedTuple):
    """Of one learner's models on some examples. Those of several blocks add up."""

    size: Any  # the number of decisions
    losses: Any  # (model,), see `Problem.losses`
    # In regression: the absolute residuals (model,), and the sum and the sum of squares of the
    # targets' differences from the mean in training.
    absolute: Any = 0
    offsets: Any = 0
    squares: Any = 0


def _add(totals: Iterable[Totals]) -> Totals:
    return Totals(*map(sum, zip(*totals, strict=True)))


def _totals(fitted: FittedModel, scores: Scores) -> Totals:
    losses, size = fitted.problem.test_mistakes(scores.errors, scores.part_errors, scores.labels)
    if fitted.info.classes:
        return Totals(size, losses.astype(np.int64))
    offsets = scores.labels - fitted.history.seen_labels[MEAN]
    absolute = np.abs(scores.predictions - scores.labels).sum(axis=1)
    return Totals(size, losses, absolute, offsets.sum(), np.square(offsets).sum())


def _count_block(
    shared: tuple[dict[str, FittedModel], EvaluationSet], item: tuple[int, str]
) -> Totals:
    (learners, data), (block, name) = shared, item
    fitted, examples = learners[name], data.read(block)
    if numbers := {name: number for number, name in enumerate(fitted.info.classes)}:
        label = np.array([numbers[name] for name in data.info.classes])[examples.label]
        examples = replace(examples, label=label)[np.isin(label, fitted.problem.classes)]
    # In batches, because the tallies of a whole block take 134 MB a model with 256 classes.
    score, starts = fitted.scorer(), range(0, max(len(examples), 1), MAX_ROWS_AT_ONCE)
    return _add(_totals(fitted, score(examples[k : k + MAX_ROWS_AT_ONCE])) for k in starts)


def count_mistakes(
    learners: dict[str, FittedModel], data: EvaluationSet, pool: Pool
) -> dict[str, Totals]:
    items = [(block, name) for block in data.blocks for name in learners]
    what = "scoring {0[1]} on block {0[0]}".format
    found = dict(pool.map(_count_block, (learners, data), items, what, "Scoring"))
    # In order, so that the sums repeat bit for bit.
    return {name: _add(found[block, name] for block in data.blocks) for name in learners}
