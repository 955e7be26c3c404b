"""Making rows, and multiplying many of them with many weight vectors."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dospa.errors import DospaError
from dospa.kernels.packing import (
    BLANK_SQUARES,
    SAFE_SQUARES,
    pack_csr,
    pack_dense,
    pack_used_features,
)
from dospa.kernels.rows import STRIDE, Rows, aligned_empty, aligned_zeros, padded, project_rows
from dospa.kernels.simd.llvm import HALF, LANES

MAX_ROWS_AT_ONCE, _MAX_VALUES_AT_ONCE = 8192, 2**23
# This many rows of digits stay in the second-level cache while the tiles of weights pass by.
_ROWS_PER_PASS = 512
MAX_LENGTH = 1e15  # of a row: its square, and a DoS score, then stay well within float32
AT_POSITION = "the example at position {}"


class LongRowError(DospaError):
    """A row is longer than `MAX_LENGTH`. `name` is a template for its `number`."""

    def __init__(self, number: int, name: str = "row {}") -> None:
        super().__init__(number, name)
        self.number, self.name = number, name

    def __str__(self) -> str:
        return (
            f"{self.name.format(self.number)} is longer than {MAX_LENGTH:.0e}, which is too long to"
            " compute with; correct it, scale the features down, or normalize them"
        )


@contextlib.contextmanager
def numbered(numbers: Sequence[int] | np.ndarray, name: str = "row {}") -> Iterator[None]:
    """A packer counts its rows from 0. In this context, its errors use these `numbers` instead."""
    try:
        yield
    except LongRowError as error:
        raise LongRowError(int(numbers[error.number]), name) from None


def refuse_long_rows(squared_lengths: np.ndarray) -> None:
    if not (fits := squared_lengths <= MAX_LENGTH**2).all():
        raise LongRowError(int(fits.argmin()))


def _checked(rows: Rows) -> Rows:
    refuse_long_rows(rows.squared_norm)
    return rows


def _squared_norms(squares: np.ndarray, bias: float) -> np.ndarray:
    """‖z‖² from ‖x‖², as the packing kernels give it."""
    squares = squares + np.float32(bias) ** 2
    return np.where(squares < BLANK_SQUARES, 0, squares)


def rows_at_once(n_features: int, sparse: bool = False) -> int:
    """How many rows to pack together: they stay in the cache while every part passes over them."""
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
        return _checked(rows)

    def from_csr(self, x: Any) -> Rows:
        """Pack a canonical float32 CSR matrix."""
        rows = self._buffers_for(x, x.shape[0], 2 * x.nnz + x.shape[0] * LANES)
        pack_csr(x.indptr, x.indices, x.data, self._normalize, rows)
        return _checked(rows)


def room_for_values(entries: int, count: int) -> int:
    """The room for `count` CSR rows with this many `entries`, each row padded to whole vectors."""
    return entries + (count + 1) * LANES


class UsedFeaturePacker:
    """Makes rows from a CSR matrix, with only the `used` features, renumbered from 0.

    A learner then holds no weights for the others, and does no work on them.
    """

    def __init__(
        self, normalize: bool, bias: float, used: np.ndarray, n_features: int, width: int = 0
    ) -> None:
        self._normalize, self._bias = bool(normalize), np.float32(bias)
        self._width = max(width, len(used) + 1)
        self._before_bias = np.zeros(n_features, np.int32)
        self._before_bias[used] = self._width - 1 - np.arange(len(used))

    def __call__(self, x: Any, chosen: np.ndarray) -> Rows:
        assert x.indices.max(initial=0) < len(self._before_bias)  # the kernel checks no bounds
        size = room_for_values(int(np.sum(x.indptr[chosen + 1] - x.indptr[chosen])), len(chosen))
        values = aligned_empty((size,), np.int32), aligned_empty((size,))
        start, stop = np.empty((2, len(chosen)), np.int64)
        scale, squared_norm = np.empty((2, len(chosen)), np.float32)
        rows = Rows(start, stop, *values, scale, squared_norm, self._bias, self._width)
        return self.pack_into(x, chosen, rows, 0)

    def pack_into(self, x: Any, chosen: np.ndarray, out: Rows, end: int) -> Rows:
        """Write the rows after the first `end` values of `out`, which must have room."""
        entries = x.indptr, x.indices, x.data.astype(np.float32, copy=False)
        pack_used_features(*entries, chosen, self._before_bias, self._normalize, out, end)
        return _checked(out)


def into_safe_range(x: np.ndarray) -> None:
    """Scale to unit length, in place, those rows of floats that are too long or short to square."""
    with np.errstate(over="ignore"):
        squares = np.vecdot(x, x)
    extreme = np.flatnonzero((squares <= 1 / SAFE_SQUARES) | (squares >= SAFE_SQUARES))
    lengths = np.linalg.norm(x[extreme].astype(np.float64), axis=1, keepdims=True)
    x[extreme] /= np.where(lengths > 0, lengths, 1)


def dense_rows(x: np.ndarray, n_features: int, normalize: bool, bias: float) -> Rows:
    """Rows that use the memory of `x`, a float32 matrix padded with zeros to whole vectors."""
    if normalize:
        into_safe_range(x)
    with np.errstate(over="ignore"):  # it is refused below
        squares, scale = np.vecdot(x, x), np.ones(len(x), np.float32)
    if normalize:
        np.divide(1, np.sqrt(squares), out=scale, where=squares > 0)
        squares = np.sign(squares)
    offsets, squares = np.arange(len(x) + 1) * x.shape[1], _squared_norms(squares, bias)
    values = offsets[:-1], offsets[1:], None, x.ravel()
    return _checked(Rows(*values, scale, squares, np.float32(bias), n_features + 1))


def with_lengths(rows: Rows, lengths: np.ndarray) -> Rows:
    """Normalized rows, with their `x` stretched to these lengths."""
    lengths = lengths.astype(np.float32)
    squares = _squared_norms(lengths**2, float(rows.bias))
    return rows._replace(scale=rows.scale * lengths, squared_norm=squares)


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


def to_csr(rows: Rows, chosen: np.ndarray) -> Any:
    """The rows of sparse data as a CSR matrix (row, width), whose last column is to be ignored."""
    from scipy import sparse  # slow to import

    lengths = rows.stop[chosen] - rows.start[chosen]
    ends = np.append(0, lengths.cumsum())
    at = np.arange(ends[-1]) + np.repeat(rows.start[chosen] - ends[:-1], lengths)
    values = rows.value[at] * rows.scale[chosen].repeat(lengths)
    x = sparse.csr_array(
        (values, rows.feature[at], ends.astype(np.int32)), (len(chosen), rows.width)
    )
    x.eliminate_zeros()  # the padding
    return x


def as_tiles(vectors: np.ndarray) -> np.ndarray:
    """Lay out weight vectors (vector, width) for `products`."""
    count, width = vectors.shape
    tiles, whole = aligned_zeros((padded(count) // HALF, padded(width), HALF)), count // HALF
    tiles[:whole, :width] = vectors[: whole * HALF].reshape(whole, HALF, width).mT
    tiles[whole : whole + 1, :width, : count % HALF] = vectors[whole * HALF :].T
    return tiles


def products(
    tiles: np.ndarray, rows: Rows, first: int = 0, stop: int | None = None
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield a range of rows and its products (row, padded vector), in a buffer that is reused.

    Unlike BLAS, this gives each product the same bits whatever else is in the call.
    """
    stop = rows.n_rows if stop is None else stop
    size = _ROWS_PER_PASS if len(tiles) > 2 else MAX_ROWS_AT_ONCE  # two tiles pass only once
    buffer = aligned_empty((min(size, stop - first) + 1, len(tiles) * HALF))[:-1]  # a row to spare
    for start in range(first, stop, size):
        out = buffer[: stop - start]
        project_rows(tiles, rows, start, out)
        yield slice(start, start + len(out)), out
