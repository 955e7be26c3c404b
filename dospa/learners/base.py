"""The protocol that every learner follows, dospa's own and its users' alike."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from dospa.errors import DospaError
from dospa.kernels.rows import Rows
from dospa.learners.batch import ONE_PAIR, Batch, Pairs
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
    # Whether the data is sparse. The width then counts only the features that training uses.
    sparse: bool = False
    # For what a learner derives from `prepared` and can derive again. It is never saved.
    cache: dict[Any, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}}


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
    Only the four abstract methods must be defined.
    """

    models: ClassVar[tuple[str, ...]] = ("last",)  # what `snapshot` returns
    default_model: ClassVar[str | None] = None  # the one that reports and predictions use
    measures: ClassVar[tuple[str, ...]] = ()  # what `take_measures` returns
    merge_methods: ClassVar[tuple[str, ...]] = ()  # what `merge_weights` returns
    model_options: ClassVar[tuple[str, ...]] = ()  # those without which weights have no meaning
    needs_sample: ClassVar[bool] = False  # whether to call `prepare`
    overflow_advice: ClassVar[str] = ""  # what to try when a model stops being finite

    seed: Seed = 0
    # Adds the models `naive`, `average` and `tail`: means of the first model over time.
    time_averages: bool = False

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

    def prepare(self, setup: Setup, sample: Batch) -> Arrays:
        """Derive arrays that all pairs share, such as a kernel basis, from the first examples."""
        return {}

    def start_from(self, setup: Setup, pairs: Pairs, weights: np.ndarray) -> Arrays:
        """The state whose first model has these weights (pair, …), for training to go on from."""
        raise DospaError(f"{type(self).__name__} does not define start_from")

    def take_measures(self, setup: Setup, state: Arrays) -> Arrays:
        """One number a pair for each of `measures`, such as a norm, or a sum kept in the state."""
        return {}

    def merge_weights(self, members: np.ndarray) -> Arrays:
        """Weights (pair, …) for each of `merge_methods`, from those (member, pair, …) of seeds."""
        return {}

    def canonical_form(self, weights: np.ndarray) -> np.ndarray:
        """Where many weights give one classifier, the ones that stand for it in an average."""
        return weights

    def align_weights(self, weights: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """The same classifiers, as close to `reference` as the canonical form allows."""
        return weights

    def leading_factors(self, weights: np.ndarray) -> np.ndarray | None:
        """Vectors (pair, side, vector, width) for the report to draw, the largest first."""
        return None

    @property
    def reported_rank(self) -> int:
        """The learner's place on the report's axis of ranks, or 0 for none."""
        return rank if isinstance(rank := getattr(self, "rank", 0), int) else 0

    def default_options(self, setup: Setup) -> dict[str, Any]:
        """Values for the options that were left as None. Saved files keep them."""
        return {}

    def resolved(self, setup: Setup) -> Self:
        defaults = self.default_options(setup).items()
        return self.model_copy(update={k: v for k, v in defaults if getattr(self, k) is None})

    def export_state(self, setup: Setup, state: Arrays) -> Arrays:
        """The state as files hold it, if `train` keeps it in a layout that may change."""
        return state

    def import_state(self, setup: Setup, state: Arrays) -> Arrays:
        """The inverse of `export_state`."""
        return state

    def step_cost(self, setup: Setup) -> float:
        """The time of a step, roughly, where rank 8 DoS is 1. It only guides the scheduling."""
        return 1.0

    def state_bytes(self, setup: Setup) -> int:
        """The size of one pair's state, for the plan. It is asked for before `prepare`."""
        if self.needs_sample:
            return 0
        return sum(array.nbytes for array in self.start(setup, ONE_PAIR).values())

    def prepared_bytes(self, setup: Setup) -> int:
        """What a worker needs for the arrays from `prepare`, for the plan."""
        return 0

    def check_finite(self, *arrays: np.ndarray) -> None:
        """Raise `NotFiniteError` for the first pair with an infinity or a NaN."""
        for array in arrays:
            finite = np.isfinite(array).reshape(len(array), -1).all(axis=1)
            if not finite.all():
                raise NotFiniteError(int(finite.argmin()), self.overflow_advice)
