"""The protocol that every learner follows, dospa's own and its users' alike."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from dospa.errors import DospaError
from dospa.kernels.rows import Rows
from dospa.learners.batch import Batch
from dospa.learners.problem import Problem
from dospa.settings import Count, Seed, Settings

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Setup:
    """What a learner knows of the data before it trains.

    Attributes:
        width: The length of a row `z`, which is its features and then the bias.
        bias: The constant that is the last item of every row.
        n_classes: The number of classes in the data, which is 0 in regression.
        centred: Whether the features have mean zero.
        prepared: The arrays that `Learner.prepare` returned.
        sparse: Whether the data is sparse. `width` then counts only the features that training
            uses.
        class_weights: The weight of each class, or None.
        cache: A dict for whatever a learner derives from `prepared`. It is never saved or sent to
            another process, so the learner must be able to fill it again.
    """

    width: int
    bias: float
    n_classes: int = 2
    centred: bool = False
    prepared: Arrays = field(default_factory=dict)
    sparse: bool = False
    class_weights: np.ndarray | None = None
    cache: dict[Any, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}}


class NotFiniteError(DospaError):
    """A model overflowed. `part` indexes the parts that the learner was given."""

    def __init__(self, part: int, advice: str = "") -> None:
        super().__init__(part, advice)
        self.part, self.advice = part, advice

    def __str__(self) -> str:
        return f"the model stopped being finite{self.advice and '; '}{self.advice}"


class Learner(Settings):
    """The base class of learners, which train one model for each part of a problem.

    A subclass must define `start`, `train`, `snapshot` and `score`. Its pydantic fields are its
    options. Of the attributes below, the first three are options, and the rest are class variables.

    The *state* is a dict of arrays whose first axis runs over parts, so that dospa can regroup and
    save it. A part's state must depend on that part's examples alone, not on how they are batched.
    Wherever a method takes them, `setup` is the `Setup` of the data, and `parts` is the `Problem`
    that the first axis runs over. A joint model and a regression have one part.

    Attributes:
        seed: The seed of anything random. Combine it with the part.
        time_averages: Whether to add the models `naive`, `average` and `tail`, which are means of
            the first model over time.
        average_half_life: After how many of a part's examples an iterate's weight in `average`
            has halved. By default it never forgets.
        problems: What a part may be: `"binary"`, `"joint"` or `"regression"`.
        takes_weights: Whether `train` follows `batch.weights`.
        models: The names of the models that `snapshot` returns.
        default_model: The model that reports and predictions use. None means `average`, if there
            is one.
        measures: The names of the measures that `take_measures` returns.
        merge_methods: The names of the models that `merge_weights` returns.
        model_options: The options that give the weights their meaning. A run starts from a saved
            model only if these are the same.
        needs_sample: Whether `prepare` is to be called.
        overflow_advice: What the error message suggests when a model stops being finite.
        releases_gil: Whether `train` spends its time outside Python. The cores of a machine then
            work as threads of one process, which share the rows that they read.
    """

    problems: ClassVar[tuple[str, ...]] = ("binary",)
    takes_weights: ClassVar[bool] = False
    models: ClassVar[tuple[str, ...]] = ("last",)
    default_model: ClassVar[str | None] = None
    measures: ClassVar[tuple[str, ...]] = ()
    merge_methods: ClassVar[tuple[str, ...]] = ()
    model_options: ClassVar[tuple[str, ...]] = ()
    needs_sample: ClassVar[bool] = False
    overflow_advice: ClassVar[str] = ""
    releases_gil: ClassVar[bool] = False

    seed: Seed = 0
    time_averages: bool = False
    average_half_life: Annotated[Count, Field(ge=64)] | None = None

    @abstractmethod
    def start(self, setup: Setup, parts: Problem) -> Arrays:
        """Return the state of these parts before any example."""

    @abstractmethod
    def train(self, setup: Setup, state: Arrays, batch: Batch) -> np.ndarray:
        """Learn from a batch of examples, in stream order.

        Args:
            setup: What is known of the data.
            state: The state of `batch.pairs`, which is to be updated in place.
            batch: The examples.

        Returns:
            Whole numbers of shape (part, 2), with each part's mistakes and updates in this batch.
        """

    @abstractmethod
    def snapshot(self, setup: Setup, state: Arrays, parts: Problem, position: int) -> Arrays:
        """Give the current weights, and leave the state as it is.

        Args:
            setup: What is known of the data.
            state: The state of `parts`.
            parts: The parts of the problem.
            position: How far along the stream the state has trained.

        Returns:
            For each name in `models`, an array (part, …) that shares no memory with the state.
        """

    @abstractmethod
    def score(self, setup: Setup, weights: np.ndarray, parts: Problem, rows: Rows) -> np.ndarray:
        """Score rows with one model.

        Args:
            setup: What is known of the data.
            weights: One of the models from `snapshot`, of shape (part, …).
            parts: The parts that the weights belong to.
            rows: The rows to score. Every part scores all of them.

        Returns:
            The scores (row, part). A score of 0 or more speaks for the part's first side.
            A joint model gives (row, class), and a regression its standardised predictions.
        """

    def prepare(self, setup: Setup, sample: Batch) -> Arrays:
        """Derive arrays that all parts share, such as a kernel basis, if `needs_sample` is set.

        Args:
            setup: What is known of the data.
            sample: The examples of the stream's first block.

        Returns:
            Arrays by name. They are saved, and the other methods get them as `setup.prepared`.
        """
        return {}

    def start_from(self, setup: Setup, parts: Problem, weights: np.ndarray) -> Arrays:
        """Return a state whose first model has these `weights` (part, …), to train on from."""
        raise DospaError(f"{type(self).__name__} does not define start_from")

    def take_measures(self, setup: Setup, state: Arrays) -> Arrays:
        """Return one number a part for each of `measures`, such as a norm or a sum in `state`."""
        return {}

    def merge_weights(self, members: np.ndarray) -> Arrays:
        """Merge the models of several seeds.

        Args:
            members: Their weights, of shape (member, part, …).

        Returns:
            The weights (part, …) for each name in `merge_methods`.
        """
        return {}

    def canonical_form(self, weights: np.ndarray) -> np.ndarray:
        """Return the weights that stand for the same classifiers in the time averages.

        Define this and `align_weights` if many `weights` (part, …) give one classifier.
        """
        return weights

    def align_weights(self, weights: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Return the same classifiers as the canonical `weights`, turned closest to `reference`."""
        return weights

    def leading_factors(self, weights: np.ndarray) -> np.ndarray | None:
        """Return vectors of these `weights` for the report to draw, or None.

        Their shape is (part, side, vector, width), where side 0 speaks for the part's first side.
        The largest vector comes first.
        """
        return None

    @property
    def reported_rank(self) -> int:
        """The learner's place on the report's axis of ranks, or 0 for none."""
        return rank if isinstance(rank := getattr(self, "rank", 0), int) else 0

    def default_options(self, setup: Setup) -> dict[str, Any]:
        """Return values, by name, for the options that were left as None. Saved files keep them."""
        return {}

    def can_learn(self, problem: Problem) -> bool:
        """Return whether `problems` has the kind of this problem's parts."""
        return problem.part_kind in self.problems

    def resolved(self, setup: Setup) -> Self:
        """Return a copy in which `default_options` fill in the options that are None."""
        defaults = self.default_options(setup).items()
        return self.model_copy(update={k: v for k, v in defaults if getattr(self, k) is None})

    def export_state(self, setup: Setup, state: Arrays) -> Arrays:
        """Return the state as files hold it. Define this if `train` uses a layout of its own."""
        return state

    def import_state(self, setup: Setup, state: Arrays) -> Arrays:
        """Return the state as `train` uses it, from what `export_state` returned."""
        return state

    def step_cost(self, setup: Setup) -> float:
        """Estimate the time of a step, where rank 8 DoS is 1. It only guides the scheduling."""
        return 1.0

    def state_bytes(self, setup: Setup) -> int:
        """Estimate the size of a part's state for the plan, if `start` must wait for `prepare`."""
        return 0

    def prepared_bytes(self, setup: Setup) -> int:
        """Estimate the memory that a worker needs for the arrays from `prepare`, for the plan."""
        return 0

    def check_finite(self, *arrays: np.ndarray) -> None:
        """Raise a `DospaError` if one of these arrays (part, …) holds an infinity or a NaN."""
        for array in arrays:
            if not (finite := np.isfinite(array)).all():
                part = finite.reshape(len(array), -1).all(axis=1).argmin()
                raise NotFiniteError(int(part), self.overflow_advice)
