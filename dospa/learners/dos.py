"""Difference-of-squares PA (Saul, 2021). A model is the factors (2, rank, width) of each pair."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from dospa.kernels.dos import subtract_energies, train_dos
from dospa.kernels.llvm import HALF, LANES
from dospa.kernels.rows import Rows, aligned_empty, aligned_zeros, padded
from dospa.kernels.screen import screen_for
from dospa.learners import symmetry
from dospa.learners.averaging import PassiveAggressive
from dospa.learners.batch import Batch, Pairs
from dospa.learners.protocol import Arrays, Setup
from dospa.learners.rows import as_tiles, products

MOST_RANK = 1024


def _count_tiles(rank: int) -> int:
    return -(-2 * rank // HALF)


def to_kernel_layout(factors: np.ndarray) -> np.ndarray:
    """Each pair's tiles, in which the rows of U and of V take turns."""
    count, _, rank, width = factors.shape
    weights = aligned_zeros((count, _count_tiles(rank), padded(width), HALF))
    for tiles, own in zip(weights, factors, strict=True):
        tiles[:] = as_tiles(own.transpose(1, 0, 2).reshape(2 * rank, width))[: len(tiles)]
    return weights


class DoS(PassiveAggressive):
    usual_cost: ClassVar = 0.01  # α stays below 1, so on unit rows a c above 0.5 never binds

    rank: Annotated[int, Field(ge=1, le=MOST_RANK)] = 8
    # About the starting size of ‖Uz‖ and ‖Vz‖: by default 1, or 0.5 on centred features.
    scale: Annotated[float, Field(ge=0)] | None = None

    def step_cost(self, setup: Setup) -> float:
        return 0.3 + 0.35 * _count_tiles(self.rank)

    def _first_weights(self, setup: Setup, pairs: Pairs) -> np.ndarray:
        scale = self.scale if self.scale is not None else 0.5 if setup.centred else 1.0
        deviation = scale / np.sqrt(self.rank * (1 + setup.bias**2))
        factors = np.empty((len(pairs), 2, self.rank, setup.width), np.float32)
        for own, pair in zip(factors, pairs.array, strict=True):
            # RandomState, because NumPy promises never to change its stream.
            random = np.random.RandomState([self.seed, *pair, self.rank])
            own[:] = random.normal(0, deviation, own.shape)
        return to_kernel_layout(factors)

    def _unpad(self, setup: Setup, weights: np.ndarray) -> np.ndarray:
        columns = weights[:, :, : setup.width].transpose(0, 1, 3, 2)
        by_side = columns.reshape(len(weights), -1, 2, setup.width)
        return by_side[:, : self.rank].transpose(0, 2, 1, 3)

    def _step(self, state: Arrays, batch: Batch, counts: np.ndarray) -> None:
        weights, lag, age = state["weights"], state["lag"], state["age"]
        _, n_tiles, width, _ = weights.shape
        scratch = aligned_empty((n_tiles * LANES,)), screen_for(batch.rows, n_tiles, width)
        train_dos(weights, lag, age, batch.rows, batch.steps, *self.costs, counts, *scratch)

    def _canonical(self, models: np.ndarray) -> np.ndarray:
        return symmetry.canonical(models)

    def _align(self, models: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return symmetry.align(models.astype(np.float64, copy=False), reference.astype(np.float64))

    def score(self, setup: Setup, weights: np.ndarray, pairs: Pairs, rows: Rows) -> np.ndarray:
        scores = np.empty((len(rows.squared_norm), len(weights)), np.float32)
        for part, projections in products(as_tiles(weights.reshape(-1, setup.width)), rows):
            subtract_energies(projections, weights.shape[2], scores[part])
        return scores
