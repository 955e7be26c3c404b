"""Numbers as standardised values and as hat functions, which are B-splines of degree 1."""

import numpy as np

from dospa.kernels.jit import kernel

MOST_DEVIATIONS = 5.0


@kernel
def add_hats(
    x: tuple[np.ndarray, np.ndarray, np.ndarray],
    chosen: np.ndarray,
    mean: np.ndarray,
    gain: np.ndarray,
    knots: np.ndarray,
    scale: float,
    first_hat: int,
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """From some rows of a CSR matrix, whose first `len(mean)` features are numbers, to another.

    Number `j` has the rising `knots[j]`, padded with infinity, and its hats follow each other from
    `first_hat` on. `out` needs room for three more values than `x` for each number and row.
    """
    (data, indices, indptr), (value, feature, ends) = x, out
    end = ends[0] = 0
    for row in range(len(chosen)):
        k, stop = indptr[chosen[row]], indptr[chosen[row] + 1]
        for j in range(len(mean)):
            number = 0.0
            if k < stop and indices[k] == j:
                number, k = data[k], k + 1
            z = min(max((number - mean[j]) * gain[j], -MOST_DEVIATIONS), MOST_DEVIATIONS)
            value[end], feature[end] = scale * z, j
            end += z != 0
            if knots[j, 0] == np.inf:
                continue
            upper = 1
            while upper + 1 < knots.shape[1] and knots[j, upper] < number:
                if knots[j, upper + 1] == np.inf:
                    break
                upper += 1
            low, high = knots[j, upper - 1], knots[j, upper]
            share = min(max((number - low) / (high - low), 0.0), 1.0)
            for hat, height in ((upper - 1, 1 - share), (upper, share)):
                value[end], feature[end] = scale * height, first_hat + j * knots.shape[1] + hat
                end += height > 0
        for other in range(k, stop):
            value[end], feature[end] = scale * data[other], indices[other]
            end += 1
        ends[row + 1] = end
