"""Numbers as standardised values and as hat functions, which are B-splines of degree 1."""

import numpy as np

from dospa.kernels.jit import kernel
from dospa.kernels.simd.vectors import item

MOST_DEVIATIONS = 5.0


@kernel
def add_hats(
    x: tuple[np.ndarray, np.ndarray, np.ndarray],
    chosen: np.ndarray,
    mean: np.ndarray,
    gain: np.ndarray,
    knots: np.ndarray,
    n_knots: np.ndarray,
    scale: float,
    first_hat: int,
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """From some rows of a CSR matrix, whose first `len(mean)` features are numbers, to another.

    Number `j` has the rising `knots[j, :n_knots[j]]`, padded with infinity, and its hats follow
    each other from `first_hat` on. `out` needs room for three more values than `x` for each
    number and row.
    """
    (data, indices, indptr), (value, feature, ends) = x, out
    end, one = np.uint64(0), np.uint64(1)  # an unsigned index is not tested for a sign
    ends[0] = 0
    for row in range(len(chosen)):
        k, stop = indptr[chosen[row]], indptr[chosen[row] + 1]
        for j in range(len(mean)):
            number = 0.0
            if k < stop and item(indices, k) == j:
                number, k = item(data, k), k + 1
            z = min(max((number - mean[j]) * gain[j], -MOST_DEVIATIONS), MOST_DEVIATIONS)
            value[end], feature[end] = scale * z, j
            end += np.uint64(z != 0)
            if not n_knots[j]:
                continue
            below = 0
            for knot in range(j * knots.shape[1], (j + 1) * knots.shape[1]):  # in vectors
                below += item(knots, knot) < number
            upper = min(max(below, 1), n_knots[j] - 1)
            low, high = knots[j, np.uint64(upper - 1)], knots[j, np.uint64(upper)]
            share = min(max((number - low) / (high - low), 0.0), 1.0)
            for hat, height in ((upper - 1, 1 - share), (upper, share)):
                value[end], feature[end] = scale * height, first_hat + j * knots.shape[1] + hat
                end += np.uint64(height > 0)
        for other in range(k, stop):
            value[end], feature[end] = scale * item(data, other), item(indices, other)
            end += one
        ends[row + 1] = end
