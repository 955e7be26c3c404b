"""From examples `x` to sparse rows `z = [x/‖x‖; bias]`.

Bytes, floats and CSR matrices that hold the same numbers give the same products, bit for bit.
"""

import numpy as np

from dospa.kernels.jit import inline, kernel
from dospa.kernels.rows import STRIDE, Rows
from dospa.kernels.simd.couples import add_squared_bytes, keep_couples
from dospa.kernels.simd.llvm import HALF, LANES
from dospa.kernels.simd.vectors import item, prefetch, splat, store, whole_sum, whole_zeros

_SQUARES_THAT_FIT = 2**16  # of bytes, in a uint32
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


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
    couple = (feature & ~1) * STRIDE
    if end == out.start[row] or out.feature[end // 2 - 1] != couple:
        out.feature[end // 2], out.value[end], out.value[end + 1] = couple, 0, 0
        end += 2
    out.value[end - 2 + (feature & 1)] = value
    return end


@inline
def finish_row(out: Rows, row: int, end: int, normalize: bool) -> int:
    """Pad the couples of `row`, which stop at `end`, and work out its scale and its norm.

    Returns where the next row starts.
    """
    start = out.start[row]
    store(out.value, end, splat(0))
    for k in range(HALF):  # each its own, or an update's loads would wait for its stores
        out.feature[np.uint64(end // 2 + k)] = 2 * STRIDE * k
    stop = out.stop[row] = start + (end - start + LANES - 1) // LANES * LANES
    squares, out.scale[row] = _sum_of_squares(out.value, start, stop), 1
    if normalize and squares > 0:
        squares, out.scale[row] = 1.0, min(1 / np.sqrt(squares), _LARGEST_FLOAT)
    out.squared_norm[row] = squares + np.float64(out.bias) ** 2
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
            end += keep_couples(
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
