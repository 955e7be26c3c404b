"""Linear passive-aggressive learning (Crammer et al., 2006)."""

import numpy as np

from dospa.kernels.jit import inline, kernel
from dospa.kernels.rows import Rows, add_row, add_to_column, dot, score_columns
from dospa.kernels.steps import (
    KernelState,
    Steps,
    aim,
    begin_step,
    note_loss,
    note_update,
    only_scores,
    share_of_step,
    step_at,
)

Costs = tuple[float, float]  # the `c` of PA-I and of PA-II; one that is not in use is infinite


@inline
def step_size(loss: float, squared_norm: float, costs: Costs, weight: float, share: float) -> float:
    pa1_c, pa2_c = weight * costs[0], weight * costs[1]
    return min(pa1_c, loss / (squared_norm + 1 / (2 * pa2_c))) * share_of_step(share, *costs)


@kernel
def train_linear(
    arrays: KernelState, rows: Rows, steps: Steps, costs: Costs, epsilon: float | None
) -> None:
    """Take each part's steps. `weights` and `lag` have the shape (part, padded width)."""
    for part in range(len(arrays.weights)):
        w, first, stop = arrays.weights[part], steps.offsets[part], steps.offsets[part + 1]
        for step in range(first, stop):
            row, target, upcoming = step_at(steps, step, stop)
            score = dot(w, rows, row, upcoming)
            if only_scores(arrays.scores, step, score, target):
                continue
            age, weight, share = begin_step(arrays, part, row)
            y, goal, least = aim(epsilon, target, score)
            margin = y * score
            if margin >= goal:
                continue
            note_loss(arrays, part, goal - margin, margin <= least)
            if rows.squared_norm[row] > 0:
                alpha = step_size(goal - margin, rows.squared_norm[row], costs, weight, share)
                note_update(arrays, part, alpha)
                add_row(w, arrays.lag[part], age, alpha * y, rows, row)


@kernel
def train_one_vs_rest(
    arrays: KernelState, rows: Rows, steps: Steps, costs: Costs, own: np.ndarray, room: np.ndarray
) -> None:
    """All parts take each row at once, with weights of shape (padded width, part).

    A step's target is its class, and `own` has the class of each part. `room` is scratch space for
    the scores and one more vector.
    """
    for step in range(len(steps.row)):
        row, label, _ = step_at(steps, step, len(steps.row))
        score_columns(arrays.weights, rows, row, room, 0)
        for part in range(len(own)):
            if only_scores(arrays.scores, part * len(steps.row) + step, room[part], label):
                continue
            age, weight, share = begin_step(arrays, part, row)
            margin = room[part] if own[part] == label else -room[part]
            if margin >= 1:
                continue
            note_loss(arrays, part, 1.0 - margin, margin <= 0)
            if rows.squared_norm[row] > 0:
                alpha = step_size(1.0 - margin, rows.squared_norm[row], costs, weight, share)
                note_update(arrays, part, alpha)
                change = alpha if own[part] == label else -alpha
                add_to_column(arrays.weights, part, change, rows, row)
                add_to_column(arrays.lag, part, age * change, rows, row)
