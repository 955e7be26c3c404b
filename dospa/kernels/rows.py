"""The rows `z` that learners see, and their products with weights.

A weight matrix has shape (width, columns), with the columns padded to whole vectors, so that one
feature's weights are loaded together.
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
    store,
)


class Rows(NamedTuple):
    """Row `r` is `value[offsets[r]:offsets[r + 1]]`, padded with zeros to whole vectors."""

    offsets: np.ndarray  # int64
    feature: Any  # the unsigned feature number of each value, or None if the rows are dense
    value: np.ndarray  # float32
    squared_norm: np.ndarray  # float32, ‖z‖² of each row
    width: int  # the length of z, bias included


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """Zeros that start on a cache line: a vector that straddles two costs twice as much."""
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    return _aligned(np.empty, shape, dtype)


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
    return even + odd


@inline
def add_row(w: np.ndarray, lag: np.ndarray, age: float, step: float, rows: Rows, row: int) -> None:
    """`w += step·z` and `lag += age·step·z`."""
    start, stop = item(rows.offsets, row), item(rows.offsets, row + 1)
    for k in range(start, stop):
        feature = np.uint64(_feature_at(rows.feature, start, k))
        change = np.float32(step) * item(rows.value, k)
        w[feature] += change
        lag[feature] += np.float32(age) * change


@inline
def _term(weights: np.ndarray, column: int, rows: Rows, start: int, k: int, total: Any) -> Any:
    at = _feature_at(rows.feature, start, k) * weights.shape[1] + column
    return multiply_add(load(weights, at), splat(item(rows.value, k)), total)


@inline
def project(weights: np.ndarray, rows: Rows, row: int, upcoming: int, out: np.ndarray) -> None:
    """`out = zᵀ·weights`. The row `upcoming` is fetched into the cache meanwhile.

    Each loop keeps several independent sums in flight, to hide the latency of a multiply-add.
    """
    start, stop = item(rows.offsets, row), item(rows.offsets, row + 1)
    ahead = item(rows.offsets, upcoming) - start
    columns = weights.shape[1]
    column = 0
    while column + 4 * LANES <= columns:
        a = b = c = d = splat(0)
        for first in range(start, stop, LANES):
            _fetch(rows.feature, rows.value, first + ahead)
            for lane in range(LANES):
                a = _term(weights, column, rows, start, first + lane, a)
                b = _term(weights, column + LANES, rows, start, first + lane, b)
                c = _term(weights, column + 2 * LANES, rows, start, first + lane, c)
                d = _term(weights, column + 3 * LANES, rows, start, first + lane, d)
        store(out, column, a)
        store(out, column + LANES, b)
        store(out, column + 2 * LANES, c)
        store(out, column + 3 * LANES, d)
        column += 4 * LANES
    if column + 2 * LANES <= columns:
        a = b = c = d = splat(0)
        for first in range(start, stop, LANES):
            _fetch(rows.feature, rows.value, first + ahead)
            for lane in range(0, LANES, 2):
                a = _term(weights, column, rows, start, first + lane, a)
                b = _term(weights, column + LANES, rows, start, first + lane, b)
                c = _term(weights, column, rows, start, first + lane + 1, c)
                d = _term(weights, column + LANES, rows, start, first + lane + 1, d)
        store(out, column, a + c)
        store(out, column + LANES, b + d)
        column += 2 * LANES
    if column < columns:
        a = b = c = d = splat(0)
        for first in range(start, stop, LANES):
            _fetch(rows.feature, rows.value, first + ahead)
            for lane in range(0, LANES, 4):
                a = _term(weights, column, rows, start, first + lane, a)
                b = _term(weights, column, rows, start, first + lane + 1, b)
                c = _term(weights, column, rows, start, first + lane + 2, c)
                d = _term(weights, column, rows, start, first + lane + 3, d)
        store(out, column, (a + b) + (c + d))


@inline
def add_outer(
    weights: np.ndarray, lag: np.ndarray, age: float, step: np.ndarray, rows: Rows, row: int
) -> None:
    """`weights += z·stepᵀ` and `lag += age·z·stepᵀ`."""
    start, stop = item(rows.offsets, row), item(rows.offsets, row + 1)
    columns = weights.shape[1]
    for column in range(0, columns, LANES):
        change = load(step, column)
        aged_change = change * splat(age)
        for k in range(start, stop):
            at = _feature_at(rows.feature, start, k) * columns + column
            z = splat(item(rows.value, k))
            store(weights, at, multiply_add(z, change, load(weights, at)))
            store(lag, at, multiply_add(z, aged_change, load(lag, at)))


@kernel
def project_rows(
    tiles: np.ndarray, rows: Rows, first: int, projection: np.ndarray, out: np.ndarray
) -> None:
    """`out[r] = zᵀ·[tiles[0] | tiles[1] | …]` for the rows from `first` on.

    `tiles` is (tile, width, 16): one tile stays in the fastest cache while the rows pass by.
    """
    last = first + len(out) - 1
    for tile in range(len(tiles)):
        for r in range(len(out)):
            project(tiles[tile], rows, first + r, min(first + r + 1, last), projection)
            store(out, r * out.shape[1] + tile * LANES, load(projection, 0))
