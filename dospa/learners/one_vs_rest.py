"""One-vs-rest classification: a part for each class, which learns from every example.

The largest score wins, and a tie goes to the lower class.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from dospa.kernels.labels import COUNT
from dospa.learners.classification import LOWEST, Classification

_CLASS_BITS = 16


class OneVsRest(Classification):
    """The sides of a part are `(i, n_classes)`: the rest has the number after the last class."""

    kind = "ovr"

    def __init__(self, sides: ArrayLike) -> None:
        super().__init__(sides)
        self.classes = np.arange(self.array[0, 1])

    @classmethod
    def of(cls, n_classes: int) -> Self:
        return cls(np.column_stack([np.arange(n_classes), np.full(n_classes, n_classes)]))

    def names(self, classes: Sequence[str]) -> list[str]:
        return [f"{classes[first]}-rest" for first, _ in self]

    def parts_of(self, label: int) -> np.ndarray:
        return np.arange(len(self))

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return np.where(self.array[:, :1].astype(np.int16) == labels, np.float32(1), np.float32(-1))

    def part_errors(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.count_nonzero((scores >= 0) != (labels[:, None] == self.array[:, 0]), axis=0)

    def tally(self, scores: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """The best score and its class in one integer, which is larger for a better score."""
        scores = self.class_scores(scores, seen).astype(np.float32, copy=False)
        best = scores.argmax(axis=1)
        bits = scores[np.arange(len(best)), best].view(np.int32).astype(np.int64)
        ordered = np.where(bits < 0, -(bits & 0x7FFF_FFFF), bits)  # integers in the floats' order
        return (ordered << _CLASS_BITS) - self.array[best, 0]

    def empty_tally(self, n_models: int, n_examples: int) -> np.ndarray:
        return np.full((n_models, n_examples), np.iinfo(np.int64).min)

    def add_tally(self, total: np.ndarray, group: Self, tally: np.ndarray) -> None:
        np.maximum(total, tally, out=total)

    def predict(self, tally: np.ndarray) -> np.ndarray:
        return (-tally % 2**_CLASS_BITS).astype(np.int16)

    def class_scores(self, scores: np.ndarray, seen: np.ndarray) -> np.ndarray:
        is_seen = seen[COUNT, self.array[:, 0]]
        return scores if is_seen.all() else np.where(is_seen, scores, LOWEST)

    @property
    def can_predict(self) -> bool:
        return len(self) == len(self.classes)
