"""Counting final models' mistakes on any examples, one task per block and learner."""

from dataclasses import replace
from typing import Any

import numpy as np

from dospa.cluster.pool import Pool
from dospa.learners.rows import MAX_ROWS_AT_ONCE
from dospa.runs.output.learner_files import FittedModel
from dospa.runs.scoring import EvaluationSet


def _count_block(
    shared: tuple[dict[str, FittedModel], EvaluationSet], item: tuple[int, str]
) -> np.ndarray:
    (learners, data), (block, name) = shared, item
    fitted, examples = learners[name], data.read(block)
    numbers = {name: number for number, name in enumerate(fitted.info.classes)}
    label = np.array([numbers[name] for name in data.info.classes])[examples.label]
    known = replace(examples, label=label)[np.isin(label, fitted.problem.classes)]
    # In batches, because the tallies of a whole block take 134 MB a model with 256 classes.
    score, starts = fitted.scorer(), range(0, max(len(known), 1), MAX_ROWS_AT_ONCE)
    scores = (score(known[start : start + MAX_ROWS_AT_ONCE]) for start in starts)
    counts = (fitted.problem.test_mistakes(s.errors, s.part_errors, s.labels) for s in scores)
    return np.sum([[size, *mistakes] for mistakes, size in counts], axis=0)


def count_mistakes(
    learners: dict[str, FittedModel], data: EvaluationSet, pool: Pool
) -> dict[str, np.ndarray]:
    """For each learner, the number of decisions, and then the mistakes of each of its models."""
    totals: dict[str, Any] = dict.fromkeys(learners, 0)
    items = [(block, name) for block in data.blocks for name in learners]
    what = "scoring {0[1]} on block {0[0]}".format
    for (_, name), counts in pool.map(_count_block, (learners, data), items, what, "Scoring"):
        totals[name] += counts
    return totals
