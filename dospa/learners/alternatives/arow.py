"""AROW (Crammer, Kulesza and Dredze, 2009), with a diagonal covariance Σ that starts as I.

If the margin is below 1, with `β = 1/(zᵀΣz + r)` and `α = (1 − margin)·β`:

    w += α·y·Σz        Σ −= β·diag(Σz)²

An example's weight divides `r`.
"""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from dospa.kernels.jit import inline, kernel
from dospa.kernels.rows import Rows, add_at, bounds_of, dot, weights_at
from dospa.kernels.simd.llvm import LANES
from dospa.kernels.simd.vectors import even_and_odd_sums, item, load, maximum, multiply_add, splat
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

# On large features, float32 would round a variance to zero and so freeze its weight for good.
_MAX_SHRINK = 0.9999


@inline
def _margin_variance(variance: np.ndarray, rows: Rows, row: int) -> float:
    """`zᵀΣz`."""
    (start, stop), scale, total = bounds_of(rows, row), splat(item(rows.scale, row)), splat(0)
    for k in range(start, stop, LANES):
        z = load(rows.value, k) * scale
        total = multiply_add(weights_at(variance, rows.feature, start, k), z * z, total)
    even, odd = even_and_odd_sums(total)
    return even + odd + variance[rows.width - 1] * rows.bias**2


@inline
def _update(
    w: np.ndarray,
    lag: np.ndarray,
    age: float,
    variance: np.ndarray,
    step: float,
    beta: float,
    rows: Rows,
    row: int,
) -> None:
    (start, stop), scale = bounds_of(rows, row), splat(item(rows.scale, row))
    for k in range(start, stop, LANES):
        sigma = weights_at(variance, rows.feature, start, k)
        direction = sigma * load(rows.value, k) * scale
        add_at(w, rows.feature, start, k, splat(step) * direction)
        add_at(lag, rows.feature, start, k, splat(age * step) * direction)
        shrink = maximum(splat(-beta) * direction * direction, splat(-_MAX_SHRINK) * sigma)
        add_at(variance, rows.feature, start, k, shrink)
    bias, along_bias = rows.width - 1, variance[rows.width - 1] * rows.bias
    w[bias] += step * along_bias
    lag[bias] += age * step * along_bias
    variance[bias] -= min(beta * along_bias**2, _MAX_SHRINK * variance[bias])


@kernel
def train_arow(
    arrays: KernelState, rows: Rows, steps: Steps, variance: np.ndarray, r: float
) -> None:
    """As `train_linear`. `variance` is the diagonal of Σ, in the shape of `weights`."""
    for part in range(len(arrays.weights)):
        w, first, stop = arrays.weights[part], steps.offsets[part], steps.offsets[part + 1]
        for step in range(first, stop):
            row, y, upcoming = step_at(steps, step, stop)
            score = dot(w, rows, row, upcoming)
            if only_scores(arrays.scores, step, score, y):
                continue
            age, weight, _ = begin_step(arrays, part, row)
            margin = y * score
            if margin >= 1:
                continue
            note_loss(arrays, part, 1.0 - margin, margin <= 0)
            if rows.squared_norm[row] > 0:
                beta = 1 / (_margin_variance(variance[part], rows, row) + r / weight)
                alpha = (1 - margin) * beta
                note_update(arrays, part, alpha)
                _update(w, arrays.lag[part], age, variance[part], alpha * y, beta, rows, row)


class AROW(LinearLearner):
    per_weight: ClassVar = {"variance": 1.0}

    r: Annotated[float, Field(gt=0)] = 1.0  # a larger one makes smaller steps

    def step_cost(self, setup: Setup) -> float:
        return 1.0

    def call_kernel(self, setup: Setup, state: Arrays, batch: Batch, arrays: KernelState) -> None:
        train_arow(arrays, batch.rows, batch.steps, state["variance"], self.r)
