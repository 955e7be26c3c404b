"""Four ways to choose `B` in `σ ← σ − η·B·∇J(σ)`. Each reports every iterate to `watch`."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import linalg

from dospa.errors import DospaError
from dospa.learners.svm.objective import Objective
from dospa.learners.svm.olbfgs import OnlineLBFGS, State

Watch = Callable[[np.ndarray], object]
# Every loss starts near 1 for each example, so only a diverging run reaches this.
_DIVERGED = 1e6
_OVERSHOOT = 1.0  # a step that raises its own batch's mean loss by more is too long


class DivergedError(DospaError):
    """oLBFGS took steps that were too long."""


def online_step(optimizer: OnlineLBFGS, state: State, batch: Objective) -> None:
    """One oLBFGS step on a mini-batch's J, divided by its size."""
    values = []

    def gradient_at(w: np.ndarray) -> np.ndarray:
        value, gradient = batch.value_and_gradient(w)
        values.append(value / len(batch.y))
        return gradient / len(batch.y)

    # Batches with no loss measure almost no curvature, so the next loss can throw the step far.
    with np.errstate(all="ignore"):
        optimizer.step(state, gradient_at, lambda: not values[-1] <= values[0] + _OVERSHOOT)
    if not values[-1] < _DIVERGED:
        raise DivergedError(f"oLBFGS diverged; lower the step size eta0 from {optimizer.eta0:g}")


def olbfgs(
    optimizer: OnlineLBFGS, state: State, batches: Iterable[Objective], watch: Watch
) -> None:
    for batch in batches:
        online_step(optimizer, state, batch)
        watch(state["w"])


def _descend(
    objective: Objective,
    direction: Callable[[np.ndarray, np.ndarray], np.ndarray],
    is_scaled: bool,
    iterations: int,
    tolerance: float,
    watch: Watch,
) -> np.ndarray:
    """Follow a direction, with a backtracking line search as a guard, until J stops falling.

    A direction that `is_scaled` tries the step 1 first; any other, twice its last step.
    """
    w, step = np.zeros(objective.design.shape[1]), 1.0
    for _ in range(iterations):
        value, gradient = objective.value_and_gradient(w)
        p = direction(w, gradient)
        step = 1.0 if is_scaled else 2 * step
        while (lower := objective.value(w + step * p)) > value + 1e-4 * step * (gradient @ p):
            step /= 2
        w = w + step * p
        watch(w)
        if value - lower <= tolerance * value:
            break
    return w


def gd(objective: Objective, iterations: int, tolerance: float, watch: Watch) -> np.ndarray:
    return _descend(objective, lambda _, gradient: -gradient, False, iterations, tolerance, watch)


def newton(objective: Objective, iterations: int, tolerance: float, watch: Watch) -> np.ndarray:
    """Newton's method (Chapelle, 2006). Only examples where the loss bends enter the Hessian."""
    design, y, c, loss = objective.design, objective.y, objective.c, objective.loss

    def full_expansion(sigma: np.ndarray, _: np.ndarray) -> np.ndarray:
        # K cancels from the Newton equations. For the squared hinge, what is left is
        # (K_ss + c/2·I)·σ_s = y_s on the margin violators s, and σ = 0 elsewhere.
        margins = objective.margins(sigma)
        xi = y * objective.weighted(loss.slope(margins))
        curvature = objective.weighted(loss.curvature(margins))
        s = np.flatnonzero(curvature > 1e-12)
        target = -xi / c
        target[s] = 0
        system = design[np.ix_(s, s)]
        system.flat[:: len(s) + 1] += c / curvature[s]
        right = (y * margins - design @ target)[s] - xi[s] / curvature[s]
        target[s] = _solve(system, right)
        return target - sigma

    def any_basis(w: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        curvature = objective.weighted(loss.curvature(objective.margins(w)))
        bent = design[curvature > 0] * np.sqrt(curvature[curvature > 0, None])
        gram = np.eye(len(w)) if objective.gram is None else objective.gram
        return -_solve(bent.T @ bent + c * gram, gradient)

    direction = full_expansion if design is objective.gram else any_basis
    return _descend(objective, direction, True, iterations, tolerance, watch)


def _solve(system: np.ndarray, right: np.ndarray) -> np.ndarray:
    factor = linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, right, check_finite=False)


def lbfgs(objective: Objective, iterations: int, tolerance: float, watch: Watch) -> np.ndarray:
    from scipy.optimize import minimize  # slow to import, and workers never need it

    start = np.zeros(objective.design.shape[1])
    options = {"maxiter": iterations, "ftol": tolerance, "gtol": 0}
    settings = {"jac": True, "method": "L-BFGS-B", "callback": watch, "options": options}
    return minimize(objective.value_and_gradient, start, **settings).x


BATCH_SOLVERS = {"gd": gd, "newton": newton, "lbfgs": lbfgs}
