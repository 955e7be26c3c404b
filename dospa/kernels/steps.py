"""Which rows each part of a problem learns from, and what is counted at each step."""

from typing import NamedTuple

import numpy as np

from dospa.kernels.jit import inline
from dospa.kernels.simd.vectors import item

# The columns of the counts that a learner returns.
MISTAKE, UPDATE = range(2)
# The columns of a learner's running totals: its hinge loss, its step sizes, and how many those are.
LOSS, STEP_SIZE, STEP_COUNT = range(3)
# What every training kernel updates, each with a first axis over parts: the weights, their lag and
# its age, the totals and the counts. `age` counts the steps of the current averaging window, whose
# mean iterate is `weights - lag / age`.
KernelState = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Steps(NamedTuple):
    """Part `p` takes the steps `offsets[p]` to `offsets[p + 1]`, in stream order."""

    offsets: np.ndarray  # int64
    row: np.ndarray  # int32, the row of each step
    y: np.ndarray  # float32, +1 for the part's first side and -1 for its second


@inline
def step_at(steps: Steps, step: int, stop: int) -> tuple[int, float, int]:
    """A step's row and sign, and a later row that is worth fetching into the cache now."""
    return item(steps.row, step), item(steps.y, step), item(steps.row, min(step + 2, stop - 1))


@inline
def note_loss(counts: np.ndarray, totals: np.ndarray, part: int, margin: float) -> None:
    """Count a step whose margin is below 1."""
    counts[part, MISTAKE] += margin <= 0
    totals[part, LOSS] += 1.0 - margin


@inline
def note_update(counts: np.ndarray, totals: np.ndarray, part: int, step_size: float) -> None:
    counts[part, UPDATE] += 1
    totals[part, STEP_SIZE] += step_size
    totals[part, STEP_COUNT] += 1


class Importance(NamedTuple):
    """The examples' weights, which are above 0, as float64."""

    of_row: np.ndarray
    largest: np.ndarray  # among each part's rows so far


@inline
def weigh_row(importance: Importance | None, part: int, row: int) -> tuple[float, float]:
    """The row's weight, and its ratio to the part's largest so far, this one included.

    Numba compiles the case without weights separately, and then drops the factors of 1.
    """
    if importance is None:
        return 1.0, 1.0
    weight = item(importance.of_row, row)
    importance.largest[part] = max(importance.largest[part], weight)
    return weight, weight / importance.largest[part]


@inline
def share_of_step(share: float, pa1_c: float, pa2_c: float) -> float:
    """A weight scales the cost of slack. Where there is no such cost, it scales the step."""
    return share if pa1_c == np.inf and pa2_c == np.inf else 1.0
