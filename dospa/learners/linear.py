"""Linear PA (Crammer et al., 2006). A model is one weight vector for each pair."""

from typing import ClassVar

import numpy as np

from dospa.kernels.linear import train_linear
from dospa.kernels.rows import Rows, aligned_zeros, padded
from dospa.learners.averaging import PassiveAggressive
from dospa.learners.batch import Batch, Pairs
from dospa.learners.protocol import Arrays, Setup
from dospa.learners.rows import as_tiles, products


class Linear(PassiveAggressive):
    usual_cost: ClassVar = 0.3

    def step_cost(self, setup: Setup) -> float:
        return 0.6

    def _first_weights(self, setup: Setup, pairs: Pairs) -> np.ndarray:
        return aligned_zeros((len(pairs), padded(setup.width)))

    def _unpad(self, setup: Setup, weights: np.ndarray) -> np.ndarray:
        return weights[:, : setup.width]

    def _step(self, state: Arrays, batch: Batch, counts: np.ndarray) -> None:
        weights, lag, age = state["weights"], state["lag"], state["age"]
        train_linear(weights, lag, age, batch.rows, batch.steps, *self.costs, counts)

    def score(self, setup: Setup, weights: np.ndarray, pairs: Pairs, rows: Rows) -> np.ndarray:
        scores = np.empty((len(rows.squared_norm), len(weights)), np.float32)
        for part, product in products(as_tiles(weights), rows):
            scores[part] = product[:, : len(weights)]
        return scores
