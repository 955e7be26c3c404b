"""Kernel PA on a budget: linear PA on a fixed random Fourier map, after Lu et al. (2016).

With frequencies `ω ~ N(0, 2γ·I)`, the map `φ(x) = [cos(ω·x), sin(ω·x)]/√(budget/2)` has unit
length, and `φ(x)·φ(x′)` approaches `exp(−γ‖x − x′‖²)`. All parts share it. A model is one weight
vector over `[φ(x); bias]`.
"""

import math
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from dospa.kernels.jit import inline, kernel
from dospa.kernels.rows import ROUNDER, Rows, aligned_empty
from dospa.kernels.simd.llvm import LANES
from dospa.kernels.simd.vectors import load, multiply_add, splat, store
from dospa.learners.base import Arrays, Setup
from dospa.learners.batch import Batch
from dospa.learners.pa.linear import Linear
from dospa.learners.problem import Problem
from dospa.learners.rows import as_tiles, products

_ROWS_AT_ONCE = 512  # their map stays in the cache
# The Taylor series of sin(x)/x and cos(x) in x², highest power first. Up to π/2 they miss by 1e-7.
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(6)))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in reversed(range(7)))


@inline
def _polynomial(coefficients: tuple[float, ...], x: Any) -> Any:
    total = splat(coefficients[0])
    for k in range(1, len(coefficients)):
        total = multiply_add(total, x, splat(coefficients[k]))
    return total


@kernel
def cosines_and_sines(turns: np.ndarray, out: np.ndarray) -> None:
    """For each row of angles in whole turns, write their cosines and then their sines."""
    count = turns.shape[1]
    for row in range(len(turns)):
        for k in range(0, count, LANES):
            angle = load(turns, row * count + k)
            half = (angle - (angle + splat(ROUNDER) - splat(ROUNDER))) * splat(np.pi)
            sine = half * _polynomial(_SINE, half * half)
            cosine = _polynomial(_COSINE, half * half)
            store(out, 2 * row * count + k, splat(1) - splat(2) * sine * sine)
            store(out, (2 * row + 1) * count + k, splat(2) * sine * cosine)


class KernelPA(Linear):
    needs_sample: ClassVar = True  # it needs no sample, but this makes files keep the map
    model_options: ClassVar = ("budget", "gamma")
    merge_methods: ClassVar = ()  # each seed has its own map

    budget: Annotated[int, Field(ge=2 * LANES, le=2**14, multiple_of=2 * LANES)] = 1024
    gamma: Annotated[float, Field(gt=0)] = 1.0

    def count_weights(self, setup: Setup) -> int:
        return self.budget + 1

    def step_cost(self, setup: Setup) -> float:
        return self.budget / 300

    def state_bytes(self, setup: Setup) -> int:
        return 4 * 7 * self.budget  # with the averages

    def prepared_bytes(self, setup: Setup) -> int:
        return 3 * 4 * self.budget // 2 * setup.width  # the frequencies, scaled and in tiles too

    def prepare(self, setup: Setup, sample: Batch) -> Arrays:
        shape = self.budget // 2, setup.width
        frequencies = np.random.RandomState(self.seed).normal(0, np.sqrt(2 * self.gamma), shape)
        frequencies[:, -1] = 0  # the bias
        return {"frequencies": frequencies.astype(np.float32)}

    def _map(self, setup: Setup, rows: Rows) -> Rows:
        """The rows as `[φ(x); bias]`."""
        if "tiles" not in setup.cache:
            setup.cache["tiles"] = as_tiles(setup.prepared["frequencies"] / (2 * np.pi))
        count = rows.n_rows
        values = aligned_empty((count, self.budget))
        for span, turns in products(setup.cache["tiles"], rows):
            cosines_and_sines(turns, values[span])
        scale = np.full(count, np.sqrt(2 / self.budget), np.float32)
        squares, offsets = np.full(count, 1 + rows.bias**2), np.arange(count + 1) * self.budget
        dense = offsets[:-1], offsets[1:], None, values.ravel()
        return Rows(*dense, scale, squares, rows.bias, self.budget + 1)

    def train(self, setup: Setup, state: Arrays, batch: Batch) -> np.ndarray:
        counts = np.zeros((len(batch.pairs), 2), np.int64)
        for piece in batch.in_pieces(_ROWS_AT_ONCE):
            piece = piece.compact()
            counts += super().train(setup, state, replace(piece, rows=self._map(setup, piece.rows)))
        return counts

    def score(self, setup: Setup, weights: np.ndarray, parts: Problem, rows: Rows) -> np.ndarray:
        score, starts = super().score, range(0, max(1, rows.n_rows), _ROWS_AT_ONCE)
        pieces = (self._map(setup, rows.take(slice(k, k + _ROWS_AT_ONCE))) for k in starts)
        return np.concatenate([score(setup, weights, parts, piece) for piece in pieces])
