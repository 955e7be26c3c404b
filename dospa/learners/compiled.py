"""What the learners with a compiled kernel share: their state, measures and exact averages."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from dospa.errors import DospaError
from dospa.kernels.rows import Rows, aligned_zeros, padded, score_rows
from dospa.kernels.simd.llvm import LANES
from dospa.kernels.steps import LOSS, STEP_COUNT, STEP_SIZE, Importance, KernelState
from dospa.learners.averaging import per_part
from dospa.learners.base import Arrays, Learner, Setup
from dospa.learners.batch import Batch
from dospa.learners.problem import Problem

LARGEST_WEIGHT = "largest_weight"  # its key in a state: among each part's examples so far
_DEFAULT_EPSILON = 0.05


class CompiledLearner(Learner):
    """A learner whose training kernel updates a `KernelState`."""

    measures: ClassVar[tuple[str, ...]] = ("hinge_loss", "step_size", "weight_norm")
    overflow_advice: ClassVar[str] = "scale the features down, or normalize them"
    releases_gil: ClassVar[bool] = True
    takes_weights: ClassVar[bool] = True
    # More state with one number for each weight, and the value at which it starts.
    per_weight: ClassVar[dict[str, float]] = {}

    time_averages: bool = True

    @abstractmethod
    def first_weights(self, setup: Setup, parts: Problem) -> np.ndarray:
        """Those of binary parts. A joint model starts as one-vs-rest does."""

    @abstractmethod
    def to_kernel_layout(self, weights: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def from_kernel_layout(self, setup: Setup, weights: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def call_kernel(self, setup: Setup, state: Arrays, batch: Batch, arrays: KernelState) -> None:
        """Train on the batch. `state` also has the arrays in `per_weight`."""

    def start(self, setup: Setup, parts: Problem) -> Arrays:
        weights = self.first_weights(setup, parts.outputs)
        return self.start_from(setup, parts, weights[None] if parts.kind == "joint" else weights)

    def start_from(self, setup: Setup, parts: Problem, weights: np.ndarray) -> Arrays:
        state = {"weights": self.to_kernel_layout(weights)}
        state["lag"] = aligned_zeros(state["weights"].shape)
        for key, value in self.per_weight.items():
            state[key] = self.to_kernel_layout(np.full_like(weights, value))
        return state | {"age": np.zeros(len(parts), np.int64), "totals": np.zeros((len(parts), 3))}

    def train(self, setup: Setup, state: Arrays, batch: Batch) -> np.ndarray:
        counts = np.zeros((len(batch.pairs), 2), np.int64)
        arrays = state["weights"], state["lag"], state["age"], state["totals"], counts
        importance, scores = None, batch.room_for_scores()
        if batch.weights is not None:
            if LARGEST_WEIGHT not in state:
                state[LARGEST_WEIGHT] = batch.pairs.largest_weights(setup.class_weights)
            importance = Importance(batch.weights, state[LARGEST_WEIGHT])
        self.call_kernel(setup, state, batch, KernelState(*arrays, importance, scores))
        batch.take_scores(scores)
        return counts

    def snapshot(self, setup: Setup, state: Arrays, parts: Problem, position: int) -> Arrays:
        return {"last": self.from_kernel_layout(setup, state["weights"]).copy()}

    def take_measures(self, setup: Setup, state: Arrays) -> Arrays:
        totals = state["totals"]
        weights = np.ascontiguousarray(state["weights"]).reshape(len(totals), -1)  # padded with 0
        steps = np.where(totals[:, STEP_COUNT] > 0, totals[:, STEP_COUNT], np.nan)
        with np.errstate(over="ignore", invalid="ignore"):  # an overflow is reported elsewhere
            return {
                "hinge_loss": totals[:, LOSS],
                "step_size": totals[:, STEP_SIZE] / steps,
                "weight_norm": np.sqrt(np.vecdot(weights, weights)),
            }

    def window_mean(self, setup: Setup, state: Arrays) -> tuple[np.ndarray, np.ndarray]:
        mean = state["lag"] / per_part(-np.maximum(state["age"], 1, dtype="f4"), state["lag"])
        mean += state["weights"]
        return np.ascontiguousarray(self.from_kernel_layout(setup, mean)), state["age"].copy()

    def reset_window(self, state: Arrays) -> None:
        state["age"][:] = state["lag"][:] = 0

    def export_state(self, setup: Setup, state: Arrays) -> Arrays:
        keys = "weights", "lag", *self.per_weight
        return state | {key: self.from_kernel_layout(setup, state[key]) for key in keys}

    def import_state(self, setup: Setup, state: Arrays) -> Arrays:
        keys = "weights", "lag", *self.per_weight
        return state | {key: self.to_kernel_layout(state[key]) for key in keys}


class Regressor(CompiledLearner):
    """Its kernel also learns numbers, and ignores errors of up to `epsilon` standard deviations."""

    problems: ClassVar[tuple[str, ...]] = ("binary", "regression")

    epsilon: Annotated[float, Field(ge=0)] | None = None

    def default_options(self, setup: Setup) -> dict[str, Any]:
        if setup.n_classes and self.epsilon is not None:
            raise DospaError("epsilon belongs to regression, and this data has classes")
        return {} if setup.n_classes else {"epsilon": _DEFAULT_EPSILON}


class LinearLearner(CompiledLearner):
    """A model is one weight vector for each score, and starts at zero."""

    merge_methods: ClassVar[tuple[str, ...]] = ("plain", "invariant", "mean_form_cut", "mean_form")

    def step_cost(self, setup: Setup) -> float:
        return 0.6

    def count_weights(self, setup: Setup) -> int:
        return setup.width

    def first_weights(self, setup: Setup, parts: Problem) -> np.ndarray:
        return np.zeros((len(parts), self.count_weights(setup)), np.float32)

    def to_kernel_layout(self, weights: np.ndarray) -> np.ndarray:
        whole_vectors = aligned_zeros((*weights.shape[:-1], padded(weights.shape[-1]) + LANES))
        whole_vectors[..., : weights.shape[-1]] = weights
        return whole_vectors

    def from_kernel_layout(self, setup: Setup, weights: np.ndarray) -> np.ndarray:
        return weights[..., : self.count_weights(setup)]

    def merge_weights(self, members: np.ndarray) -> Arrays:
        """Without symmetries, every method is the plain mean."""
        return dict.fromkeys(self.merge_methods, members.mean(axis=0))

    def score(self, setup: Setup, weights: np.ndarray, parts: Problem, rows: Rows) -> np.ndarray:
        weights = weights.reshape(-1, weights.shape[-1])
        by_feature = aligned_zeros((padded(rows.width) + LANES, len(weights)))
        by_feature[: weights.shape[1]] = weights.T
        scores = np.empty(rows.n_rows * len(weights) + LANES, np.float32)
        score_rows(by_feature, rows, scores)
        return scores[:-LANES].reshape(-1, len(weights))
