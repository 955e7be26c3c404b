"""From examples `x` to sparse rows `z = [x/‖x‖; bias]`.

Bytes, floats and CSR matrices that hold the same numbers give the same products, bit for bit.
"""

import numpy as np

from dospa.kernels.jit import inline, kernel
from dospa.kernels.rows import STRIDE, Rows
from dospa.kernels.simd.by_twos import add_squared_bytes, keep_by_twos
from dospa.kernels.simd.llvm import HALF, LANES
from dospa.kernels.simd.vectors import (
    item,
    prefetch,
    splat,
    store,
    whole_sum,
    whole_zeros,
)

_SQUARES_THAT_FIT = 2**16  # of bytes, in a uint32
# Kernels multiply by a row's values before its scale. In float32 that is safe while ‖x‖² is within
# this factor of 1.
SAFE_SQUARES = 1e24
# A step divides by ‖z‖². A row with less than this counts as blank, and causes no update.
BLANK_SQUARES = 1e-24
_MOST_DEVIATIONS = 1e6  # a value further out than this could overflow its row's norm


@inline
def _sum_of_squares(values: np.ndarray, start: int, stop: int) -> float:
    if values.itemsize == 1:  # integer sums are exact in any order
        whole = 0
        for first in range(start, stop, _SQUARES_THAT_FIT):
            lanes = whole_zeros()
            for k in range(first, min(first + _SQUARES_THAT_FIT, stop), LANES):
                lanes = add_squared_bytes(values, k, lanes)
            whole += whole_sum(lanes)
        return float(whole)
    total = 0.0
    for k in range(start, stop):
        total += np.float64(item(values, k)) * np.float64(item(values, k))
    return total


@inline
def _append(out: Rows, row: int, end: int, feature: int, value: float) -> int:
    """Add one value to `row`, which stops at `end`. Returns its new end."""
    if value == 0:
        return end
    index = (feature & ~1) * STRIDE
    if end == out.start[row] or out.feature[end // 2 - 1] != index:
        out.feature[end // 2], out.value[end], out.value[end + 1] = index, 0, 0
        end += 2
    out.value[end - 2 + (feature & 1)] = value
    return end


@inline
def _scale_row(out: Rows, row: int, squares: float, normalize: bool) -> None:
    out.scale[row] = 1
    if normalize and squares > 0:
        scale = 1 / np.sqrt(squares)
        if out.value.itemsize == 1 or 1 / SAFE_SQUARES < squares < SAFE_SQUARES:
            out.scale[row] = scale
        else:
            for k in range(out.start[row], out.stop[row]):
                out.value[k] *= scale
        squares = 1.0
    squares += np.float64(out.bias) ** 2
    out.squared_norm[row] = 0 if squares < BLANK_SQUARES else squares


@inline
def finish_row(out: Rows, row: int, end: int, normalize: bool) -> int:
    """Pad the values of `row`, which stop at `end`, and work out its scale and its norm.

    Returns where the next row starts.
    """
    start = out.start[row]
    store(out.value, end, splat(0))
    for k in range(HALF):  # distinct indices, or an update's loads would wait for its stores
        out.feature[np.uint64(end // 2 + k)] = 2 * STRIDE * k
    stop = out.stop[row] = start + (end - start + LANES - 1) // LANES * LANES
    _scale_row(out, row, _sum_of_squares(out.value, start, stop), normalize)
    return stop


@kernel
def pack_dense(x: np.ndarray, chosen: np.ndarray, normalize: bool, out: Rows) -> None:
    """Pack the rows `x[chosen]`, of uint8 or float32."""
    n_features = x.shape[1]
    whole, end = n_features - n_features % LANES, 0
    for row in range(len(chosen)):
        source = chosen[row] * n_features
        upcoming = chosen[min(row + 2, len(chosen) - 1)] * n_features
        out.start[row] = end
        for feature in range(0, whole, LANES):
            prefetch(x, upcoming + feature)
            end += keep_by_twos(
                x, source + feature, LANES, out.value, out.feature, end, feature * STRIDE
            )
        for feature in range(whole, n_features):
            end = _append(out, row, end, feature, item(x, source + feature))
        end = finish_row(out, row, end, normalize)


@kernel
def pack_csr(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, normalize: bool, out: Rows
) -> None:
    """Pack a float32 CSR matrix with sorted indices and no duplicates."""
    end = 0
    for row in range(len(indptr) - 1):
        out.start[row] = end
        for k in range(indptr[row], indptr[row + 1]):
            end = _append(out, row, end, indices[k], data[k])
        end = finish_row(out, row, end, normalize)


@inline
def _sum_in_fours(values: np.ndarray, start: int, stop: int) -> float:
    """The sum of squares. Four sums at once hide the latency."""
    a = b = c = d = 0.0
    whole = stop - (stop - start) % 4
    for k in range(start, whole, 4):
        a, b = a + np.float64(item(values, k)) ** 2, b + np.float64(item(values, k + 1)) ** 2
        c, d = c + np.float64(item(values, k + 2)) ** 2, d + np.float64(item(values, k + 3)) ** 2
    return a + b + c + d + _sum_of_squares(values, whole, stop)


@kernel
def pack_used_features(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    chosen: np.ndarray,
    before_bias: np.ndarray,
    normalize: bool,
    out: Rows,
    end: int,
) -> None:
    """Pack some rows of a CSR matrix into `out`, with their values from `end` on.

    Feature `i` gets the index of the bias minus `before_bias[i]`. That is 0 for an unused feature,
    whose value counts only towards the norm.
    """
    bias = out.width - 1
    for row in range(len(chosen)):
        start, stop = item(indptr, chosen[row]), item(indptr, chosen[row] + 1)
        feature, value, given = out.feature[end:], out.value[end:], data[start:stop]
        for k in range(len(given)):
            feature[k] = bias - item(before_bias, item(indices, start + k))
        for k in range(len(given)):  # a separate loop, so that LLVM vectorizes it
            value[k] = given[k] if feature[k] < bias else 0
        store(value, len(given), splat(0))
        for k in range(LANES):  # distinct indices, as in `finish_row`
            feature[np.uint64(len(given) + k)] = k
        out.start[row], end = end, end + (len(given) + LANES - 1) // LANES * LANES
        out.stop[row] = end
        _scale_row(out, row, _sum_in_fours(data, start, stop), normalize)


@kernel
def standardize(
    x: np.ndarray, chosen: np.ndarray, mean: np.ndarray, gain: np.ndarray, out: np.ndarray
) -> None:
    """Write `(x[chosen] - mean) * gain` to the first columns of `out`."""
    for row in range(len(chosen)):
        given, z = x[chosen[row]], out[row]
        for k in range(len(mean)):
            z[k] = min(max((given[k] - mean[k]) * gain[k], -_MOST_DEVIATIONS), _MOST_DEVIATIONS)
