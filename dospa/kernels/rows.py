"""The rows `z` that learners see, and their products with weights.

Neighbouring pixels tend to be zero together, so rows from a dense store keep values *by twos*: the
features 2k and 2k + 1 share one index. Rows from a sparse store have an index for each value, as in
CSR. A weight matrix is cut into *tiles* of shape (padded width, 8), so that one vector of 16 lanes
holds the weights of two features for eight columns.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dospa.kernels.jit import inline, kernel
from dospa.kernels.simd.by_twos import (
    gather_by_twos,
    load_by_twos,
    scatter_add_by_twos,
    spread,
    store_low_bits,
)
from dospa.kernels.simd.gather import gather, if_csr, scatter_add
from dospa.kernels.simd.llvm import HALF, LANES
from dospa.kernels.simd.vectors import (
    even_and_odd_sums,
    fold,
    item,
    load,
    low_half_twice,
    multiply_add,
    prefetch,
    splat,
    store,
)

# Indices by twos are byte offsets into a float32 vector. An offset in a tile is eight times that,
# a factor that x86 addressing applies for free.
STRIDE = 4
_ONE_HALF = np.repeat(np.array([1, 0, 1], np.float32), HALF)
_CACHED_WEIGHTS = 2**19
# Floats of this size are whole numbers, so a number added to it is rounded into the low bits.
ROUNDER = 1.5 * 2**23
# Where a tile is quantized to: an int16 tile, which half of it, and the factor to apply first.
RoundedCopy = tuple[np.ndarray, int, Any]


class Rows(NamedTuple):
    """Row `r` is `z = [scale[r]·x; bias]`, where `x` is `value[start[r]:stop[r]]`.

    Each `x` is padded with zeros to whole vectors. Bytes stay bytes, and are scaled after they have
    been multiplied: a row of a digit then takes only six cache lines. `to_dense` gives a matrix.

    Args:
        start: Where each row's values begin, as int64.
        stop: Where they end.
        feature: If unsigned, STRIDE times the first feature of every two values. If int32,
            the feature of each value. None if the rows are dense.
        value: The values of all rows, as uint8 or float32.
        scale: The factor of each row, as float32.
        squared_norm: ‖z‖² of each row, as float32.
        bias: The last item of every `z`.
        width: The length of `z`.
    """

    start: np.ndarray
    stop: np.ndarray
    feature: Any
    value: np.ndarray
    scale: np.ndarray
    squared_norm: np.ndarray
    bias: np.float32
    width: int

    @property
    def n_rows(self) -> int:
        """How many rows there are."""
        return len(self.scale)

    def take(self, chosen: Any) -> "Rows":
        """Some of the rows, without a copy of their values."""
        start, stop, feature, value, scale, squared_norm, bias, width = self
        per_row = scale[chosen], squared_norm[chosen]
        return Rows(start[chosen], stop[chosen], feature, value, *per_row, bias, width)


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """Zeros that start on a cache line: a vector that straddles two costs twice as much."""
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    return _aligned(np.empty, shape, dtype)


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def _aligned(allocate: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = allocate(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def padded(count: int) -> int:
    """`count`, rounded up to whole vectors."""
    return -(-count // LANES) * LANES


@inline
def start_of(rows: Rows, row: int) -> int:
    # The mask changes nothing, but tells the compiler that rows are whole vectors.
    return item(rows.start, row) & -LANES


@inline
def bounds_of(rows: Rows, row: int) -> tuple[int, int]:
    return start_of(rows, row), item(rows.stop, row) & -LANES


# Numba compiles sparse and dense rows separately, so these tests of `feature` cost nothing.


@inline
def _feature_at(feature: Any, start: int, first: int, lane: int) -> Any:
    if feature is None:
        return (first - start + lane) * STRIDE
    return np.int64(item(feature, (first >> 1) + (lane >> 1)))


@inline
def weights_at(w: np.ndarray, feature: Any, start: int, k: int) -> Any:
    """The weights of the 16 values from `k` on, in the row that begins at `start`."""
    if feature is None:
        return load(w, k - start)
    if if_csr(feature, True, False):
        return gather(w, feature, k)
    return gather_by_twos(w, feature, k >> 1)


@inline
def add_at(w: np.ndarray, feature: Any, start: int, k: int, change: Any) -> None:
    if feature is None:
        store(w, k - start, load(w, k - start) + change)
    elif if_csr(feature, True, False):
        scatter_add(w, feature, k, change)
    else:
        scatter_add_by_twos(w, feature, k >> 1, change)


@inline
def fetch(feature: Any, value: np.ndarray, k: int) -> None:
    prefetch(value, k)
    if feature is not None:
        prefetch(feature, if_csr(feature, k, k >> 1))


@inline
def dot(w: np.ndarray, rows: Rows, row: int, upcoming: int) -> float:
    """`w·z`. The row `upcoming` is fetched into the cache meanwhile."""
    start, stop = bounds_of(rows, row)
    ahead = start_of(rows, upcoming) - start
    total = splat(0)
    for k in range(start, stop, LANES):
        fetch(rows.feature, rows.value, k + ahead)
        total = multiply_add(weights_at(w, rows.feature, start, k), load(rows.value, k), total)
    even, odd = even_and_odd_sums(total)
    return (even + odd) * item(rows.scale, row) + rows.bias * item(w, rows.width - 1)


@inline
def add_row(w: np.ndarray, lag: np.ndarray, age: float, step: float, rows: Rows, row: int) -> None:
    """`w += step·z` and `lag += age·step·z`."""
    start, stop = bounds_of(rows, row)
    scaled_step = splat(step * item(rows.scale, row))
    for k in range(start, stop, LANES):
        change = scaled_step * load(rows.value, k)
        add_at(w, rows.feature, start, k, change)
        add_at(lag, rows.feature, start, k, splat(age) * change)
    w[rows.width - 1] += step * rows.bias
    lag[rows.width - 1] += age * step * rows.bias


@inline
def _places_in_csr(feature: Any, k: int) -> tuple[int, int]:
    if feature is None:
        return 0, 0
    return item(feature, k) * HALF, item(feature, k + 1) * HALF


@inline
def place_in_tile(rows: Rows, start: int, first: int, lane: int) -> Any:
    """The offset of the weights for the two values at `first + lane`, in the row from `start`."""
    by_twos = _feature_at(rows.feature, start, first, lane) * (HALF // STRIDE)
    k = if_csr(rows.feature, first + lane, 0)  # even an unused read must stay in bounds
    return if_csr(rows.feature, _places_in_csr(rows.feature, k), by_twos)


@inline
def _places_in_tile(rows: Rows, start: int, first: int) -> Any:
    """The offsets for 16 values, all read before any store, which each read would wait for."""
    at = place_in_tile
    low = at(rows, start, first, 0), at(rows, start, first, 2), at(rows, start, first, 4)
    high = at(rows, start, first, 10), at(rows, start, first, 12), at(rows, start, first, 14)
    return (*low, at(rows, start, first, 6), at(rows, start, first, 8), *high)


@inline
def _bias_vector(rows: Rows) -> tuple[int, Any]:
    feature = rows.width - 1
    return (feature & ~1) * HALF, load(_ONE_HALF, (feature & 1) * HALF) * splat(rows.bias)


@inline
def bias_term(tile: np.ndarray, rows: Rows) -> Any:
    """What the bias adds to `zᵀ·tile`, still to be folded."""
    at, bias = _bias_vector(rows)
    return load(tile, at) * bias


@inline
def _scale_and_bias(tile: np.ndarray, rows: Rows, row: int, total: Any) -> Any:
    return multiply_add(total, splat(item(rows.scale, row)), bias_term(tile, rows))


@inline
def _project_two(left: np.ndarray, right: np.ndarray, rows: Rows, row: int, upcoming: int) -> Any:
    """`zᵀ·left` and `zᵀ·right`, each still to be folded. Four sums at once hide the latency."""
    start, stop = bounds_of(rows, row)
    ahead = start_of(rows, upcoming) - start
    a = b = c = d = splat(0)
    for first in range(start, stop, LANES):
        fetch(rows.feature, rows.value, first + ahead)
        values = load_by_twos(rows.value, first)
        for lane in range(0, LANES, 4):
            at, z = place_in_tile(rows, start, first, lane), spread(values, lane)
            a, b = multiply_add(load(left, at), z, a), multiply_add(load(right, at), z, b)
            at, z = place_in_tile(rows, start, first, lane + 2), spread(values, lane + 2)
            c, d = multiply_add(load(left, at), z, c), multiply_add(load(right, at), z, d)
    return _scale_and_bias(left, rows, row, a + c), _scale_and_bias(right, rows, row, b + d)


@inline
def project(tiles: np.ndarray, rows: Rows, row: int, upcoming: int, out: np.ndarray) -> None:
    """Write each tile's `zᵀ·tile` to both halves of a vector of `out`, and fetch `upcoming`."""
    for number in range(0, len(tiles) - 1, 2):
        left, right = _project_two(tiles[number], tiles[number + 1], rows, row, upcoming)
        store(out, number * LANES, fold(left, left))
        store(out, (number + 1) * LANES, fold(right, right))
    if len(tiles) % 2:
        tile = tiles[len(tiles) - 1]
        total, _ = _project_two(tile, tile, rows, row, upcoming)  # the compiler drops the repeat
        store(out, (len(tiles) - 1) * LANES, fold(total, total))


@inline
def add_outer(
    tile: np.ndarray, lag: np.ndarray, age: float, step: Any, rows: Rows, row: int, copy: Any
) -> None:
    """`tile += z·stepᵀ` and `lag += age·z·stepᵀ`, where both halves of the vector hold `step`.

    With a `copy`, the new weights are also rounded into it.
    """
    start, stop = bounds_of(rows, row)
    change = low_half_twice(step * splat(item(rows.scale, row)))
    lag_change = low_half_twice(change * splat(age))
    for first in range(start, stop, LANES):
        values, places = load_by_twos(rows.value, first), _places_in_tile(rows, start, first)
        for lane in range(0, LANES, 2):
            at, x = places[lane >> 1], spread(values, lane)
            weights = multiply_add(x, change, load(tile, at))
            store(lag, at, multiply_add(x, lag_change, load(lag, at)))
            store(tile, at, weights)
            if copy is not None:
                store_rounded(copy, at, weights)
    at, bias = _bias_vector(rows)
    store(tile, at, multiply_add(bias, step, load(tile, at)))
    store(lag, at, multiply_add(bias, step * splat(age), load(lag, at)))


@inline
def fetch_weights(tile: np.ndarray, rows: Rows, row: int) -> None:
    """Start loading the weights of a row, if they are too many to stay in the cache."""
    if if_csr(rows.feature, tile.size > _CACHED_WEIGHTS, False):
        start, stop = bounds_of(rows, row)
        for k in range(start, stop, 2):
            even, odd = _places_in_csr(rows.feature, k)
            prefetch(tile, even)
            prefetch(tile, odd)


@inline
def store_rounded(copy: RoundedCopy, at: int, weights: Any) -> None:
    tile, half, gain = copy
    store_low_bits(tile, 2 * at + half * LANES, multiply_add(weights, gain, splat(ROUNDER)))


@kernel
def project_rows(tiles: np.ndarray, rows: Rows, first: int, out: np.ndarray) -> None:
    """`out[r] = zᵀ·[tiles[0] | tiles[1] | …]` for the rows from `first` on.

    Two tiles stay in the fastest cache while all the rows pass by. Their number must be even.
    """
    last = first + len(out) - 1
    for number in range(0, len(tiles), 2):
        for r in range(len(out)):
            upcoming = min(first + r + 1, last)
            left, right = _project_two(tiles[number], tiles[number + 1], rows, first + r, upcoming)
            store(out, r * out.shape[1] + number * HALF, fold(left, right))


@inline
def feature_of(rows: Rows, start: int, k: int) -> int:
    """The feature of the value `k`, in the row from `start`."""
    by_twos = _feature_at(rows.feature, start, k & ~1, 0) // STRIDE + (k & 1)
    in_csr = _places_in_csr(rows.feature, if_csr(rows.feature, k, 0))[0] // HALF
    return if_csr(rows.feature, in_csr, by_twos)


@inline
def score_columns(w: np.ndarray, rows: Rows, row: int, out: np.ndarray, at: int) -> None:
    """Write `zᵀ·w` to `out` from `at` on, for weights (feature, model). Models lie along the lanes.

    It reads and writes whole vectors, so both arrays must have a spare vector at their end.
    """
    (start, stop), count = bounds_of(rows, row), w.shape[1]
    while stop > start and item(rows.value, stop - 1) == 0 and item(rows.value, stop - 2) == 0:
        stop -= 2
    for first in range(0, count, LANES):
        even = odd = splat(0)
        for k in range(start, stop, 2):
            weights = load(w, feature_of(rows, start, k) * count + first)
            even = multiply_add(weights, splat(item(rows.value, k)), even)
            weights = load(w, feature_of(rows, start, k + 1) * count + first)
            odd = multiply_add(weights, splat(item(rows.value, k + 1)), odd)
        bias = load(w, (rows.width - 1) * count + first) * splat(rows.bias)
        store(out, at + first, multiply_add(even + odd, splat(item(rows.scale, row)), bias))


@inline
def add_to_column(w: np.ndarray, column: int, step: float, rows: Rows, row: int) -> None:
    """`w[:, column] += step·z`."""
    start, stop = bounds_of(rows, row)
    scaled_step, at = np.float32(step * item(rows.scale, row)), np.uint64(column)
    for k in range(start, stop):
        w[np.uint64(feature_of(rows, start, k)), at] += scaled_step * item(rows.value, k)
    w[rows.width - 1, column] += step * rows.bias


@kernel
def score_rows(w: np.ndarray, rows: Rows, out: np.ndarray) -> None:
    """`score_columns` for one row after another."""
    for row in range(len(rows.scale)):
        score_columns(w, rows, row, out, row * w.shape[1])
