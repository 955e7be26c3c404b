"""Linear passive-aggressive learning (Crammer et al., 2006)."""

from dospa.kernels.jit import inline, kernel
from dospa.kernels.rows import Rows, add_row, dot
from dospa.kernels.steps import (
    Importance,
    KernelState,
    Steps,
    note_loss,
    note_update,
    share_of_step,
    step_at,
    weigh_row,
)


@inline
def step_size(loss: float, squared_norm: float, pa1_c: float, pa2_c: float) -> float:
    """α. The `c` of a variant that is not in use is infinite."""
    return min(pa1_c, loss / (squared_norm + 1 / (2 * pa2_c)))


@kernel
def train_linear(
    arrays: KernelState,
    rows: Rows,
    steps: Steps,
    pa1_c: float,
    pa2_c: float,
    importance: Importance | None,
) -> None:
    """Take each part's steps. `weights` and `lag` have the shape (part, padded width)."""
    weights, lag, age, totals, counts = arrays
    for part in range(len(weights)):
        w = weights[part]
        first, stop = steps.offsets[part], steps.offsets[part + 1]
        for step in range(first, stop):
            row, y, upcoming = step_at(steps, step, stop)
            weight, share = weigh_row(importance, part, row)
            margin = y * dot(w, rows, row, upcoming)
            if margin >= 1:
                continue
            note_loss(counts, totals, part, margin)
            if rows.squared_norm[row] > 0:
                costs = weight * pa1_c, weight * pa2_c
                alpha = step_size(1.0 - margin, rows.squared_norm[row], *costs)
                alpha *= share_of_step(share, pa1_c, pa2_c)
                note_update(counts, totals, part, alpha)
                add_row(w, lag[part], age[part] + step - first, alpha * y, rows, row)
        age[part] += stop - first
