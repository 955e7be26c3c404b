"""Linear passive-aggressive learning (Crammer et al., 2006)."""

import numpy as np

from dospa.kernels.jit import inline, kernel
from dospa.kernels.rows import Rows, add_row, dot
from dospa.kernels.simd import item
from dospa.kernels.steps import Steps


@inline
def step_size(loss: float, squared_norm: float, linear_cost: float, squared_cost: float) -> float:
    """α. A finite `linear_cost` is the C of PA-I, and a finite `squared_cost` that of PA-II."""
    return min(linear_cost, loss / (squared_norm + 1 / (2 * squared_cost)))


@kernel
def train_linear(
    weights: np.ndarray,
    lag: np.ndarray,
    age: np.ndarray,
    rows: Rows,
    steps: Steps,
    linear_cost: float,
    squared_cost: float,
    counts: np.ndarray,
) -> None:
    """Take each pair's steps, adding its mistakes and updates to `counts[pair]`.

    `weights` and `lag` are (pair, padded width). `age[pair]` counts the steps of the current
    averaging window, whose mean iterate is `weights - lag / age`.
    """
    for pair in range(len(weights)):
        w = weights[pair]
        first, stop = steps.offsets[pair], steps.offsets[pair + 1]
        for step in range(first, stop):
            row, y = item(steps.row, step), item(steps.y, step)
            margin = y * dot(w, rows, row, item(steps.row, min(step + 2, stop - 1)))
            if margin >= 1:
                continue
            counts[pair, 0] += margin <= 0
            if rows.squared_norm[row] > 0:
                counts[pair, 1] += 1
                alpha = step_size(1.0 - margin, rows.squared_norm[row], linear_cost, squared_cost)
                add_row(w, lag[pair], age[pair] + step - first, alpha * y, rows, row)
        age[pair] += stop - first
