"""How a learning problem falls into independent parts, and how their scores make a prediction."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from dospa.kernels.steps import Steps

# The scores of this many parts take at most 19 MB. Those of all pairs of 256 classes take 1 GB.
_GROUP_SIZE = 576


class Problem(ABC):
    """Some or all of the parts of a problem. Each part is a binary classifier of its own.

    Iterating gives each part as `(i, j)`: class `i` against class `j` or the rest. Class `i`'s
    examples have the sign `y = +1`. `len` counts the parts.

    Attributes:
        array: The sides as an array of shape (part, 2).
        classes: The classes whose examples the parts learn from, in rising order.
    """

    multiclass: ClassVar[str]  # the value of the spec key
    noun: ClassVar[str] = "part"  # what results and messages call a part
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

    @abstractmethod
    def names(self, classes: Sequence[str]) -> list[str]:
        """What users call each part, given the names of all classes."""

    @abstractmethod
    def parts_of(self, label: int) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the parts that learn from a class, and its sign in each."""

    @abstractmethod
    def steps(self, labels: np.ndarray, first_row: int) -> Steps:
        """List each part's rows and signs, in the form that compiled kernels take.

        Args:
            labels: The labels of consecutive rows, which must all be among `classes`.
            first_row: The number of the first of those rows.
        """

    @abstractmethod
    def sizes_from(self, class_sizes: np.ndarray) -> np.ndarray:
        """How many examples each part has, from counts (…, class)."""

    def sizes(self, labels: np.ndarray) -> np.ndarray:
        return self.sizes_from(np.bincount(labels, minlength=self.classes[-1] + 1))

    @cached_property
    def steps_per_row(self) -> int:
        """How many parts learn from an example, as a mean over the classes."""
        return int(self.sizes(self.classes).sum()) // len(self.classes)

    def cut(self, sizes: Sequence[int]) -> list[np.ndarray]:
        """The parts' numbers in groups of these sizes, each of which reads few classes."""
        return np.split(np.arange(len(self)), np.cumsum(sizes[:-1], dtype=int))

    @cached_property
    def groups(self) -> list[tuple[np.ndarray, Self]]:
        """Groups that are small enough to score at once, each with the numbers of its parts."""
        sizes = [min(_GROUP_SIZE, left) for left in range(len(self), 0, -_GROUP_SIZE)]
        return [(parts, self.take(parts)) for parts in self.cut(sizes)]

    @abstractmethod
    def tally(self, scores: np.ndarray, seen_classes: np.ndarray) -> np.ndarray:
        """Sum up the scores (example, part) as integers, so that tallies add up in any order.

        A class that training has not seen loses to every other.
        """

    @abstractmethod
    def empty_tally(self, n_models: int, n_examples: int) -> np.ndarray:
        """The tallies of no parts. The examples are on the last axis."""

    @abstractmethod
    def add_tally(self, total: np.ndarray, group: Self, tally: np.ndarray) -> None:
        """Add the `tally` of a `group` of these parts to their `total`."""

    @abstractmethod
    def predict(self, tally: np.ndarray) -> np.ndarray:
        """The class of each example."""

    @abstractmethod
    def class_scores(self, scores: np.ndarray, seen_classes: np.ndarray) -> np.ndarray:
        """From the scores (example, part), scores (example, class) whose largest is predicted."""

    @property
    @abstractmethod
    def can_predict(self) -> bool:
        """Whether these parts are enough to choose among `classes`."""

    @abstractmethod
    def part_errors(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """For each part, how many of its examples it gets wrong."""

    def test_mistakes(
        self, errors: np.ndarray, part_errors: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, int]:
        """The mistakes behind a test error, and how many decisions they are out of.

        They are the `errors` of the predictions, or else the `part_errors` (…, part), pooled.
        """
        if self.can_predict:
            return errors, len(labels)
        return part_errors.sum(axis=-1), int(self.sizes(labels).sum())
