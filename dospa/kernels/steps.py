"""Which rows each part of a problem learns from, and what is counted at each step."""

from typing import Any, NamedTuple

import numpy as np

from dospa.kernels.jit import inline
from dospa.kernels.simd.vectors import item

# The columns of the counts that a learner returns.
MISTAKE, UPDATE = range(2)
# The columns of a learner's running totals: its hinge loss, its step sizes, and how many those are.
LOSS, STEP_SIZE, STEP_COUNT = range(3)


class Steps(NamedTuple):
    """Part `p` takes the steps `offsets[p]` to `offsets[p + 1]`, in stream order."""

    offsets: np.ndarray  # int64
    row: np.ndarray  # int32, the row of each step
    y: np.ndarray  # float32, see `Problem.targets`. A step with NaN only scores its row.

    @classmethod
    def of_all(cls, row: np.ndarray, y: np.ndarray) -> "Steps":
        """Every part takes the same rows, with the targets `y` (part, step)."""
        return cls(np.arange(len(y) + 1) * len(row), np.tile(row, len(y)), y.ravel())


class Importance(NamedTuple):
    """The examples' weights, which are above 0, as float64."""

    of_row: np.ndarray
    largest: np.ndarray  # among each part's rows so far


class KernelState(NamedTuple):
    """What every training kernel updates. Numba compiles the cases with None separately.

    `age` counts the steps of the current averaging window, whose mean is `weights - lag / age`.
    """

    weights: np.ndarray
    lag: np.ndarray
    age: np.ndarray
    totals: np.ndarray
    counts: np.ndarray
    importance: Importance | None
    scores: np.ndarray | None  # of each step, before its update


@inline
def step_at(steps: Steps, step: int, stop: int) -> tuple[Any, float, Any]:
    """A step's row and target, and a later row that is worth fetching into the cache now."""
    row, upcoming = item(steps.row, step), item(steps.row, min(step + 2, stop - 1))
    return np.int64(row), item(steps.y, step), np.int64(upcoming)


@inline
def only_scores(scores: np.ndarray | None, index: int, score: float, target: float) -> bool:
    """Record the score, if scores are wanted, and say whether that is all that the step does."""
    if scores is None:
        return False
    scores[index] = score
    return np.isnan(target)


@inline
def aim(epsilon: float | None, target: float, score: float) -> tuple[Any, Any, Any]:
    """The sign `y`, the goal of the margin `y·score`, and the margin up to which it is a mistake.

    In regression the goal is the nearer edge of the band `target ± ε`, so the same rules apply.
    """
    if epsilon is None:
        return target, 1.0, 0.0
    y = np.float32(1 if target >= score else -1)
    goal = y * target - epsilon
    return y, goal, goal


@inline
def note_loss(arrays: KernelState, part: int, loss: float, is_mistake: bool) -> None:
    arrays.counts[part, MISTAKE] += is_mistake
    arrays.totals[part, LOSS] += loss


@inline
def note_update(arrays: KernelState, part: int, step_size: float) -> None:
    arrays.counts[part, UPDATE] += 1
    arrays.totals[part, STEP_SIZE] += step_size
    arrays.totals[part, STEP_COUNT] += 1


@inline
def _weigh_row(importance: Importance | None, part: int, row: int) -> tuple[float, float]:
    if importance is None:
        return 1.0, 1.0
    weight = item(importance.of_row, row)
    importance.largest[part] = max(importance.largest[part], weight)
    return weight, weight / importance.largest[part]


@inline
def begin_step(arrays: KernelState, part: int, row: int) -> tuple[int, float, float]:
    """The window's age before the step, the row's weight, and its share of the largest so far."""
    arrays.age[part] += 1
    weight, share = _weigh_row(arrays.importance, part, row)
    return arrays.age[part] - 1, weight, share


@inline
def count_passive(arrays: KernelState, part: int, steps: Steps, start: int, stop: int) -> None:
    """All that `begin_step` does for a run of steps."""
    arrays.age[part] += stop - start
    for step in range(start, stop):
        _weigh_row(arrays.importance, part, item(steps.row, step))


@inline
def share_of_step(share: float, pa1_c: float, pa2_c: float) -> float:
    """A weight scales the cost of slack. Where there is no such cost, it scales the step."""
    return share if pa1_c == np.inf and pa2_c == np.inf else 1.0
