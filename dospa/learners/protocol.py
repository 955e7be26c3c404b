"""The protocol that every learner follows, dospa's own and its users' alike."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from dospa.errors import DospaError
from dospa.kernels.rows import Rows
from dospa.learners.batch import Batch, Pairs
from dospa.settings import Seed, Settings

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Setup:
    """What a learner knows of the data before it trains."""

    width: int  # the length of a row z, whose last item is the bias
    bias: float
    n_classes: int = 2
    centred: bool = False  # whether the features have mean zero
    prepared: Arrays = field(default_factory=dict)  # what `Learner.prepare` returned
    # For what a learner derives from `prepared` and can derive again. It is never saved.
    cache: dict[Any, Any] = field(default_factory=dict, init=False, compare=False, repr=False)


class NotFiniteError(DospaError):
    """A model overflowed. `pair` indexes the pairs that the learner was given."""

    def __init__(self, pair: int, advice: str = "") -> None:
        super().__init__(pair, advice)
        self.pair, self.advice = pair, advice

    def __str__(self) -> str:
        return f"the model stopped being finite{self.advice and '; '}{self.advice}"


class Learner(Settings):
    """One independent binary classifier for each pair of classes. The fields are its options.

    State is a dict of arrays whose first axis runs over pairs, so that dospa can regroup and save
    it. A pair's state must depend on that pair's examples alone, not on how they are batched.
    """

    models: ClassVar[tuple[str, ...]] = ("last",)
    # Whether `prepare` should be called.
    needs_sample: ClassVar[bool] = False
    # What to try when a model overflows.
    overflow_advice: ClassVar[str] = ""

    seed: Seed = 0

    def prepare(self, setup: Setup, sample: Batch) -> Arrays:
        """Derive arrays that all pairs share, such as a kernel basis, from the first examples."""
        return {}

    @abstractmethod
    def start(self, setup: Setup, pairs: Pairs) -> Arrays:
        """The state before any example."""

    @abstractmethod
    def train(self, setup: Setup, state: Arrays, batch: Batch) -> np.ndarray:
        """Update `state` in place. Return the mistakes and the updates, of shape (pair, 2)."""

    @abstractmethod
    def snapshot(self, setup: Setup, state: Arrays, pairs: Pairs, position: int) -> Arrays:
        """The weights (pair, …) of each of `models`. This must leave `state` as it is."""

    @abstractmethod
    def score(self, setup: Setup, weights: np.ndarray, pairs: Pairs, rows: Rows) -> np.ndarray:
        """Scores (row, pair). A score of 0 or more votes for the pair's first class."""

    def step_cost(self, setup: Setup) -> float:
        """The time of a step, roughly, where rank 8 DoS is 1. It only guides the scheduling."""
        return 1.0

    def state_bytes(self, setup: Setup) -> int:
        """The size of one pair's state, for the plan. It is asked for before `prepare`."""
        if self.needs_sample:
            return 0
        return sum(array.nbytes for array in self.start(setup, Pairs(((0, 1),))).values())

    def check_finite(self, *arrays: np.ndarray) -> None:
        """Raise `NotFiniteError` for the first pair with an infinity or a NaN."""
        for array in arrays:
            finite = np.isfinite(array).reshape(len(array), -1).all(axis=1)
            if not finite.all():
                raise NotFiniteError(int(finite.argmin()), self.overflow_advice)
