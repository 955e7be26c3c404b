"""Difference-of-squares passive-aggressive learning (Saul, 2021): score = ‖Uz‖² − ‖Vz‖².

The weights hold Uᵀ in their even columns and Vᵀ in their odd ones, so one pass over a row gives
both Uz and Vz. Below, `a` is the energy of the label's side (‖Uz‖² if y = +1) and `b` the other's.
The margin `a − b` has a `goal`, which is 1 in classification.
"""

from typing import Any, NamedTuple

import numpy as np

from dospa.kernels.jit import inline, kernel
from dospa.kernels.quantized import Quantized, skip_passive, update_tile
from dospa.kernels.rows import Rows, fetch_weights, project
from dospa.kernels.simd.llvm import HALF, LANES
from dospa.kernels.simd.vectors import even_and_odd_sums, item, load, multiply_add, splat, store
from dospa.kernels.steps import (
    KernelState,
    Steps,
    aim,
    begin_step,
    count_passive,
    note_loss,
    note_update,
    only_scores,
    share_of_step,
    step_at,
)

_ALTERNATE = (1 - np.arange(LANES + 1) % 2).astype(np.float32)
NO_ENERGY = 1e-30  # below this, squares of float32 lose their digits
PA, SGD, POLYAK, FLOW, SOFTMAX = range(5)


class Rule(NamedTuple):
    """How to update when the margin is below its goal. A `c` that is not in use is infinite."""

    kind: int
    pa1_c: float
    pa2_c: float
    rate: float


@inline
def _target_energy(alpha: float, b: float, goal: float, kappa: float) -> float:
    """The energy that the label's side needs once the other side has shrunk by 1 + α."""
    return max(0.0, goal - kappa * alpha + b / (1 + alpha) ** 2)


@inline
def _solve_alpha(a: float, b: float, goal: float, kappa: float) -> float:
    """The root in (0, 1] of (1 − α)·√target(α) − √a, which falls as α grows.

    Newton's method, which bisects instead when PA-II's κ sends it out of the bracket.
    """
    low, high, alpha = 0.0, 1.0, 0.0
    for _ in range(100):
        target = _target_energy(alpha, b, goal, kappa)
        norm = np.sqrt(target)
        excess = (1 - alpha) * norm - np.sqrt(a)
        if excess > 0:
            low = alpha
        else:
            high = alpha
        step = excess * norm / (target + (1 - alpha) * (kappa / 2 + b / (1 + alpha) ** 3))
        if norm == 0 or not low <= alpha + step <= high:
            alpha = (low + high) / 2
        elif abs(step) < 1e-9 * alpha:  # the error that is left is far smaller than this step
            return alpha + step
        else:
            alpha += step
    return alpha


@inline
def step_size(
    a: float, b: float, goal: float, squared_norm: float, pa1_c: float, pa2_c: float
) -> tuple[float, float]:
    """α, and the norm that the label's side takes. A `c` that is not in use is infinite."""
    kappa = 1 / (4 * pa2_c * squared_norm)
    alpha = _solve_alpha(a, b, goal, kappa)
    cap = 2 * pa1_c * squared_norm
    if cap < alpha:
        return cap, np.sqrt(a) / (1 - cap)
    if alpha < 0.5:  # this form is just as exact here, and keeps a zero side at zero
        return alpha, np.sqrt(a) / (1 - alpha)
    return alpha, np.sqrt(_target_energy(alpha, b, goal, kappa))


@inline
def energies(projection: np.ndarray) -> tuple[float, float]:
    """‖Uz‖² and ‖Vz‖²."""
    energy = splat(0)
    for column in range(0, len(projection), LANES):
        lanes = load(projection, column)
        energy = multiply_add(lanes, lanes, energy)
    u_energy, v_energy = even_and_odd_sums(energy)
    return u_energy / np.float32(2), v_energy / np.float32(2)  # both halves held every column


@inline
def _update_rule(
    rule: Rule, a: float, b: float, goal: float, squared_norm: float
) -> tuple[float, float, float]:
    """The step size, and the `g` in `W += g·(Wz)zᵀ/‖z‖²` for the label's side and for the other.

    So each side's projection is multiplied by 1 + g. Only PA is published; the rest are dospa's.
    """
    if rule.kind == SGD:
        return rule.rate, rule.rate, -rule.rate
    if rule.kind == POLYAK:  # at the rate 1, the gradient step that reaches the goal to first order
        rate = rule.rate * min(1.0, (goal - a + b) / (2 * (a + b)))
        return rate, rate, -rate
    if rule.kind == FLOW and a >= NO_ENERGY:  # follows the gradient until it reaches the goal
        root = np.sqrt(goal * goal + 4 * a * b)  # of the two forms below, one would cancel
        factor = np.sqrt((goal + root) / (2 * a) if goal > 0 else 2 * b / (root - goal))
        return np.log(factor), factor - 1, 1 / factor - 1
    alpha, norm = step_size(a, b, goal, squared_norm, rule.pa1_c, rule.pa2_c)
    return alpha, norm if a < NO_ENERGY else norm / np.sqrt(a) - 1, -alpha / (1 + alpha)


@inline
def weighted_rule(
    rule: Rule, weight: float, share: float, a: float, b: float, goal: float, squared_norm: float
) -> tuple[float, float, float]:
    costs = Rule(rule.kind, weight * rule.pa1_c, weight * rule.pa2_c, rule.rate)
    alpha, grow, shrink = _update_rule(costs, np.float64(a), np.float64(b), goal, squared_norm)
    share = share_of_step(share, rule.pa1_c, rule.pa2_c)
    return share * alpha, share * grow / squared_norm, share * shrink / squared_norm


@inline
def take_first_axis(projection: np.ndarray, y: float) -> None:
    """If the label's side projects to zero, let it grow along its first axis: any would do."""
    projection[int(y < 0)] = projection[HALF + int(y < 0)] = 1


@inline
def by_side(y: float, for_label: float, for_other: float) -> Any:
    """A vector with `for_label` in the lanes of the label's side, and `for_other` in the rest."""
    is_label = load(_ALTERNATE, int(y < 0))
    return is_label * splat(for_label) + (splat(1) - is_label) * splat(for_other)


@kernel
def train_dos(
    arrays: KernelState,
    rows: Rows,
    steps: Steps,
    rule: Rule,
    epsilon: float | None,
    projection: np.ndarray,
    quantized: Quantized | None,
) -> None:
    """As `train_linear`, for weights of shape (part, tile, padded width, 8).

    `projection` is scratch space for one vector a tile. `quantized` only saves time, and needs
    steps that have signs and no use for scores.
    """
    for part in range(len(arrays.weights)):
        tiles, done, stop = arrays.weights[part], steps.offsets[part], steps.offsets[part + 1]
        while done < stop:
            step = skip_passive(quantized, tiles, rows, steps, part, done)
            count_passive(arrays, part, steps, done, step)
            if step == stop:
                break
            done = step + 1
            row, target, upcoming = step_at(steps, step, stop)
            for tile in range(len(tiles)):
                fetch_weights(tiles[tile], rows, item(steps.row, min(step + 1, stop - 1)))
            project(tiles, rows, row, upcoming, projection)  # Uz and Vz
            u_energy, v_energy = energies(projection)
            if only_scores(arrays.scores, step, u_energy - v_energy, target):
                continue
            age, weight, share = begin_step(arrays, part, row)
            y, goal, least = aim(epsilon, target, u_energy - v_energy)
            a, b = (u_energy, v_energy) if y > 0 else (v_energy, u_energy)
            margin = a - b
            if margin >= goal:
                continue
            note_loss(arrays, part, goal - margin, margin <= least)
            squared_norm = np.float64(item(rows.squared_norm, row))
            if squared_norm == 0:
                continue
            for tile in range(len(tiles)):
                fetch_weights(arrays.lag[part, tile], rows, row)
            alpha, grow, shrink = weighted_rule(rule, weight, share, a, b, goal, squared_norm)
            note_update(arrays, part, alpha)
            if a < NO_ENERGY:
                take_first_axis(projection, y)
            gains = by_side(y, grow, shrink)
            for tile in range(len(tiles)):  # W += g·(Wz)zᵀ/‖z‖²
                change = load(projection, tile * LANES) * gains
                update_tile(quantized, tiles, arrays.lag[part], tile, age, change, rows, row)


@kernel
def subtract_energies(projections: np.ndarray, rank: int, count: int, out: np.ndarray) -> None:
    """Write the scores (row, model) of `count` models, from projections (row, side, rank, model).

    It reads and writes whole vectors, so both arrays must have a spare vector at their end.
    """
    for row in range(len(projections)):
        for model in range(0, count, LANES):
            score, first = splat(0), row * projections.shape[1] + model
            for k in range(first, first + rank * count, count):
                u, v = load(projections, k), load(projections, k + rank * count)
                score = score + (u * u - v * v)
            store(out, row * count + model, score)
