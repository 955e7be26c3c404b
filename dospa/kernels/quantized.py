"""Proving from weights quantized to int16 that a DoS step is passive. This method is dospa's own.

Few steps update, and the rest only ask whether the margin is at least 1. An int16 copy answers with
half the loads and multiplications. It bounds the margin from below, allowing for every rounding. If
the bound is below 1, the step is taken with the float weights, so no result changes.

For rows of floats the copy is None. Numba compiles that case separately, so testing for it is free.
"""

from typing import Any, NamedTuple

import numpy as np

from dospa.kernels.jit import inline
from dospa.kernels.rows import (
    RoundedCopy,
    Rows,
    add_outer,
    aligned_empty,
    bias_term,
    bounds_of,
    fetch,
    place_in_tile,
    start_of,
    store_rounded,
)
from dospa.kernels.simd.by_twos import multiply_add_int16
from dospa.kernels.simd.llvm import LANES
from dospa.kernels.simd.vectors import (
    absolute,
    as_floats,
    even_and_odd_sums,
    fold,
    item,
    largest,
    load,
    maximum,
    multiply_add,
    splat,
    store,
    whole_zeros,
)
from dospa.kernels.steps import Steps, step_at

# The items of `Quantized.scalars`: the weight that an int16 of 1 stands for, the largest weight
# that fits or 0 for an outdated copy, and how many more proofs may fail.
_UNIT, _LIMIT, _FAILURES_LEFT = range(3)
# The weights are quantized afresh for each period of steps. A failed proof wastes time, so once
# this share of a period's proofs have failed, the rest of the period uses only the float weights.
_PERIOD, _MAX_FAILURES = 2048, 1 / 4
# Wider rows leave too few units in an int32 sum, and larger weights could overflow the energies.
_MAX_WIDTH, _MAX_WEIGHT = 2**15, 1e9
# The unit leaves room for the weights to grow by this factor.
_HEADROOM = 1.7
_MAX_VALUE = 255
# In units: a weight is rounded by 0.5, and the float sums here and in the full step lose below 0.2.
_WEIGHT_ERROR = np.float32(0.7)
# U counts for y = +1 and V against. The 1e-4 covers the rounding of the sums of squares.
_SIGNS = np.resize(np.array([1, -1], np.float32), LANES + 1) - np.float32(1e-4)


class Quantized(NamedTuple):
    """Scratch space for one part at a time. Each int16 tile holds two float tiles."""

    tiles: np.ndarray  # int16 (tile, padded width, 16)
    bias_terms: np.ndarray  # float32 (int16 tile, 16), not rounded
    bounds: np.ndarray  # float64 (float tile,), an upper bound on the size of the features' weights
    scalars: np.ndarray  # float32


def quantized_for(rows: Rows, n_tiles: int, padded_width: int) -> Quantized | None:
    if rows.value.dtype != np.uint8 or padded_width > _MAX_WIDTH:
        return None
    count = -(-n_tiles // 2)
    tiles = aligned_empty((count, padded_width, LANES), np.int16)
    if n_tiles % 2:
        tiles[-1] = 0
    bias_terms = aligned_empty((count, LANES))
    return Quantized(tiles, bias_terms, np.empty(n_tiles), np.empty(3, np.float32))


@inline
def skip_passive(
    quantized: Quantized | None, tiles: np.ndarray, rows: Rows, steps: Steps, part: int, step: int
) -> int:
    """The part's first step from `step` on whose margin may be below 1, or else its end."""
    if quantized is None:
        return step
    first, stop, scalars = steps.offsets[part], steps.offsets[part + 1], quantized.scalars
    while step < stop:
        if (step - first) % _PERIOD == 0:
            repays_copying = 4 * (stop - step) >= tiles.shape[1]
            scalars[_FAILURES_LEFT] = _MAX_FAILURES * min(stop - step, _PERIOD) * repays_copying
            scalars[_LIMIT] = 0
        if scalars[_FAILURES_LEFT] > 0 and scalars[_LIMIT] == 0:
            quantize(quantized, tiles, rows)
        if scalars[_FAILURES_LEFT] <= 0:
            break
        end = min(step + _PERIOD - (step - first) % _PERIOD, stop)
        while step < end:
            row, y, upcoming = step_at(steps, step, stop)
            if not least_margin(quantized, rows, row, y, upcoming) >= 1:
                scalars[_FAILURES_LEFT] -= 1
                return step
            step += 1
    return step


@inline
def update_tile(
    quantized: Quantized | None,
    tiles: np.ndarray,
    lags: np.ndarray,
    number: int,
    age: float,
    step: Any,
    rows: Rows,
    row: int,
) -> None:
    """`add_outer` for one tile. If the int16 copy is in use, update that in the same pass."""
    if quantized is not None:  # noqa: SIM102, as numba removes this test only if it stands alone
        if quantized.scalars[_FAILURES_LEFT] > 0:
            copy = _copy_of(quantized, number)
            add_outer(tiles[number], lags[number], age, step, rows, row, copy)
            _note_bias(quantized, tiles, number >> 1, rows)
            quantized.bounds[number] += largest(absolute(step)) * item(rows.scale, row) * _MAX_VALUE
            if quantized.bounds[number] > quantized.scalars[_LIMIT]:
                quantized.scalars[_LIMIT] = 0  # so that the next step quantizes afresh
            return
    add_outer(tiles[number], lags[number], age, step, rows, row, None)


@inline
def _copy_of(quantized: Quantized, tile: int) -> RoundedCopy:
    return quantized.tiles[tile >> 1], tile & 1, splat(1 / quantized.scalars[_UNIT])


@inline
def quantize(quantized: Quantized, tiles: np.ndarray, rows: Rows) -> None:
    sizes = splat(1e-20)
    for at in range(0, tiles.size, LANES):
        sizes = maximum(absolute(load(tiles, at)), sizes)
    quantized.bounds[:] = largest(sizes)
    # No sum may overflow. The spare units cover the rounding of a period's updates.
    max_units = min(2**15, 2**31 // (_MAX_VALUE * tiles.shape[1])) - 8
    quantized.scalars[_LIMIT] = _HEADROOM * largest(sizes)
    quantized.scalars[_UNIT] = quantized.scalars[_LIMIT] / max_units
    if quantized.scalars[_LIMIT] > _MAX_WEIGHT:
        quantized.scalars[_FAILURES_LEFT] = 0
    for number in range(len(tiles)):
        tile, copy = tiles[number], _copy_of(quantized, number)
        for at in range(0, tile.size, LANES):
            store_rounded(copy, at, load(tile, at))
        _note_bias(quantized, tiles, number >> 1, rows)


@inline
def _note_bias(quantized: Quantized, tiles: np.ndarray, number: int, rows: Rows) -> None:
    second = min(2 * number + 1, len(tiles) - 1)
    presence = splat(second - 2 * number)  # 0 if the last tile of an odd number stands alone
    left, right = bias_term(tiles[2 * number], rows), bias_term(tiles[second], rows) * presence
    store(quantized.bias_terms, number * LANES, fold(left, right))


@inline
def least_margin(quantized: Quantized, rows: Rows, row: int, y: float, upcoming: int) -> float:
    """A lower bound of `y·(‖Uz‖² − ‖Vz‖²)`.

    An item `p` of Uz or Vz is off by at most `e`, the error of a weight times ‖z‖₁ ≤ √count·‖z‖.
    So `p²` is off by at most `2e·|p| + e²`.
    """
    start, stop = bounds_of(rows, row)
    unit, count = quantized.scalars[_UNIT], np.float32(stop - start)
    e = splat(_WEIGHT_ERROR * unit * np.sqrt(count * item(rows.squared_norm, row)))
    scale, signs, total = splat(unit * item(rows.scale, row)), load(_SIGNS, int(y < 0)), splat(0)
    for number in range(len(quantized.tiles)):
        products = _products(quantized.tiles[number], rows, row, upcoming)
        p = absolute(multiply_add(products, scale, load(quantized.bias_terms, number * LANES)))
        total = multiply_add(multiply_add(signs, p, splat(-2) * e), p, total - e * e)
    even, odd = even_and_odd_sums(total)
    return even + odd


@inline
def _products(tile: np.ndarray, rows: Rows, row: int, upcoming: int) -> Any:
    """`xᵀ·tile`, while the row `upcoming` is fetched."""
    start, stop = bounds_of(rows, row)
    ahead = start_of(rows, upcoming) - start
    a = b = whole_zeros()
    for first in range(start, stop, LANES):
        fetch(rows.feature, rows.value, first + ahead)
        for lane in range(0, LANES, 4):
            a = _add_two(a, tile, rows, start, first, lane)
            b = _add_two(b, tile, rows, start, first, lane + 2)
    return as_floats(a + b)


@inline
def _add_two(total: Any, tile: np.ndarray, rows: Rows, start: int, first: int, lane: int) -> Any:
    at = 2 * place_in_tile(rows, start, first, lane)
    return multiply_add_int16(tile, at, rows.value, first, lane, total)
