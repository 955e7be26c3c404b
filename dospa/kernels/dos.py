"""Difference-of-squares passive-aggressive learning (Saul, 2021): score = ‖Uz‖² − ‖Vz‖².

The weights hold Uᵀ in their even columns and Vᵀ in their odd ones, so one pass over a row gives
both Uz and Vz. Below, `a` is the energy of the label's side (‖Uz‖² if y = +1) and `b` the other's.
"""

import numpy as np

from dospa.kernels.jit import inline, kernel
from dospa.kernels.rows import Rows, add_outer, project
from dospa.kernels.simd import LANES, even_and_odd_sums, item, load, multiply_add, splat
from dospa.kernels.steps import Steps


@inline
def _target_energy(alpha: float, b: float, kappa: float) -> float:
    """The energy that the label's side needs once the other side has shrunk by 1 + α."""
    return max(0.0, 1 - kappa * alpha + b / (1 + alpha) ** 2)


@inline
def _solve_alpha(a: float, b: float, kappa: float) -> float:
    """The root in (0, 1] of (1 − α)·√target(α) − √a, which falls as α grows.

    Newton's method, which bisects instead when PA-II's κ sends it out of the bracket.
    """
    low, high, alpha = 0.0, 1.0, 0.0
    for _ in range(100):
        norm = np.sqrt(_target_energy(alpha, b, kappa))
        excess = (1 - alpha) * norm - np.sqrt(a)
        if excess > 0:
            low = alpha
        else:
            high = alpha
        slope = -norm - (1 - alpha) * (kappa / 2 + b / (1 + alpha) ** 3) / norm
        following = alpha - excess / slope
        if norm == 0 or not low <= following <= high:
            following = (low + high) / 2
        if abs(following - alpha) < 1e-12:
            return following
        alpha = following
    return alpha


@inline
def step_size(
    a: float, b: float, squared_norm: float, linear_cost: float, squared_cost: float
) -> tuple[float, float]:
    """α, and the norm that the label's side takes. The costs are the C of PA-I and of PA-II."""
    kappa = 1 / (4 * squared_cost * squared_norm)
    alpha = _solve_alpha(a, b, kappa)
    cap = 2 * linear_cost * squared_norm
    if cap < alpha:
        return cap, np.sqrt(a) / (1 - cap)
    if alpha < 0.5:  # as exact, and it keeps a side that is zero at zero
        return alpha, np.sqrt(a) / (1 - alpha)
    return alpha, np.sqrt(_target_energy(alpha, b, kappa))


@inline
def _score(projection: np.ndarray) -> float:
    energy = splat(0)
    for column in range(0, len(projection), LANES):
        lanes = load(projection, column)
        energy = multiply_add(lanes, lanes, energy)
    u_energy, v_energy = even_and_odd_sums(energy)
    return u_energy - v_energy


@inline
def _turn_into_step(
    projection: np.ndarray, own: int, squared_norm: float, linear_cost: float, squared_cost: float
) -> None:
    """Replace (Uz, Vz) with the factor of z in the update. `own` is 0 for U and 1 for V."""
    a = b = 0.0
    for column in range(0, len(projection), 2):
        a += np.float64(projection[column + own]) ** 2
        b += np.float64(projection[column + 1 - own]) ** 2
    alpha, norm = step_size(a, b, squared_norm, linear_cost, squared_cost)
    grow = (norm / np.sqrt(a) - 1) / squared_norm if a > 0 else 0.0
    shrink = -alpha / (1 + alpha) / squared_norm
    for column in range(0, len(projection), 2):
        projection[column + own] *= grow
        projection[column + 1 - own] *= shrink
    if a == 0:  # every direction is as good: take the first axis
        projection[own] = norm / squared_norm


@kernel
def train_dos(
    weights: np.ndarray,
    lag: np.ndarray,
    age: np.ndarray,
    rows: Rows,
    steps: Steps,
    linear_cost: float,
    squared_cost: float,
    counts: np.ndarray,
    projection: np.ndarray,
) -> None:
    """As `train_linear`, for weights of shape (pair, padded width, padded 2·rank).

    `projection` is scratch space for one row of the weights.
    """
    for pair in range(len(weights)):
        factors = weights[pair]
        first, stop = steps.offsets[pair], steps.offsets[pair + 1]
        for step in range(first, stop):
            row, y = steps.row[step], steps.y[step]
            project(factors, rows, row, steps.row[min(step + 2, stop - 1)], projection)
            margin = y * _score(projection)
            if margin >= 1:
                continue
            counts[pair, 0] += margin <= 0
            squared_norm = np.float64(rows.squared_norm[row])
            if squared_norm > 0:
                counts[pair, 1] += 1
                _turn_into_step(projection, int(y < 0), squared_norm, linear_cost, squared_cost)
                add_outer(factors, lag[pair], age[pair] + step - first, projection, rows, row)
        age[pair] += stop - first


@kernel
def subtract_energies(projections: np.ndarray, rank: int, out: np.ndarray) -> None:
    """Scores (row, model) from rows that hold Uz and then Vz for one model after another."""
    for row in range(out.shape[0]):
        for model in range(out.shape[1]):
            u_first = row * projections.shape[1] + 2 * rank * model
            score = np.float32(0)
            for k in range(u_first, u_first + rank):
                u, v = item(projections, k), item(projections, k + rank)
                score += u * u - v * v
            out[row, model] = score
