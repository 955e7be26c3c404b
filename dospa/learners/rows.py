"""Making rows, and multiplying many of them with many weight vectors."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dospa.kernels.packing import pack_csr, pack_dense, pack_singles
from dospa.kernels.rows import STRIDE, Rows, aligned_empty, aligned_zeros, padded, project_rows
from dospa.kernels.simd.llvm import HALF, LANES

MAX_ROWS_AT_ONCE, _MAX_VALUES_AT_ONCE = 8192, 2**23
# This many rows of digits stay in the second-level cache while the tiles of weights pass by.
_ROWS_PER_PASS = 512


def rows_at_once(n_features: int, sparse: bool = False) -> int:
    """How many rows to pack together: they stay in the cache while every pair passes over them."""
    if sparse:
        return MAX_ROWS_AT_ONCE
    return max(1, min(MAX_ROWS_AT_ONCE, _MAX_VALUES_AT_ONCE // n_features))


def index_type(n_features: int) -> type:
    return np.uint16 if n_features * STRIDE < 2**16 else np.uint32


class SparsePacker:
    """Makes the rows `z = [x/‖x‖; bias]`. Each call overwrites the rows of the one before."""

    def __init__(self, normalize: bool, bias: float) -> None:
        self._normalize, self._bias = bool(normalize), np.float32(bias)
        self._feature = self._value = np.empty(0)

    def _buffers_for(self, x: Any, count: int, values: int) -> Rows:
        if len(self._value) < values + LANES or self._value.dtype != x.dtype:
            self._feature = aligned_empty((values // 2 + LANES,), index_type(x.shape[1]))
            self._value = aligned_empty((values + LANES,), x.dtype)
        start, stop = np.empty((2, count), np.int64)
        scale, squared_norm = np.empty((2, count), np.float32)
        width = x.shape[1] + 1
        return Rows(start, stop, self._feature, self._value, scale, squared_norm, self._bias, width)

    def __call__(self, x: np.ndarray, chosen: np.ndarray) -> Rows:
        """Pack `x[chosen]`, where `x` holds uint8 or float32."""
        rows = self._buffers_for(x, len(chosen), len(chosen) * padded(x.shape[1]))
        pack_dense(x, chosen, self._normalize, rows)
        return rows

    def from_csr(self, x: Any) -> Rows:
        """Pack a canonical float32 CSR matrix."""
        rows = self._buffers_for(x, x.shape[0], 2 * x.nnz + x.shape[0] * LANES)
        pack_csr(x.indptr, x.indices, x.data, self._normalize, rows)
        return rows


def room_for_singles(entries: int, count: int) -> int:
    """The most values that `count` rows take, if so many of their features are not zero."""
    return entries + (count + 1) * LANES


class UsedFeaturePacker:
    """Makes rows from a CSR matrix, with only the `used` features, renumbered from 0.

    A learner then holds no weights for the others, and does no work on them.
    """

    def __init__(self, normalize: bool, bias: float, used: np.ndarray, n_features: int) -> None:
        self._normalize, self._bias, self._width = bool(normalize), np.float32(bias), len(used) + 1
        self._before_bias = np.zeros(n_features, np.int32)
        self._before_bias[used] = np.arange(len(used), 0, -1)

    def __call__(self, x: Any, chosen: np.ndarray) -> Rows:
        assert x.shape[1] <= len(self._before_bias)  # the kernel checks no bounds
        size = room_for_singles(int(np.sum(x.indptr[chosen + 1] - x.indptr[chosen])), len(chosen))
        values = aligned_empty((size,), np.int32), aligned_empty((size,))
        start, stop = np.empty((2, len(chosen)), np.int64)
        scale, squared_norm = np.empty((2, len(chosen)), np.float32)
        rows = Rows(start, stop, *values, scale, squared_norm, self._bias, self._width)
        self.pack_into(x, chosen, rows, 0)
        return rows

    def pack_into(self, x: Any, chosen: np.ndarray, out: Rows, end: int) -> None:
        """Write the rows after the first `end` values of `out`, which must have room."""
        entries = x.indptr, x.indices, x.data.astype(np.float32, copy=False)
        pack_singles(*entries, chosen, self._before_bias, self._normalize, out, end)


def dense_rows(x: np.ndarray, n_features: int, normalize: bool, bias: float) -> Rows:
    """Rows over `x`, a float32 matrix whose columns past `n_features` are zeros up to a vector."""
    squares, scale = np.vecdot(x, x), np.ones(len(x), np.float32)
    if normalize:
        np.divide(1, np.sqrt(squares), out=scale, where=squares > 0)
        squares = np.sign(squares)
    offsets = np.arange(len(x) + 1) * x.shape[1]
    return Rows(
        offsets[:-1],
        offsets[1:],
        None,
        x.ravel(),
        scale,
        squares + np.float32(bias) ** 2,
        np.float32(bias),
        n_features + 1,
    )


def to_dense(rows: Rows, chosen: np.ndarray | None = None) -> np.ndarray:
    """Unpack rows into a plain matrix.

    Args:
        rows: The packed rows, such as `batch.rows`.
        chosen: The numbers of the rows to unpack. By default all are unpacked.

    Returns:
        A float32 matrix of shape (row, width), whose last column is the bias.
    """
    chosen = np.arange(rows.n_rows) if chosen is None else chosen
    dense = np.zeros((len(chosen), padded(rows.width)), np.float32)
    for z, row in zip(dense, chosen, strict=True):
        start, stop = rows.start[row], rows.stop[row]
        k = np.flatnonzero(rows.value[start:stop])
        if rows.feature is None:
            features = k
        elif rows.feature.dtype == np.int32:
            features = rows.feature[start + k]
        else:
            features = rows.feature[(start + k) // 2] // STRIDE + k % 2
        z[features] = rows.value[start + k] * rows.scale[row]
    dense[:, rows.width - 1] = rows.bias
    return dense[:, : rows.width]


def as_tiles(vectors: np.ndarray) -> np.ndarray:
    """Lay out weight vectors (vector, width) for `products`."""
    count, width = vectors.shape
    tiles = aligned_zeros((padded(count) // HALF, padded(width), HALF))
    for tile, first in zip(tiles, range(0, count, HALF), strict=False):
        tile[:width, : count - first] = vectors[first : first + HALF].T
    return tiles


def products(
    tiles: np.ndarray, rows: Rows, first: int = 0, stop: int | None = None
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield a range of rows and its products (row, padded vector), in a buffer that is reused.

    Unlike BLAS, this gives each product the same bits whatever else is in the call.
    """
    stop = rows.n_rows if stop is None else stop
    size = _ROWS_PER_PASS if len(tiles) > 2 else MAX_ROWS_AT_ONCE  # two tiles pass only once
    buffer = aligned_empty((min(size, stop - first), len(tiles) * HALF))
    for start in range(first, stop, size):
        out = buffer[: stop - start]
        project_rows(tiles, rows, start, out)
        yield slice(start, start + len(out)), out
