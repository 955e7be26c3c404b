"""One batch of training, for runs and estimators alike, with the tests that come before it."""

from dataclasses import replace

import numpy as np

from dospa.learners.averaging import trainer_of
from dospa.learners.base import Arrays, Learner, Setup
from dospa.learners.batch import Batch
from dospa.learners.compiled import CompiledLearner
from dospa.learners.problem import of_classes


def train(
    learner: Learner, setup: Setup, state: Arrays, seen: np.ndarray, batch: Batch
) -> np.ndarray:
    """Update the state and the statistics of the labels, and return the counts (part, 2)."""
    trainer, parts = trainer_of(learner), batch.pairs
    if (labels := parts.observe(seen, batch.labels, batch.positions)) is not batch.labels:
        batch = replace(batch, labels=labels)
    if not batch.tested or isinstance(learner, CompiledLearner):
        return trainer.train(setup, state, batch)
    # Any other learner stops for each test.
    counts = np.zeros((len(parts), 2), np.int64)
    for piece in batch.cut(sorted({batch.start, *batch.tested.due.tolist(), batch.stop})):
        if piece.tested and len(piece.tested.row):
            weights = learner.snapshot(setup, state, parts, piece.start)[learner.models[0]]
            rows = batch.rows.take(piece.tested.row)
            piece.tested.scores[:] = learner.score(setup, weights, parts, rows)
        own = replace(piece, tested=None).compact(of_classes(piece.labels, parts.classes))
        counts += trainer.train(setup, state, own)
    return counts
