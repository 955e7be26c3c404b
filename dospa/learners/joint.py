"""Joint classification: one part, with a score for each class. The largest wins."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from dospa.kernels.labels import COUNT
from dospa.learners.classification import LOWEST, Classification
from dospa.learners.one_vs_rest import OneVsRest


class Joint(Classification):
    """The sides of its part are `(0, n_classes)`."""

    kind = part_kind = "joint"

    def __init__(self, sides: ArrayLike) -> None:
        super().__init__(sides)
        self.classes = np.arange(self.array[0, 1])

    @classmethod
    def of(cls, n_classes: int) -> Self:
        return cls((0, n_classes))

    @cached_property
    def outputs(self) -> OneVsRest:
        return OneVsRest.of(len(self.classes))

    def names(self, classes: Sequence[str]) -> list[str]:
        return ["all"]

    def parts_of(self, label: int) -> np.ndarray:
        return np.zeros(1, int)

    def margins(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        is_label = labels[:, None] == self.classes
        return (scores[is_label] - np.where(is_label, LOWEST, scores).max(axis=1))[:, None]

    def part_errors(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.array([np.count_nonzero(scores.argmax(axis=1) != labels)])

    def class_scores(self, scores: np.ndarray, seen: np.ndarray) -> np.ndarray:
        return scores if seen[COUNT].all() else np.where(seen[COUNT], scores, LOWEST)

    def tally(self, scores: np.ndarray, seen: np.ndarray) -> np.ndarray:
        return self.class_scores(scores, seen).argmax(axis=1).astype(np.int16)

    def empty_tally(self, n_models: int, n_examples: int) -> np.ndarray:
        return np.zeros((n_models, n_examples), np.int16)

    def add_tally(self, total: np.ndarray, group: Self, tally: np.ndarray) -> None:
        total += tally

    def predict(self, tally: np.ndarray) -> np.ndarray:
        return tally
