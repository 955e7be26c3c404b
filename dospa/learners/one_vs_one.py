"""One-vs-one classification: a part for each pair of classes.

Each pair gives one vote, to its first class if the score is 0 or more. A tie goes to the larger
sum of signed s/(1 + |s|), and then to the lower class.
"""

from collections.abc import Sequence
from functools import cached_property
from math import ceil, comb, sqrt
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from dospa.errors import DospaError
from dospa.kernels.labels import COUNT
from dospa.kernels.steps import Steps
from dospa.kernels.votes import VOTE, cast_votes, count_errors, list_steps
from dospa.learners.classification import LOWEST, Classification
from dospa.learners.problem import Problem


class Pairs(Classification):
    """The `Problem` of one-vs-one, whose parts are pairs `(i, j)` of class numbers with `i < j`.

    Args:
        pairs: The pairs, as tuples or as an array of shape (pair, 2).
    """

    kind, noun = "ovo", "pair"

    def __init__(self, pairs: ArrayLike) -> None:
        super().__init__(pairs)
        self.classes = np.unique(self.array)

    @classmethod
    def of(cls, n_classes: int) -> Self:
        """All pairs of so many classes."""
        return cls(np.column_stack(np.triu_indices(n_classes, 1)))

    @classmethod
    def named(cls, names: Sequence[str], classes: Sequence[str]) -> Self:
        """The pairs that users name as `4-9`, in either order."""
        numbers, pairs = {name: number for number, name in enumerate(classes)}, set()
        for name in map(str.strip, names):
            # A class's name may hold a hyphen too, so try each one.
            splits = ((name[:k], name[k + 1 :]) for k, sign in enumerate(name) if sign == "-")
            known = (split for split in splits if len(numbers.keys() & split) == 2)
            found = {tuple(sorted(numbers[side] for side in split)) for split in known}
            if len(found) != 1:
                raise DospaError(
                    f"pairs: {name!r} does not name two different classes,"
                    f" as {classes[0]}-{classes[1]} does"
                )
            pairs |= found
        return cls(sorted(pairs))

    def names(self, classes: Sequence[str]) -> list[str]:
        return [f"{classes[first]}-{classes[second]}" for first, second in self]

    def places_in(self, later: Problem) -> np.ndarray:
        """The one pair of two classes is also the first class against the rest."""
        keys, later_keys = (problem.array @ [2**16, 1] for problem in (self, later))
        return later_keys.searchsorted(keys)

    @cached_property
    def _by_class(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of each class, padded with -1, and its sign in each."""
        counts = np.bincount(self.array.ravel())
        pairs = np.full((len(counts), counts.max()), -1)
        signs = np.zeros(pairs.shape, np.float32)
        order = np.argsort(self.array.ravel(), kind="stable")
        label = self.array.ravel()[order]
        column = np.arange(len(label)) - label.searchsorted(label)
        pairs[label, column], signs[label, column] = order // 2, 1 - 2 * (order % 2)
        return pairs, signs

    def parts_of(self, label: int) -> np.ndarray:
        return np.nonzero(self.array == label)[0]

    def targets(self, labels: np.ndarray) -> np.ndarray:
        first, second = self.array.T.astype(np.int16)[..., None]
        signs = np.subtract(first == labels, second == labels, dtype=np.float32)
        signs[signs == 0] = np.nan
        return signs

    def steps(self, labels: np.ndarray, first_row: int) -> Steps:
        offsets = np.zeros(len(self) + 1, np.int64)
        np.cumsum(self.sizes(labels), out=offsets[1:])
        steps = Steps(offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32))
        list_steps(labels, first_row, *self._by_class, offsets[:-1].copy(), steps)
        return steps

    def sizes(self, labels: np.ndarray) -> np.ndarray:
        if len(self) == 1:  # faster than counting every class
            ((first, second),) = self
            return np.array([np.count_nonzero((labels == first) | (labels == second))])
        return np.add(*np.bincount(labels, minlength=self.classes[-1] + 1).take(self.array.T))

    @property
    def steps_per_row(self) -> int:
        return 2 * len(self) // len(self.classes)

    def largest_weights(self, class_weights: np.ndarray | None) -> np.ndarray:
        return np.zeros(len(self)) if class_weights is None else class_weights[self.array].max(1)

    def cut(self, sizes: Sequence[int]) -> list[np.ndarray]:
        """Tile the (i, j) triangle, so that each group needs few classes."""
        first, second = self.array.T
        order = np.lexsort((first, second, first // ceil(sqrt(len(self) / len(sizes)))))
        return [np.sort(order[group]) for group in super().cut(sizes)]

    def part_errors(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        errors, scores = np.zeros(len(self), np.int64), np.ascontiguousarray(scores, np.float32)
        count_errors(scores, np.ascontiguousarray(labels, np.int16), *self._by_class, errors)
        return errors

    def tally(self, scores: np.ndarray, seen: np.ndarray) -> np.ndarray:
        has_first, has_second = seen[COUNT, self.array.T] > 0
        if not (has_first & has_second).all():
            scores = np.where(has_first & has_second, scores, np.where(has_second, -1, 1))
        tally = np.zeros((len(self.classes), len(scores)), np.int64)
        columns = self.classes.searchsorted(self.array)
        cast_votes(np.ascontiguousarray(scores, np.float32), columns, tally)
        return tally

    def empty_tally(self, n_models: int, n_examples: int) -> np.ndarray:
        return np.zeros((n_models, len(self.classes), n_examples), np.int64)

    def add_tally(self, total: np.ndarray, group: Self, tally: np.ndarray) -> None:
        for source, target in enumerate(self.classes.searchsorted(group.classes)):
            total[..., target, :] += tally[..., source, :]

    def predict(self, tally: np.ndarray) -> np.ndarray:
        # Faster than `argmax`, which would go through the classes of one example at a time.
        is_best = tally == tally.max(axis=-2, keepdims=True)
        last = np.int16(self.classes[-1])
        return last - (is_best * (last - self.classes.astype(np.int16))[:, None]).max(axis=-2)

    def class_scores(self, scores: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Each class's votes, plus a fraction that breaks ties."""
        return self.tally(scores, seen).T / VOTE

    def logits(self, scores: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Half of each class's worst margin against another. Only a clear winner's is above 0."""
        is_seen, logits = seen[COUNT] > 0, np.empty((len(scores), len(self.classes)), np.float32)
        for k, label in enumerate(self.classes):
            pairs, side = np.nonzero((self.array == label) & is_seen[self.array[:, ::-1]])
            margins = scores[:, pairs] * (0.5 - side).astype(np.float32)
            logits[:, k] = margins.min(axis=1, initial=1e30) if is_seen[label] else LOWEST
        # Where the pairs' votes go in a circle, the class that is predicted takes the top place.
        row, top = np.arange(len(logits)), logits.argmax(axis=1)
        winner = self.classes.searchsorted(self.predict(self.tally(scores, seen)))
        logits[row, top], logits[row, winner] = logits[row, winner], logits[row, top]
        return logits

    @property
    def can_predict(self) -> bool:
        return len(self) == comb(len(self.classes), 2)
