"""Training one model with a score for each class. A step's target is the number of its class.

The margin is the score of that class minus the score of its *rival*, the best of the others.
"""

from typing import Any

import numpy as np

from dospa.kernels.dos import (
    NO_ENERGY,
    SOFTMAX,
    Rule,
    by_side,
    energies,
    take_first_axis,
    weighted_rule,
)
from dospa.kernels.jit import inline, kernel
from dospa.kernels.linear import Costs, step_size
from dospa.kernels.rows import Rows, add_outer, add_to_column, project, score_columns
from dospa.kernels.simd.llvm import LANES
from dospa.kernels.simd.vectors import load
from dospa.kernels.steps import (
    KernelState,
    Steps,
    begin_step,
    note_loss,
    note_update,
    only_scores,
    step_at,
)

LEAST_GRADIENT = 1e-3  # softmax leaves a class alone if its probability is off by less


@inline
def _only_scores(arrays: KernelState, step: int, scores: np.ndarray, target: float) -> bool:
    for k in range(len(scores)):
        only_scores(arrays.scores, step * len(scores) + k, scores[k], target)
    return np.isnan(target)


@inline
def _rival(scores: np.ndarray, label: int) -> int:
    rival = int(label == 0)
    for k in range(len(scores)):
        if scores[k] > scores[rival] and k != label:
            rival = k
    return rival


@kernel
def train_joint_linear(
    arrays: KernelState, rows: Rows, steps: Steps, costs: Costs, room: np.ndarray
) -> None:
    """Multi-prototype PA (Crammer et al., 2006), for weights of shape (padded width, class).

    `room` is scratch space for the scores and one more vector.
    """
    w, stop, scores = arrays.weights, len(steps.row), room[: arrays.weights.shape[1]]
    for step in range(stop):
        row, target, _ = step_at(steps, step, stop)
        score_columns(w, rows, row, room, 0)
        if _only_scores(arrays, step, scores, target):
            continue
        age, weight, share = begin_step(arrays, 0, row)
        label = int(target)
        rival = _rival(scores, label)
        margin = scores[label] - scores[rival]
        if margin >= 1:
            continue
        note_loss(arrays, 0, 1.0 - margin, margin <= 0)
        if rows.squared_norm[row] > 0:
            tau = step_size(1.0 - margin, 2 * rows.squared_norm[row], costs, weight, share)
            note_update(arrays, 0, tau)
            for k, change in (label, tau), (rival, -tau):
                add_to_column(w, k, change, rows, row)
                add_to_column(arrays.lag, k, age * change, rows, row)


@inline
def _update_class(
    arrays: KernelState, k: int, age: int, projection: np.ndarray, gains: Any, rows: Rows, row: int
) -> None:
    """`W += g·(Wz)zᵀ` for the two factors of class `k`."""
    tiles, lag = arrays.weights[0, k], arrays.lag[0, k]
    for tile in range(len(tiles)):
        change = load(projection, tile * LANES) * gains
        add_outer(tiles[tile], lag[tile], age, change, rows, row, None)


@inline
def _softmax(scores: np.ndarray) -> None:
    top, total = scores[0], np.float32(0)
    for k in range(len(scores)):
        top = max(top, scores[k])
    for k in range(len(scores)):
        scores[k] = np.exp(scores[k] - top)
        total += scores[k]
    for k in range(len(scores)):
        scores[k] /= total


@kernel
def train_joint_dos(
    arrays: KernelState,
    rows: Rows,
    steps: Steps,
    rule: Rule,
    projections: np.ndarray,
    scores: np.ndarray,
) -> None:
    """For weights of shape (1, class, tile, padded width, 8). The last two are scratch space.

    The margin, label's score less rival's, is itself a difference of squares: the label's U and
    the rival's V count for it, and the other two against. So the rules for two classes apply.
    """
    tiles, stop = arrays.weights[0], len(steps.row)
    for step in range(stop):
        row, target, upcoming = step_at(steps, step, stop)
        for k in range(len(tiles)):
            project(tiles[k], rows, row, upcoming, projections[k])
            u_energy, v_energy = energies(projections[k])
            scores[k] = u_energy - v_energy
        if _only_scores(arrays, step, scores, target):
            continue
        age, weight, share = begin_step(arrays, 0, row)
        label = int(target)
        rival = _rival(scores, label)
        margin = scores[label] - scores[rival]
        if margin < 1:
            note_loss(arrays, 0, 1.0 - margin, margin <= 0)
        squared_norm = np.float64(rows.squared_norm[row])
        if squared_norm > 0 and rule.kind == SOFTMAX:
            _softmax(scores)
            if 1 - scores[label] < LEAST_GRADIENT:
                continue
            note_update(arrays, 0, share * rule.rate * (1 - scores[label]))
            for k in range(len(tiles)):
                gradient = (k == label) - scores[k]
                if abs(gradient) >= LEAST_GRADIENT:
                    gain = share * rule.rate * gradient / squared_norm
                    _update_class(
                        arrays, k, age, projections[k], by_side(1, gain, -gain), rows, row
                    )
        elif squared_norm > 0 and margin < 1:
            (u, v), (rival_u, rival_v) = energies(projections[label]), energies(projections[rival])
            a, b = u + rival_v, v + rival_u
            alpha, grow, shrink = weighted_rule(rule, weight, share, a, b, 1.0, squared_norm)
            note_update(arrays, 0, alpha)
            if a < NO_ENERGY:
                take_first_axis(projections[label], 1)
            for k, y in (label, 1), (rival, -1):
                _update_class(arrays, k, age, projections[k], by_side(y, grow, shrink), rows, row)
