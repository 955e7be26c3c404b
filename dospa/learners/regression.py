"""Regression: one part, whose score is the target in standard deviations from its mean.

Each target is standardised by the statistics of the targets up to it, so nothing looks ahead.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from dospa.kernels.labels import COUNT, LAST, MEAN, SQUARES, running_moments
from dospa.learners.problem import Problem


def mean_and_deviation(seen: np.ndarray) -> tuple[float, float]:
    return seen[MEAN], np.sqrt(seen[SQUARES] / max(seen[COUNT], 1))


def unscaled() -> np.ndarray:
    """Statistics that leave targets as they are: their huge count holds them at 0 and 1."""
    return np.array([1e300, 0, 1e300, 0])


class Regression(Problem):
    kind = part_kind = "regression"
    baselines, classes = ("mean", "last"), np.zeros(0, np.int64)

    def describe(self) -> dict[str, Any]:
        return {"task": "regression"}

    def names(self, classes: Sequence[str]) -> list[str]:
        return ["all"]

    def nothing_seen(self, n_classes: int) -> np.ndarray:
        return np.zeros(4)

    def observe(self, seen: np.ndarray, labels: np.ndarray, positions: np.ndarray) -> np.ndarray:
        running_moments(seen, labels, moments := np.empty((2, len(labels))))
        return (labels - moments[0]) / np.where(moments[1] > 0, moments[1], 1)

    def tally(self, scores: np.ndarray, seen: np.ndarray) -> np.ndarray:
        mean, deviation = mean_and_deviation(seen)
        return mean + deviation * scores[:, 0].astype(np.float64)

    def prequential_tally(
        self, scores: np.ndarray, seen: np.ndarray, labels: np.ndarray, learned: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        running_moments(seen.copy(), labels, moments := np.empty((2, len(labels))))
        mean, deviation = np.column_stack([mean_and_deviation(seen), moments])[:, learned]
        last = np.append(seen[LAST], labels)[learned]
        return mean + deviation * scores[:, 0], np.array([mean, last])

    def empty_tally(self, n_models: int, n_examples: int) -> np.ndarray:
        return np.zeros((n_models, n_examples))

    def add_tally(self, total: np.ndarray, group: Self, tally: np.ndarray) -> None:
        total += tally

    def predict(self, tally: np.ndarray) -> np.ndarray:
        return tally

    def part_errors(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.zeros(1, np.int64)

    def losses(self, predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.square(predictions - labels)

    def error(self, loss: Any, size: Any) -> np.ndarray:
        return np.sqrt(super().error(loss, size))


REGRESSION = Regression((0, 0))
