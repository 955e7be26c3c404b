"""Making rows, and multiplying many of them with many weight vectors."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dospa.kernels.packing import pack_csr, pack_dense
from dospa.kernels.rows import Rows, aligned_empty, aligned_zeros, padded, project_rows
from dospa.kernels.simd import LANES

# This many rows of digits stay in the second-level cache while the tiles of weights pass by.
_ROWS_PER_PASS = 512


def _empty_rows(count: int, room: int, n_features: int) -> Rows:
    feature, value = aligned_empty((room + LANES,), np.uint32), aligned_empty((room + LANES,))
    offsets, squared_norm = np.zeros(count + 1, np.int64), np.empty(count, np.float32)
    return Rows(offsets, feature, value, squared_norm, n_features + 1)


class SparsePacker:
    """Makes the rows `z = [x/‖x‖; bias]`. Each call overwrites the rows of the one before."""

    def __init__(self, normalize: bool, bias: float) -> None:
        self._normalize, self._bias = bool(normalize), float(bias)
        self._buffer: Rows | None = None

    def __call__(self, x: np.ndarray, chosen: np.ndarray) -> Rows:
        """Pack `x[chosen]`, where `x` holds uint8 or float32."""
        count, n_features = len(chosen), x.shape[1]
        if self._buffer is None or len(self._buffer.squared_norm) < count:
            self._buffer = _empty_rows(count, count * padded(n_features + 1), n_features)
        rows = self._buffer._replace(squared_norm=self._buffer.squared_norm[:count])
        pack_dense(x, chosen, self._normalize, self._bias, rows)
        return rows

    def from_csr(self, x: Any) -> Rows:
        """Pack a canonical float32 CSR matrix."""
        rows = _empty_rows(x.shape[0], x.nnz + x.shape[0] * LANES, x.shape[1])
        pack_csr(x.indptr, x.indices, x.data, self._normalize, self._bias, rows)
        return rows


def to_dense(rows: Rows, chosen: np.ndarray | None = None) -> np.ndarray:
    """The rows, or the chosen ones, as a float32 matrix whose last column is the bias."""
    chosen = np.arange(len(rows.squared_norm)) if chosen is None else chosen
    dense = np.zeros((len(chosen), rows.width), np.float32)
    for z, row in zip(dense, chosen, strict=True):
        own = slice(rows.offsets[row], rows.offsets[row + 1])
        if rows.feature is None:
            z[:] = rows.value[own][: rows.width]
        else:  # the padding repeats the bias's feature number with the value 0
            np.add.at(z, rows.feature[own], rows.value[own])
    return dense


def as_tiles(vectors: np.ndarray) -> np.ndarray:
    """Lay out weight vectors (vector, width) for `products`."""
    count, width = vectors.shape
    tiles = aligned_zeros((padded(count) // LANES, padded(width), LANES))
    for tile, first in zip(tiles, range(0, count, LANES), strict=True):
        tile[:width, : count - first] = vectors[first : first + LANES].T
    return tiles


def products(
    tiles: np.ndarray, rows: Rows, first: int = 0, stop: int | None = None
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield a range of rows and its products (row, padded vector), in a buffer that is reused.

    Unlike BLAS, this gives each product the same bits whatever else is in the call.
    """
    stop = len(rows.squared_norm) if stop is None else stop
    buffer = aligned_empty((min(_ROWS_PER_PASS, stop - first), len(tiles) * LANES))
    scratch = aligned_empty((LANES,))
    for start in range(first, stop, _ROWS_PER_PASS):
        out = buffer[: stop - start]
        project_rows(tiles, rows, start, scratch, out)
        yield slice(start, start + len(out)), out
