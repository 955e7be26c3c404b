"""What the passive-aggressive learners share: soft margins, and the exact mean of a window."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from dospa.errors import DospaError
from dospa.kernels.rows import aligned_zeros
from dospa.learners.averaging import per_pair
from dospa.learners.base import Arrays, Learner, Setup
from dospa.learners.batch import Pairs

_IN_KERNEL_LAYOUT = ("weights", "lag")


class PassiveAggressive(Learner):
    """Its kernel keeps `weights`, `lag` and `age`: the window's mean is `weights − lag/age`."""

    merge_methods: ClassVar = ("plain", "invariant", "mean_form_cut", "mean_form")
    overflow_advice: ClassVar = "scale the features down, or normalize them"
    default_c: ClassVar[float]

    time_averages: bool = True
    variant: Literal["pa", "pa1", "pa2"] = "pa"
    c: Annotated[float, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _c_needs_soft_margin(self) -> Self:
        if self.variant == "pa" and self.c is not None:
            raise DospaError("c has no effect on plain PA; add variant 'pa1' or 'pa2'")
        return self

    def default_options(self, setup: Setup) -> dict[str, Any]:
        return {} if self.variant == "pa" else {"c": self.default_c}

    @property
    def aggressiveness(self) -> tuple[float, float]:
        """The `c` of PA-I and of PA-II. Infinity makes a margin hard."""
        c = self.c or self.default_c
        return c if self.variant == "pa1" else np.inf, c if self.variant == "pa2" else np.inf

    @abstractmethod
    def _first_weights(self, setup: Setup, pairs: Pairs) -> np.ndarray: ...

    @abstractmethod
    def to_kernel_layout(self, weights: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def from_kernel_layout(self, setup: Setup, weights: np.ndarray) -> np.ndarray: ...

    def start(self, setup: Setup, pairs: Pairs) -> Arrays:
        weights = self.to_kernel_layout(self._first_weights(setup, pairs))
        age = np.zeros(len(pairs), np.int64)
        return {"weights": weights, "lag": aligned_zeros(weights.shape), "age": age}

    def snapshot(self, setup: Setup, state: Arrays, pairs: Pairs, position: int) -> Arrays:
        return {"last": self.from_kernel_layout(setup, state["weights"]).copy()}

    def window_mean(self, setup: Setup, state: Arrays) -> tuple[np.ndarray, np.ndarray]:
        weights, lag = (self.from_kernel_layout(setup, state[key]) for key in _IN_KERNEL_LAYOUT)
        mean = weights - lag / per_pair(np.maximum(state["age"], 1), lag)
        return np.ascontiguousarray(mean), state["age"].copy()

    def reset_window(self, state: Arrays) -> None:
        state["age"][:] = state["lag"][:] = 0

    def merge_weights(self, members: np.ndarray) -> Arrays:
        """Without symmetries, every method is the plain mean."""
        return dict.fromkeys(self.merge_methods, members.mean(axis=0))

    def export_state(self, setup: Setup, state: Arrays) -> Arrays:
        return state | {k: self.from_kernel_layout(setup, state[k]) for k in _IN_KERNEL_LAYOUT}

    def import_state(self, setup: Setup, state: Arrays) -> Arrays:
        return state | {key: self.to_kernel_layout(state[key]) for key in _IN_KERNEL_LAYOUT}
