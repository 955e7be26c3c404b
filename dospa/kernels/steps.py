"""Which rows each pair of classes learns from."""

from typing import NamedTuple

import numpy as np

from dospa.kernels.jit import kernel


class Steps(NamedTuple):
    """Pair `p` takes the steps `offsets[p]` to `offsets[p + 1]`, in stream order."""

    offsets: np.ndarray  # int64
    row: np.ndarray  # int32, the row of each step
    y: np.ndarray  # float32, +1 for the pair's first class and -1 for its second


@kernel
def deal_steps(
    labels: np.ndarray,
    first_row: int,
    seats: np.ndarray,
    seat_y: np.ndarray,
    cursor: np.ndarray,
    out: Steps,
) -> None:
    """Hand consecutive rows to the pairs that hold their classes.

    `seats[c]` lists the pairs of class `c`, padded with -1, and `seat_y[c]` its sign in each.
    `cursor` starts as `out.offsets[:-1]`.
    """
    for row in range(len(labels)):
        for seat in range(seats.shape[1]):
            pair = seats[labels[row], seat]
            if pair < 0:
                break
            step = np.uint64(cursor[pair])
            out.row[step], out.y[step] = first_row + row, seat_y[labels[row], seat]
            cursor[pair] += 1
