"""The perceptron, averaged as by Freund and Schapire (1999): after a mistake, `w += y·z`."""

from dospa.kernels.jit import kernel
from dospa.kernels.rows import Rows, add_row, dot
from dospa.kernels.steps import KernelState, Steps, note_loss, note_update, step_at
from dospa.learners.base import Arrays, Setup
from dospa.learners.batch import Batch
from dospa.learners.compiled import LinearLearner


@kernel
def train_perceptron(arrays: KernelState, rows: Rows, steps: Steps) -> None:
    weights, lag, age, totals, counts = arrays
    for part in range(len(weights)):
        w, first, stop = weights[part], steps.offsets[part], steps.offsets[part + 1]
        for step in range(first, stop):
            row, y, upcoming = step_at(steps, step, stop)
            margin = y * dot(w, rows, row, upcoming)
            if margin >= 1:
                continue
            note_loss(counts, totals, part, margin)
            if margin <= 0 and rows.squared_norm[row] > 0:
                note_update(counts, totals, part, 1.0)
                add_row(w, lag[part], age[part] + step - first, y, rows, row)
        age[part] += stop - first


class Perceptron(LinearLearner):
    def call_kernel(self, setup: Setup, state: Arrays, batch: Batch, arrays: KernelState) -> None:
        train_perceptron(arrays, batch.rows, batch.steps)
