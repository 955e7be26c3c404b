"""The rows `z` that learners see, and their products with weights.

A weight matrix is cut into *tiles* of shape (width, 16), padded with zeros, so that one load
fetches sixteen columns' weights for a feature.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dospa.kernels.jit import inline, kernel
from dospa.kernels.simd import (
    LANES,
    even_and_odd_sums,
    gather,
    item,
    load,
    multiply_add,
    prefetch,
    splat,
    spread,
    store,
)


class Rows(NamedTuple):
    """Row `r` is `z = [scale[r]·x; bias]`, where `x` is `value[offsets[r]:offsets[r + 1]]`.

    Each `x` is padded with zeros to whole vectors. Bytes stay bytes, and are scaled after they have
    been multiplied: a row of a digit then takes nine cache lines instead of twenty-four.
    """

    offsets: np.ndarray  # int64
    feature: Any  # the unsigned feature number of each value, or None if the rows are dense
    value: np.ndarray  # uint8 or float32
    scale: np.ndarray  # float32
    squared_norm: np.ndarray  # float32, ‖z‖² of each row
    bias: np.float32
    width: int  # the length of z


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
    """The least whole number of vectors' lanes that holds `count` items."""
    return -(-count // LANES) * LANES


# Numba compiles sparse and dense rows apart, so these tests of `feature` cost nothing.


@inline
def _feature_at(feature: Any, start: int, k: int) -> Any:
    if feature is None:
        return k - start
    return np.int64(item(feature, k))


@inline
def _weights_at(w: np.ndarray, feature: Any, start: int, k: int) -> Any:
    if feature is None:
        return load(w, k - start)
    return gather(w, feature, k)


@inline
def _fetch(feature: Any, value: np.ndarray, k: int) -> None:
    prefetch(value, k)
    if feature is not None:
        prefetch(feature, k)


@inline
def dot(w: np.ndarray, rows: Rows, row: int, upcoming: int) -> float:
    """`w·z`. The row `upcoming` is fetched into the cache meanwhile."""
    start, stop = item(rows.offsets, row), item(rows.offsets, row + 1)
    ahead = item(rows.offsets, upcoming) - start
    total = splat(0)
    for k in range(start, stop, LANES):
        _fetch(rows.feature, rows.value, k + ahead)
        total = multiply_add(_weights_at(w, rows.feature, start, k), load(rows.value, k), total)
    even, odd = even_and_odd_sums(total)
    return (even + odd) * item(rows.scale, row) + rows.bias * item(w, rows.width - 1)


@inline
def add_row(w: np.ndarray, lag: np.ndarray, age: float, step: float, rows: Rows, row: int) -> None:
    """`w += step·z` and `lag += age·step·z`."""
    start, stop = item(rows.offsets, row), item(rows.offsets, row + 1)
    scaled_step = np.float32(step * item(rows.scale, row))
    for k in range(start, stop):
        feature = np.uint64(_feature_at(rows.feature, start, k))
        change = scaled_step * np.float32(item(rows.value, k))
        w[feature] += change
        lag[feature] += np.float32(age) * change
    w[rows.width - 1] += step * rows.bias
    lag[rows.width - 1] += age * step * rows.bias


@inline
def _add_term(tile: np.ndarray, rows: Rows, start: int, first: int, lane: int, total: Any) -> Any:
    weights = load(tile, _feature_at(rows.feature, start, first + lane) * LANES)
    return multiply_add(weights, spread(load(rows.value, first), lane), total)


@inline
def _scale_and_bias(tile: np.ndarray, rows: Rows, row: int, total: Any) -> Any:
    bias = load(tile, (rows.width - 1) * LANES) * splat(rows.bias)
    return multiply_add(total, splat(item(rows.scale, row)), bias)


@inline
def project(
    tiles: np.ndarray, rows: Rows, row: int, upcoming: int, out: np.ndarray, at: int
) -> None:
    """Write `zᵀ·[tiles[0] | tiles[1] | …]` to `out` at `at`, and fetch the row `upcoming`.

    It takes two tiles at a time while it can, and always keeps four independent sums in flight, to
    hide the latency of a multiply-add.
    """
    start, stop = item(rows.offsets, row), item(rows.offsets, row + 1)
    ahead = item(rows.offsets, upcoming) - start
    for number in range(0, len(tiles) - 1, 2):
        left, right = tiles[number], tiles[number + 1]
        a = b = c = d = splat(0)
        for first in range(start, stop, LANES):
            _fetch(rows.feature, rows.value, first + ahead)
            for lane in range(0, LANES, 2):
                a = _add_term(left, rows, start, first, lane, a)
                b = _add_term(right, rows, start, first, lane, b)
                c = _add_term(left, rows, start, first, lane + 1, c)
                d = _add_term(right, rows, start, first, lane + 1, d)
        store(out, at + number * LANES, _scale_and_bias(left, rows, row, a + c))
        store(out, at + (number + 1) * LANES, _scale_and_bias(right, rows, row, b + d))
    if len(tiles) % 2:
        tile = tiles[len(tiles) - 1]
        a = b = c = d = splat(0)
        for first in range(start, stop, LANES):
            _fetch(rows.feature, rows.value, first + ahead)
            for lane in range(0, LANES, 4):
                a = _add_term(tile, rows, start, first, lane, a)
                b = _add_term(tile, rows, start, first, lane + 1, b)
                c = _add_term(tile, rows, start, first, lane + 2, c)
                d = _add_term(tile, rows, start, first, lane + 3, d)
        total = _scale_and_bias(tile, rows, row, (a + b) + (c + d))
        store(out, at + (len(tiles) - 1) * LANES, total)


@inline
def _add_to_both(
    tile: np.ndarray, lag: np.ndarray, feature: int, z: Any, change: Any, aged_change: Any
) -> None:
    # Both loads come first: the two addresses often differ by a multiple of 4 KiB, and a processor
    # then takes a load for a reader of the store before it.
    at = feature * LANES
    weights, lagging = load(tile, at), load(lag, at)
    store(tile, at, multiply_add(z, change, weights))
    store(lag, at, multiply_add(z, aged_change, lagging))


@inline
def add_outer(
    tile: np.ndarray, lag: np.ndarray, age: float, step: Any, rows: Rows, row: int
) -> None:
    """`tile += z·stepᵀ` and `lag += age·z·stepᵀ`, for the vector `step`."""
    start, stop = item(rows.offsets, row), item(rows.offsets, row + 1)
    change = step * splat(item(rows.scale, row))
    aged_change = change * splat(age)
    for first in range(start, stop, LANES):
        values = load(rows.value, first)
        for lane in range(LANES):
            feature = _feature_at(rows.feature, start, first + lane)
            _add_to_both(tile, lag, feature, spread(values, lane), change, aged_change)
    _add_to_both(tile, lag, rows.width - 1, splat(rows.bias), step, step * splat(age))


@kernel
def project_rows(tiles: np.ndarray, rows: Rows, first: int, out: np.ndarray) -> None:
    """`out[r] = zᵀ·[tiles[0] | tiles[1] | …]` for the rows from `first` on.

    One tile stays in the fastest cache while all the rows pass by.
    """
    last = first + len(out) - 1
    for tile in range(len(tiles)):
        for r in range(len(out)):
            at = r * out.shape[1] + tile * LANES
            project(tiles[tile : tile + 1], rows, first + r, min(first + r + 1, last), out, at)
