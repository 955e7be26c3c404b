"""What the passive-aggressive learners share: soft margins, and averages over time.

The kernels keep the exact mean of every iterate in the current *window*. A closed window is
folded into three running means:

- `naive`, the plain mean of all iterates;
- `average`, the mean of the windows' canonical forms, each aligned to the mean so far;
- the same for the current *span*. The last two or three spans make up `tail`.
"""

from abc import abstractmethod
from itertools import pairwise
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from dospa.errors import DospaError
from dospa.kernels.rows import aligned_zeros
from dospa.learners.batch import Batch, Pairs
from dospa.learners.protocol import Arrays, Learner, Setup
from dospa.schedule import Grid

SPANS = Grid(per_doubling=2, shortest=2**10)
WINDOWS = Grid(per_doubling=2, shortest=2**10, longest=2**20)
_SPANS_KEPT = 3


def _per_pair(numbers: np.ndarray, like: np.ndarray) -> np.ndarray:
    return numbers.reshape(-1, *[1] * (like.ndim - 1))


def _mix(mean: np.ndarray, seen: np.ndarray, new: np.ndarray, new_seen: np.ndarray) -> np.ndarray:
    share = _per_pair(new_seen / np.maximum(seen + new_seen, 1), mean)
    return (mean + share * (new - mean)).astype(np.float32)


class PassiveAggressive(Learner):
    """A learner whose kernel keeps `weights`, `lag` and `age`. Subclasses give the geometry."""

    models: ClassVar = ("last", "naive", "average", "tail")
    overflow_advice: ClassVar = "scale the features down, or normalize them"
    usual_cost: ClassVar[float]  # the default of c

    variant: Literal["pa", "pa1", "pa2"] = "pa"
    c: Annotated[float, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _cost_needs_soft_margin(self) -> Self:
        if self.variant == "pa" and self.c is not None:
            raise DospaError("c has no effect on plain PA; add variant 'pa1' or 'pa2'")
        return self

    @property
    def costs(self) -> tuple[float, float]:
        """The costs of slack and of squared slack. Infinity makes a margin hard."""
        c = self.c or self.usual_cost
        return c if self.variant == "pa1" else np.inf, c if self.variant == "pa2" else np.inf

    @abstractmethod
    def _first_weights(self, setup: Setup, pairs: Pairs) -> np.ndarray:
        """The starting weights, in the kernel's layout."""

    @abstractmethod
    def _unpad(self, setup: Setup, weights: np.ndarray) -> np.ndarray:
        """From the kernel's layout to models."""

    @abstractmethod
    def _step(self, state: Arrays, batch: Batch, counts: np.ndarray) -> None:
        """Run the kernel."""

    def _canonical(self, models: np.ndarray) -> np.ndarray:
        return models

    def _align(self, models: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return models

    def start(self, setup: Setup, pairs: Pairs) -> Arrays:
        weights = self._first_weights(setup, pairs)
        shape = self._unpad(setup, weights).shape
        return {
            "weights": weights,
            "lag": aligned_zeros(weights.shape),
            "age": np.zeros(len(pairs), np.int64),
            "naive": np.zeros(shape, np.float32),
            "average": np.zeros(shape, np.float32),
            "seen": np.zeros(len(pairs), np.int64),
            "spans": np.zeros((len(pairs), _SPANS_KEPT, *shape[1:]), np.float32),
            "span_seen": np.zeros((len(pairs), _SPANS_KEPT), np.int64),
        }

    def train(self, setup: Setup, state: Arrays, batch: Batch) -> np.ndarray:
        counts = np.zeros((len(batch.pairs), 2), np.int64)
        cuts = (batch.start, *WINDOWS.between(batch.start, batch.stop), batch.stop)
        for start, stop in pairwise(cuts):
            self._step(state, batch.between(start, stop), counts)
            if stop in WINDOWS:
                self._close_window(setup, state)
            if stop in SPANS:
                for name in ("spans", "span_seen"):
                    state[name][:, :-1] = state[name][:, 1:]
                    state[name][:, -1] = 0
        return counts

    def _with_window(self, setup: Setup, state: Arrays) -> tuple[np.ndarray, ...]:
        """`naive`, `average` and the current span, with the open window folded in."""
        age, seen, span = state["age"], state["seen"], state["spans"][:, -1]
        if not age.any():
            return state["naive"], state["average"], span
        weights, lag = self._unpad(setup, state["weights"]), self._unpad(setup, state["lag"])
        self.check_finite(weights, lag)
        mean = np.ascontiguousarray(weights - lag / _per_pair(np.maximum(age, 1), lag))
        form = self._canonical(mean)
        return (
            _mix(state["naive"], seen, mean, age),
            _mix(state["average"], seen, self._align(form, state["average"]), age),
            _mix(span, state["span_seen"][:, -1], self._align(form, span), age),
        )

    def _close_window(self, setup: Setup, state: Arrays) -> None:
        state["naive"], state["average"], state["spans"][:, -1] = self._with_window(setup, state)
        state["seen"] += state["age"]
        state["span_seen"][:, -1] += state["age"]
        state["age"][:] = state["lag"][:] = 0

    def snapshot(self, setup: Setup, state: Arrays, pairs: Pairs, position: int) -> Arrays:
        last = np.ascontiguousarray(self._unpad(setup, state["weights"]))
        naive, average, tail = self._with_window(setup, state)
        tail_seen = state["span_seen"][:, -1] + state["age"]
        for older in range(2, _spans_in_tail(position) + 1):
            span, span_seen = state["spans"][:, -older], state["span_seen"][:, -older]
            tail = _mix(tail, tail_seen, self._align(span, tail), span_seen)
            tail_seen = tail_seen + span_seen

        def unless_empty(mean: np.ndarray, seen: np.ndarray) -> np.ndarray:
            return np.where(_per_pair(seen > 0, mean), mean, last)

        seen = state["seen"] + state["age"]
        return {
            "last": last.copy(),
            "naive": unless_empty(naive, seen),
            "average": unless_empty(average, seen),
            "tail": unless_empty(tail, tail_seen),
        }


def _spans_in_tail(position: int) -> int:
    """How many spans, the open one included, come closest to the latest half of the stream."""
    starts = [SPANS.before(position + 1)]
    while len(starts) < _SPANS_KEPT:
        starts.append(SPANS.before(starts[-1]))
    return 1 + int(np.argmin([abs(2 * start - position) for start in starts]))
