"""How a learning problem falls into independent parts, and how their scores make a prediction."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from dospa.kernels.steps import Steps

# The scores of this many parts take at most 19 MB. Those of all pairs of 256 classes take 1 GB.
_GROUP_SIZE = 576


def rate(count: Any, total: Any) -> np.ndarray:
    """NaN where the count is missing, which is negative, or is out of nothing."""
    is_known = np.asarray((count >= 0) & (np.asarray(total) > 0))
    return np.divide(count, total, out=np.full(is_known.shape, np.nan), where=is_known)


def of_classes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Which labels are among the classes. With no classes, as in regression, all are."""
    if not len(classes):
        return np.ones(len(labels), bool)
    if len(classes) == 2:  # faster than a table
        return (labels == int(classes[0])) | (labels == int(classes[1]))
    return np.bincount(classes, minlength=classes[-1] + 2).astype(bool).take(labels, mode="clip")


class Problem(ABC):
    """Some or all of the parts of a problem. Each part is a model of its own.

    Iterating gives each part as two whole numbers, which identify it. A binary part is `(i, j)`:
    class `i` against class `j` or the rest, where class `i`'s examples have the sign `y = +1`.
    `len` counts the parts.

    Attributes:
        kind: `"ovo"`, `"ovr"`, `"joint"` or `"regression"`.
        array: The sides as an array of shape (part, 2).
        classes: The classes whose examples the parts learn from, in rising order.
    """

    kind: ClassVar[str]
    part_kind: ClassVar[str]  # what a learner must have among its `problems`
    noun: ClassVar[str] = "part"  # what results and messages call a part
    baselines: ClassVar[tuple[str, str]]  # the names of the two that `prequential_tally` gives
    classes: np.ndarray

    def __init__(self, sides: ArrayLike) -> None:
        self.array = np.array(sides, np.int64).reshape(-1, 2)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return ((first, second) for first, second in self.array.tolist())

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and np.array_equal(self.array, other.array)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return type(self), (self.array,)

    def take(self, parts: ArrayLike | slice) -> Self:
        """The problem with only the parts of these numbers."""
        return type(self)(self.array[parts if isinstance(parts, slice) else np.asarray(parts)])

    def places_in(self, later: "Problem") -> np.ndarray:
        """The numbers of these parts in the problem that more classes make of this one."""
        return np.arange(len(self))

    @property
    def outputs(self) -> "Problem":
        """A problem with a part for each score."""
        return self

    @property
    def n_scores(self) -> int:
        """How many scores a row gets."""
        return len(self.outputs)

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What a plan and a summary say of it."""

    @abstractmethod
    def names(self, classes: Sequence[str]) -> list[str]:
        """What users call each part, given the names of all classes."""

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """What each part learns from each example, as float32 (part, example), or else NaN."""
        return labels.astype(np.float32)[None]

    def steps(self, labels: np.ndarray, first_row: int) -> Steps:
        """List each part's rows and targets, in the form that compiled kernels take.

        Args:
            labels: The labels of consecutive rows, which must all be among `classes`.
            first_row: The number of the first of those rows.
        """
        rows = np.arange(first_row, first_row + len(labels), dtype=np.int32)
        return Steps.of_all(rows, self.targets(labels))

    def sizes(self, labels: np.ndarray) -> np.ndarray:
        """How many of these examples each part has."""
        return np.full(len(self), len(labels))

    @property
    def steps_per_row(self) -> int:
        """How many scores training takes of an example, as a mean over the classes."""
        return self.n_scores

    def largest_weights(self, class_weights: np.ndarray | None) -> np.ndarray:
        """The largest weight among each part's classes, or 0 if they have none."""
        return np.full(len(self), 0.0 if class_weights is None else class_weights.max())

    def cut(self, sizes: Sequence[int]) -> list[np.ndarray]:
        """The parts' numbers in groups of these sizes, each of which reads few classes."""
        return np.split(np.arange(len(self)), np.cumsum(sizes[:-1], dtype=int))

    @cached_property
    def groups(self) -> list[tuple[np.ndarray, Self]]:
        """Groups that are small enough to score at once, each with the numbers of its parts."""
        sizes = [min(_GROUP_SIZE, left) for left in range(len(self), 0, -_GROUP_SIZE)]
        return [(parts, self.take(parts)) for parts in self.cut(sizes)]

    @abstractmethod
    def nothing_seen(self, n_classes: int) -> np.ndarray:
        """The statistics of the labels, before any has come."""

    @abstractmethod
    def observe(self, seen: np.ndarray, labels: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Add a batch's labels to the statistics, and return the labels that learners get."""

    @abstractmethod
    def tally(self, scores: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Sum up the scores (example, score), so that tallies add up exactly in any order."""

    @abstractmethod
    def prequential_tally(
        self, scores: np.ndarray, seen: np.ndarray, labels: np.ndarray, learned: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Tally scores that were taken during a batch, and predict by the `baselines` too.

        Args:
            scores: The scores (example, score).
            seen: The statistics of the labels before the batch.
            labels: The labels of the batch.
            learned: How many of those had been learned when each example was scored.
        """

    @abstractmethod
    def empty_tally(self, n_models: int, n_examples: int) -> np.ndarray:
        """The tallies of no parts. The examples are on the last axis."""

    @abstractmethod
    def add_tally(self, total: np.ndarray, group: Self, tally: np.ndarray) -> None:
        """Add the `tally` of a `group` of these parts to their `total`."""

    @abstractmethod
    def predict(self, tally: np.ndarray) -> np.ndarray:
        """The label of each example."""

    @property
    def can_predict(self) -> bool:
        """Whether these parts are enough for a prediction."""
        return True

    @abstractmethod
    def part_errors(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """For each part, how many of its examples it gets wrong."""

    @abstractmethod
    def losses(self, predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """What an error is made of: a mistake, or a squared residual."""

    def error(self, loss: Any, size: Any) -> np.ndarray:
        """From the total loss of so many examples: the share of mistakes, or the RMSE."""
        return rate(loss, size)

    def test_mistakes(
        self, errors: np.ndarray, part_errors: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, int]:
        """The total loss behind a test error, and how many decisions it is out of.

        That is the `errors` of the predictions, or else the `part_errors` (…, part), pooled.
        """
        if self.can_predict:
            return errors, len(labels)
        return part_errors.sum(axis=-1), int(self.sizes(labels).sum())
