"""A factorization machine of order 2 (Rendle, 2010), trained on the hinge loss by AdaGrad.

    score = w·z + ½ Σ_f [(Σ_i v_fi z_i)² − Σ_i (v_fi z_i)²]

A model has the shape (1 + rank, width): `w`, and then the factors. The bias has no factors.
In regression the loss is the ε-insensitive one. The kernel keeps the factors in tiles, and
`w` at the start of one more tile.
"""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from dospa.kernels.jit import inline, kernel
from dospa.kernels.rows import (
    Rows,
    add_at,
    aligned_empty,
    aligned_zeros,
    bounds_of,
    dot,
    padded,
    place_in_tile,
    weights_at,
)
from dospa.kernels.simd.by_twos import load_by_twos, spread
from dospa.kernels.simd.llvm import HALF, LANES
from dospa.kernels.simd.vectors import (
    even_and_odd_sums,
    fold,
    item,
    load,
    multiply_add,
    splat,
    square_root,
    store,
)
from dospa.kernels.steps import (
    UPDATE,
    KernelState,
    Steps,
    aim,
    begin_step,
    note_loss,
    only_scores,
    step_at,
)
from dospa.learners.base import Arrays, Setup
from dospa.learners.batch import Batch
from dospa.learners.compiled import Regressor
from dospa.learners.problem import Problem
from dospa.learners.rows import as_tiles

_EPSILON = 1e-12  # keeps AdaGrad from dividing by zero


@inline
def _score(tiles: np.ndarray, rows: Rows, row: int, upcoming: int, sums: np.ndarray) -> float:
    """Also writes `Σ_i v_fi z_i` to `sums`, a vector for each tile."""
    (start, stop), scale = bounds_of(rows, row), splat(item(rows.scale, row))
    interactions = splat(0)
    for number in range(len(tiles) - 1):
        tile = tiles[number]
        total = other_total = squares = other_squares = splat(0)  # two of each hide the latency
        for first in range(start, stop, LANES):
            x = load_by_twos(rows.value, first)
            for lane in range(0, LANES, 4):
                term = load(tile, place_in_tile(rows, start, first, lane)) * spread(x, lane)
                total, squares = total + term, multiply_add(term, term, squares)
                term = load(tile, place_in_tile(rows, start, first, lane + 2)) * spread(x, lane + 2)
                other_total = other_total + term
                other_squares = multiply_add(term, term, other_squares)
        total = fold(total + other_total, total + other_total) * scale  # both halves hold it
        store(sums, number * LANES, total)
        squares = (squares + other_squares) * scale * scale
        interactions = interactions + splat(0.5) * total * total - squares
    even, odd = even_and_odd_sums(interactions)
    return dot(tiles[len(tiles) - 1], rows, row, upcoming) + (even + odd) / np.float32(2)


@inline
def _adagrad(gradient: Any, squares: Any, rate: float) -> Any:
    """The change of some weights, where `squares` sums their earlier squared gradients."""
    total = multiply_add(gradient, gradient, squares) + splat(_EPSILON)
    return splat(rate) * gradient / square_root(total)


@inline
def _update_factors(
    tile: np.ndarray,
    lag: np.ndarray,
    squares: np.ndarray,
    age: float,
    step: float,
    sums: Any,
    rows: Rows,
    row: int,
) -> None:
    """The score's gradient in `v_fi` is `z_i·(Σ_j v_fj z_j − v_fi z_i)`."""
    (start, stop), scale = bounds_of(rows, row), splat(item(rows.scale, row))
    for first in range(start, stop, LANES):
        x = load_by_twos(rows.value, first)
        for lane in range(0, LANES, 2):
            at, z = place_in_tile(rows, start, first, lane), spread(x, lane) * scale
            gradient = z * (sums - load(tile, at) * z)
            change = _adagrad(gradient, load(squares, at), step)
            store(squares, at, multiply_add(gradient, gradient, load(squares, at)))
            store(tile, at, load(tile, at) + change)
            store(lag, at, multiply_add(change, splat(age), load(lag, at)))


@inline
def _update_linear(
    w: np.ndarray,
    lag: np.ndarray,
    squares: np.ndarray,
    age: float,
    step: float,
    rows: Rows,
    row: int,
) -> None:
    (start, stop), scale = bounds_of(rows, row), splat(item(rows.scale, row))
    for k in range(start, stop, LANES):
        z = load(rows.value, k) * scale
        change = _adagrad(z, weights_at(squares, rows.feature, start, k), step)
        add_at(squares, rows.feature, start, k, z * z)
        add_at(w, rows.feature, start, k, change)
        add_at(lag, rows.feature, start, k, splat(age) * change)
    bias = divmod(rows.width - 1, HALF)
    squares[bias] += rows.bias**2
    bias_change = step * rows.bias / np.sqrt(squares[bias] + _EPSILON)
    w[bias] += bias_change
    lag[bias] += age * bias_change


@kernel
def train_fm(
    arrays: KernelState,
    rows: Rows,
    steps: Steps,
    squares: np.ndarray,
    rate: float,
    epsilon: float | None,
    sums: np.ndarray,
) -> None:
    """As `train_linear`. `squares` has the shape of `weights`, and `sums` is scratch space."""
    for part in range(len(arrays.weights)):
        tiles, first, stop = arrays.weights[part], steps.offsets[part], steps.offsets[part + 1]
        for step in range(first, stop):
            row, target, upcoming = step_at(steps, step, stop)
            score = _score(tiles, rows, row, upcoming, sums)
            if only_scores(arrays.scores, step, score, target):
                continue
            age, _, share = begin_step(arrays, part, row)
            y, goal, least = aim(epsilon, target, score)
            margin = y * score
            if margin >= goal:
                continue
            note_loss(arrays, part, goal - margin, margin <= least)
            if rows.squared_norm[row] == 0:
                continue
            arrays.counts[part, UPDATE] += 1
            size = y * rate * share
            for k in range(len(tiles)):
                tile = tiles[k], arrays.lag[part, k], squares[part, k]
                if k < len(tiles) - 1:
                    _update_factors(*tile, age, size, load(sums, k * LANES), rows, row)
                else:
                    _update_linear(*tile, age, size, rows, row)


@kernel
def score_fm(weights: np.ndarray, rows: Rows, sums: np.ndarray, out: np.ndarray) -> None:
    """Scores (row, part)."""
    for part in range(len(weights)):
        for row in range(len(out)):
            out[row, part] = _score(weights[part], rows, row, min(row + 2, len(out) - 1), sums)


class FactorizationMachine(Regressor):
    measures: ClassVar = ("hinge_loss", "weight_norm")  # there is no one step size
    overflow_advice: ClassVar = "lower the rate, or normalize the features"
    per_weight: ClassVar = {"squared_gradients": 0.0}

    rank: Annotated[int, Field(ge=1, le=1024)] = 8
    rate: Annotated[float, Field(gt=0)] = 0.3
    scale: Annotated[float, Field(gt=0)] = 0.1  # the deviation of the factors at the start

    def step_cost(self, setup: Setup) -> float:
        return 0.6 + 1.2 * -(-self.rank // HALF)

    def first_weights(self, setup: Setup, parts: Problem) -> np.ndarray:
        weights = np.zeros((len(parts), 1 + self.rank, setup.width), np.float32)
        random = np.random.RandomState(0)
        for factors, part in zip(weights[:, 1:, :-1], parts, strict=True):
            random.seed([self.seed, *part, self.rank])
            factors[:] = random.normal(0, self.scale, factors.shape)
        return weights

    def to_kernel_layout(self, weights: np.ndarray) -> np.ndarray:
        count, _, width = weights.shape
        by_part = aligned_zeros((count, -(-self.rank // HALF) + 1, padded(width), HALF))
        for tiles, model in zip(by_part, weights, strict=True):
            tiles[:-1] = as_tiles(model[1:])[: len(tiles) - 1]
            tiles[-1].flat[:width] = model[0]
        return by_part

    def from_kernel_layout(self, setup: Setup, weights: np.ndarray) -> np.ndarray:
        count, _, width, _ = weights.shape
        w = weights[:, -1].reshape(count, HALF, width)[:, :1]
        factors = weights[:, :-1].mT.reshape(count, -1, width)[:, : self.rank]
        return np.concatenate([w, factors], axis=1)[..., : setup.width]

    def call_kernel(self, setup: Setup, state: Arrays, batch: Batch, arrays: KernelState) -> None:
        sums = aligned_empty((state["weights"].shape[1] * LANES,))
        options = state["squared_gradients"], self.rate, self.epsilon
        train_fm(arrays, batch.rows, batch.steps, *options, sums)

    def score(self, setup: Setup, weights: np.ndarray, parts: Problem, rows: Rows) -> np.ndarray:
        tiles, scores = self.to_kernel_layout(weights), np.empty((rows.n_rows, len(weights)), "f4")
        score_fm(tiles, rows, aligned_empty((tiles.shape[1] * LANES,)), scores)
        return scores
