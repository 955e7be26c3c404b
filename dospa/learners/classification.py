"""What the problems of classes share. A class that training has not seen loses to every other."""

from abc import abstractmethod
from typing import Any

import numpy as np

from dospa.kernels.labels import COUNT, LATEST, count_classes, running_majority
from dospa.learners.problem import Problem

LOWEST = np.finfo(np.float32).min


class Classification(Problem):
    part_kind, baselines = "binary", ("majority", "last")

    def describe(self) -> dict[str, Any]:
        return {"task": "classification", "multiclass": self.kind, f"{self.noun}s": len(self)}

    def nothing_seen(self, n_classes: int) -> np.ndarray:
        return np.zeros((2, n_classes), np.int64)

    def observe(self, seen: np.ndarray, labels: np.ndarray, positions: np.ndarray) -> np.ndarray:
        count_classes(seen, labels, positions)
        return labels

    def prequential_tally(
        self, scores: np.ndarray, seen: np.ndarray, labels: np.ndarray, learned: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        baselines = np.empty((2, len(labels) + 1), np.int16)
        baselines[:, 0] = seen[[COUNT, LATEST]].argmax(axis=1) if seen.any() else -1
        baselines[1, 1:] = labels
        running_majority(seen[COUNT].copy(), labels, baselines[0])
        unseen = np.flatnonzero([] if seen[COUNT].all() else seen[COUNT].take(labels) == 0)
        firsts = np.sort(unseen[np.unique(labels[unseen], return_index=True)[1]])
        first, *others = np.split(scores, learned.searchsorted(firsts, "right"))
        tallies, seen = [self.tally(first, seen)], seen.copy()
        for label, stretch in zip(labels[firsts], others, strict=True):
            seen[COUNT, label] = 1
            tallies.append(self.tally(stretch, seen))
        return np.concatenate(tallies, axis=-1), baselines.take(learned, axis=1)

    def losses(self, predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return predictions != labels

    @abstractmethod
    def parts_of(self, label: int) -> np.ndarray:
        """The numbers of the parts that learn from a class."""

    def margins(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """By how much each part is right about each example: (example, part)."""
        return scores * self.targets(labels).T

    @abstractmethod
    def class_scores(self, scores: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """From the scores (example, score), scores (example, class) whose largest is predicted."""

    def logits(self, scores: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Class scores on a scale that suits a softmax. The largest is that of the prediction."""
        return self.class_scores(scores, seen)
