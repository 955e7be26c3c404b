"""Linear PA (Crammer et al., 2006). A model is one weight vector for each pair."""

from typing import ClassVar

import numpy as np

from dospa.kernels.linear import train_linear
from dospa.kernels.rows import Rows, aligned_zeros, padded
from dospa.learners.base import Arrays, Setup
from dospa.learners.batch import Batch, Pairs
from dospa.learners.pa.base import PassiveAggressive
from dospa.learners.rows import as_tiles, products


class Linear(PassiveAggressive):
    default_c: ClassVar = 0.3

    def step_cost(self, setup: Setup) -> float:
        return 0.6

    def _first_weights(self, setup: Setup, pairs: Pairs) -> np.ndarray:
        return np.zeros((len(pairs), setup.width), np.float32)

    def to_kernel_layout(self, weights: np.ndarray) -> np.ndarray:
        whole_vectors = aligned_zeros((len(weights), padded(weights.shape[1])))
        whole_vectors[:, : weights.shape[1]] = weights
        return whole_vectors

    def from_kernel_layout(self, setup: Setup, weights: np.ndarray) -> np.ndarray:
        return weights[:, : setup.width]

    def train(self, setup: Setup, state: Arrays, batch: Batch) -> np.ndarray:
        weights, lag, age = state["weights"], state["lag"], state["age"]
        counts = np.zeros((len(weights), 2), np.int64)
        train_linear(weights, lag, age, batch.rows, batch.steps, *self.aggressiveness, counts)
        return counts

    def score(self, setup: Setup, weights: np.ndarray, pairs: Pairs, rows: Rows) -> np.ndarray:
        scores = np.empty((rows.n_rows, len(weights)), np.float32)
        for part, product in products(as_tiles(weights), rows):
            scores[part] = product[:, : len(weights)]
        return scores
