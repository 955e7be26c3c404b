"""The standard streams whose concept changes: SEA, a hyperplane, random RBF and Agrawal."""

from abc import abstractmethod
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from numpy.random import RandomState
from pydantic import Field

from dospa.data.alterations import Share
from dospa.data.schema.columns import Column, Schema
from dospa.data.source import BLOCK, DataInfo, Group, Source
from dospa.errors import DospaError
from dospa.naming import join_options
from dospa.settings import Count, Seed

_MOST_TEST_EXAMPLES = 10_000
_TRAIN, _TEST, _CONCEPT = range(3)  # each use of the seed gets separate random numbers
Width = Annotated[int, Field(ge=2, le=256)]


class Drifting(Source):
    """Two classes. The test set has the concept of the stream's end, and no noise."""

    size: Count = 100_000
    at: Count | None = None  # by default halfway
    over: Count = 1  # examples, in which the share of the new concept rises evenly
    before: Seed = 0
    after: Seed = 1
    noise: Share = 0.0  # the share of labels that are flipped
    seed: Seed = 0

    @property
    @abstractmethod
    def columns(self) -> list[str]: ...

    @abstractmethod
    def draw(
        self, random: RandomState, concept: int, position: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Examples of one concept, with a truth value for each label."""

    @property
    def turns(self) -> bool:
        """Whether each concept changes all the time."""
        return False

    @property
    def _change_at(self) -> int:
        return self.size // 2 if self.at is None else self.at

    @cached_property
    def info(self) -> DataInfo:
        if (end := self._change_at + self.over) > self.size:
            raise DospaError(f"the change ends at {end:,}, past the {self.size:,} examples of size")
        kind, columns = type(self).__name__.lower(), tuple(Column(name=n) for n in self.columns)
        return DataInfo(
            identity=join_options(kind, self.model_dump()),
            description=join_options(kind, self.model_dump(exclude_defaults=True)),
            classes=("0", "1"),
            n_features=len(columns),
            dtype="float32",
            input_schema=Schema(columns=columns, has_names=True, label_type="int", kind="table"),
            change_at=self._change_at if self.before != self.after else 0 if self.turns else None,
        )

    def length(self, group: Group) -> int:
        return self.size if group == "train" else min(_MOST_TEST_EXAMPLES, -(-self.size // 10))

    def examples(self, group: Group, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        is_test = group == "test"
        # A whole block is drawn, so that no example depends on the size.
        position = np.full(BLOCK, self.size - 1) if is_test else np.arange(start, start + BLOCK)
        random = RandomState([self.seed, _TEST if is_test else _TRAIN, start // BLOCK])
        (x, y), (new_x, new_y) = (self.draw(random, c, position) for c in (self.before, self.after))
        is_new = random.random_sample(BLOCK) * self.over < position - self._change_at + 1
        x[is_new], y[is_new] = new_x[is_new], new_y[is_new]
        y ^= random.random_sample(BLOCK) < (0 if is_test else self.noise)
        return x[: stop - start], y[: stop - start]


class SEA(Drifting):
    """Street and Kim (2001): whether two of three numbers add up to more than a threshold."""

    thresholds: ClassVar = 8, 9, 7, 9.5
    columns: ClassVar = ["x1", "x2", "x3"]

    before: Annotated[int, Field(ge=0, le=3)] = 2
    after: Annotated[int, Field(ge=0, le=3)] = 3

    def draw(
        self, random: RandomState, concept: int, position: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        x = random.uniform(0, 10, (len(position), 3))
        return x, x[:, 0] + x[:, 1] > self.thresholds[concept]


class _Numbered(Drifting):
    """Any number names a concept, which is drawn at random."""

    features: Width = 10

    @property
    def columns(self) -> list[str]:
        return [f"x{k + 1}" for k in range(self.features)]

    def _random_of(self, concept: int) -> RandomState:
        return RandomState([self.seed, _CONCEPT, concept])


class Hyperplane(_Numbered):
    """After Hulten, Spencer and Domingos (2001): the side of a plane through a cube's centre."""

    turn: Annotated[float, Field(ge=0, le=360)] = 0  # degrees for every 1,000 examples

    @property
    def turns(self) -> bool:
        return self.turn > 0

    def draw(
        self, random: RandomState, concept: int, position: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        normals = np.linalg.qr(self._random_of(concept).normal(size=(self.features, 2)))[0]
        x, angle = random.random_sample((len(position), self.features)), position * self.turn / 1000
        first, second = np.vecdot(x - 0.5, normals.T[:, None])
        return x, first * np.cos(np.radians(angle)) + second * np.sin(np.radians(angle)) > 0


class RBF(_Numbered):
    """Bifet and others (2009): clouds around centroids, each with a class, weight and spread."""

    centroids: Annotated[int, Field(ge=2, le=10_000)] = 50

    def draw(
        self, random: RandomState, concept: int, position: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        of_concept, count = self._random_of(concept), len(position)
        centres = of_concept.random_sample((self.centroids, self.features))
        weights, spreads = of_concept.random_sample((2, self.centroids))
        chosen = random.choice(self.centroids, count, p=weights / weights.sum())
        direction = random.normal(size=(count, self.features))
        distance = random.normal(0, spreads[chosen]) / np.linalg.norm(direction, axis=1)
        return centres[chosen] + distance[:, None] * direction, chosen % 2 == 1


def _within(value: np.ndarray, low: np.ndarray, span: int) -> np.ndarray:
    return (low <= value) & (value <= low + span)


class Agrawal(Drifting):
    """Agrawal, Imielinski and Swami (1993): ten rules that put a borrower in the first class."""

    columns: ClassVar = "salary commission age elevel car zipcode hvalue hyears loan".split()  # noqa: SIM905

    before: Annotated[int, Field(ge=0, le=9)] = 0
    after: Annotated[int, Field(ge=0, le=9)] = 1

    def draw(
        self, random: RandomState, concept: int, position: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        size = 4, len(position)
        salary, commission, value, loan = random.uniform(
            [[20e3], [10e3], [50e3], [0.0]], [[150e3], [75e3], [150e3], [500e3]], size
        )
        ranges = (20, 81), (0, 5), (1, 21), (0, 9), (1, 31)
        age, elevel, car, zipcode, years = (random.randint(*r, size[1]) for r in ranges)
        commission, value = commission * (salary < 75e3), value * (9 - zipcode)
        x = np.column_stack([salary, commission, age, elevel, car, zipcode, value, years, loan])
        return x, ~self.rule(concept, x)

    @staticmethod
    def rule(concept: int, x: np.ndarray) -> np.ndarray:
        salary, commission, age, elevel, _, _, value, years, loan = x.T
        salary, income, loan = salary / 1000, (salary + commission) / 1000, loan / 1000
        by_age = np.digitize(age, [40, 60]).choose
        suits_salary = _within(salary, by_age([50, 75, 25]), 50)
        suits_elevel = (by_age([0, 1, 2]) <= elevel) & (elevel <= by_age([1, 3, 4]))
        lowest_salary = np.where(suits_elevel, by_age([25, 50, 50]), by_age([50, 75, 25]))
        lowest_loan = np.where(suits_salary, by_age([100, 200, 300]), by_age([200, 300, 100]))
        equity = value / 1000 * np.maximum(years - 20, 0) / 10
        return [
            (age < 40) | (age >= 60),
            suits_salary,
            suits_elevel,
            _within(salary, lowest_salary, 50),
            _within(loan, lowest_loan, 200),
            _within(income, by_age([50, 75, 25]), 50),
            2 * income / 3 - loan / 5 > 20,
            2 * income / 3 - 5 * elevel > 20,
            2 * income / 3 - 5 * elevel - loan / 5 > 10,
            2 * income / 3 - 5 * elevel + equity / 5 > 10,
        ][concept]
