"""The perceptron, averaged as by Freund and Schapire (1999): after a mistake, `w += y·z`."""

from dospa.kernels.jit import kernel
from dospa.kernels.rows import Rows, add_row, dot
from dospa.kernels.steps import (
    KernelState,
    Steps,
    begin_step,
    note_loss,
    note_update,
    only_scores,
    step_at,
)
from dospa.learners.base import Arrays, Setup
from dospa.learners.batch import Batch
from dospa.learners.compiled import LinearLearner


@kernel
def train_perceptron(arrays: KernelState, rows: Rows, steps: Steps) -> None:
    for part in range(len(arrays.weights)):
        w, first, stop = arrays.weights[part], steps.offsets[part], steps.offsets[part + 1]
        for step in range(first, stop):
            row, y, upcoming = step_at(steps, step, stop)
            score = dot(w, rows, row, upcoming)
            if only_scores(arrays.scores, step, score, y):
                continue
            age, _, share = begin_step(arrays, part, row)
            margin = y * score
            if margin >= 1:
                continue
            note_loss(arrays, part, 1.0 - margin, margin <= 0)
            if margin <= 0 and rows.squared_norm[row] > 0:
                note_update(arrays, part, share)
                add_row(w, arrays.lag[part], age, share * y, rows, row)


class Perceptron(LinearLearner):
    def call_kernel(self, setup: Setup, state: Arrays, batch: Batch, arrays: KernelState) -> None:
        train_perceptron(arrays, batch.rows, batch.steps)
