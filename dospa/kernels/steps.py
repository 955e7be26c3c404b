"""Which rows each pair of classes learns from, and what is counted at each step."""

from typing import NamedTuple

import numpy as np

from dospa.kernels.jit import inline, kernel
from dospa.kernels.simd.vectors import item

# The columns of the counts that a learner returns.
MISTAKE, UPDATE = range(2)
# The columns of a learner's running totals: its hinge loss, its step sizes, and how many those are.
LOSS, STEP_SIZE, STEP_COUNT = range(3)


class Steps(NamedTuple):
    """Pair `p` takes the steps `offsets[p]` to `offsets[p + 1]`, in stream order."""

    offsets: np.ndarray  # int64
    row: np.ndarray  # int32, the row of each step
    y: np.ndarray  # float32, +1 for the pair's first class and -1 for its second


@inline
def step_at(steps: Steps, step: int, stop: int) -> tuple[int, float, int]:
    """A step's row and sign, and a later row that is worth fetching into the cache now."""
    return item(steps.row, step), item(steps.y, step), item(steps.row, min(step + 2, stop - 1))


@inline
def note_loss(counts: np.ndarray, totals: np.ndarray, pair: int, margin: float) -> None:
    """Book a step whose margin is below 1."""
    counts[pair, MISTAKE] += margin <= 0
    totals[pair, LOSS] += 1.0 - margin


@inline
def note_update(counts: np.ndarray, totals: np.ndarray, pair: int, step_size: float) -> None:
    counts[pair, UPDATE] += 1
    totals[pair, STEP_SIZE] += step_size
    totals[pair, STEP_COUNT] += 1


@kernel
def deal_steps(
    labels: np.ndarray,
    first_row: int,
    pairs_of_class: np.ndarray,
    y_of_class: np.ndarray,
    cursor: np.ndarray,
    out: Steps,
) -> None:
    """Hand consecutive rows to the pairs that hold their classes.

    `pairs_of_class[c]` lists the pairs of class `c`, padded with -1, and `y_of_class[c]` its sign
    in each. `cursor` starts as `out.offsets[:-1]`.
    """
    for row in range(len(labels)):
        for k in range(pairs_of_class.shape[1]):
            pair = pairs_of_class[labels[row], k]
            if pair < 0:
                break
            step = np.uint64(cursor[pair])
            out.row[step], out.y[step] = first_row + row, y_of_class[labels[row], k]
            cursor[pair] += 1


class Importance(NamedTuple):
    """Weights above 0, as float64."""

    of_row: np.ndarray
    largest: np.ndarray  # among each pair's rows so far


@inline
def weigh_row(importance: Importance | None, pair: int, row: int) -> tuple[float, float]:
    """The row's weight, and its share of the pair's largest, which it may raise.

    Numba compiles the case without weights apart, and then drops the factors of 1.
    """
    if importance is None:
        return 1.0, 1.0
    weight = item(importance.of_row, row)
    importance.largest[pair] = max(importance.largest[pair], weight)
    return weight, weight / importance.largest[pair]


@inline
def share_of_step(share: float, pa1_c: float, pa2_c: float) -> float:
    """A weight scales the cost of slack. Where there is no such cost, it scales the step."""
    return share if pa1_c == np.inf and pa2_c == np.inf else 1.0
