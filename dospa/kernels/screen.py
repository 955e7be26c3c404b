"""Proving from a 16-bit copy of the weights that a DoS step is passive. This is dospa's own.

Few steps update, and the rest only ask whether the margin is at least 1. The copy, or *screen*,
answers with half the loads and multiplications. It bounds the margin from below, allowing for
every rounding, and a step that the bound leaves open is taken in full. So it changes no result.

Rows of floats have None for it. Numba compiles them apart, so tests for None are free.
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
    round_couple,
    start_of,
)
from dospa.kernels.simd.couples import multiply_add_couple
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

# The places in a gauge: the weight that one step of an int16 stands for, the largest weight that
# fits, and how many more steps the screen may leave open.
_UNIT, _LIMIT, _PATIENCE = range(3)
# A step that is left open costs more than it would have without the screen. So once that has
# happened to this share of a stretch of steps, the rest of the stretch goes without.
_STRETCH, _MAX_OPEN = 2048, 1 / 4
# Wider rows leave too few units in an int32 sum, and larger weights could overflow the energies.
_MAX_WIDTH, _MAX_WEIGHT = 2**15, 1e9
# A screen is filled with room for the weights to grow by this factor.
_HEADROOM = 1.7
_MAX_VALUE = 255
# In units: a weight is rounded by 0.5, and the float sums here and in the full step lose below 0.2.
_WEIGHT_ERROR = np.float32(0.7)
# U counts for y = +1 and V against. The 1e-4 covers the rounding of the sums of squares.
_SIGNS = np.resize(np.array([1, -1], np.float32), LANES + 1) - np.float32(1e-4)


class Screen(NamedTuple):
    """Scratch space for one pair at a time. A *panel* stands for two tiles."""

    panels: np.ndarray  # int16 (panel, padded width, 16)
    bias_terms: np.ndarray  # float32 (panel, 16), not rounded
    bounds: np.ndarray  # float64 (tile,), which no weight of a feature exceeds in size
    gauge: np.ndarray  # float32


def screen_for(rows: Rows, n_tiles: int, padded_width: int) -> Screen | None:
    if rows.value.dtype != np.uint8 or padded_width > _MAX_WIDTH:
        return None
    count = -(-n_tiles // 2)
    panels = aligned_empty((count, padded_width, LANES), np.int16)
    if n_tiles % 2:
        panels[-1] = 0
    return Screen(panels, aligned_empty((count, LANES)), np.empty(n_tiles), np.empty(3, np.float32))


@inline
def renew_screen(
    screen: Screen | None, tiles: np.ndarray, rows: Rows, done: int, left: int
) -> None:
    """Copy the weights at the start of each stretch, unless too few steps are left to repay it."""
    if screen is None:
        return
    if done % _STRETCH == 0:
        screen.gauge[_PATIENCE] = 0
        if 4 * left >= tiles.shape[1]:
            screen.gauge[_PATIENCE] = _MAX_OPEN * min(left, _STRETCH)
            _fill(screen, tiles, rows)


@inline
def proves_passive(screen: Screen | None, rows: Rows, row: int, y: float, upcoming: int) -> bool:
    """Whether the margin is surely 1 or more."""
    if screen is None:
        return False
    if screen.gauge[_PATIENCE] <= 0:
        return False
    if _least_margin(screen, rows, row, y, upcoming) >= 1:
        return True
    screen.gauge[_PATIENCE] -= 1
    return False


@inline
def update_tile(
    screen: Screen | None,
    tiles: np.ndarray,
    lags: np.ndarray,
    number: int,
    age: float,
    step: Any,
    rows: Rows,
    row: int,
) -> None:
    """`add_outer` for one tile. A screen that is in use takes the new weights as they are made."""
    if screen is not None:  # noqa: SIM102, as numba removes this test only if it stands alone
        if screen.gauge[_PATIENCE] > 0:
            add_outer(tiles[number], lags[number], age, step, rows, row, _copy_of(screen, number))
            _note_bias(screen, tiles, number >> 1, rows)
            screen.bounds[number] += largest(absolute(step)) * item(rows.scale, row) * _MAX_VALUE
            if screen.bounds[number] > screen.gauge[_LIMIT]:
                _fill(screen, tiles, rows)
            return
    add_outer(tiles[number], lags[number], age, step, rows, row, None)


@inline
def _copy_of(screen: Screen, tile: int) -> RoundedCopy:
    return screen.panels[tile >> 1], tile & 1, splat(1 / screen.gauge[_UNIT])


@inline
def _fill(screen: Screen, tiles: np.ndarray, rows: Rows) -> None:
    sizes = splat(1e-20)
    for at in range(0, tiles.size, LANES):
        sizes = maximum(absolute(load(tiles, at)), sizes)
    screen.bounds[:] = largest(sizes)
    # No sum may overflow. The spare units cover the rounding of a stretch of updates.
    max_units = min(2**15, 2**31 // (_MAX_VALUE * tiles.shape[1])) - 8
    screen.gauge[_LIMIT] = _HEADROOM * largest(sizes)
    screen.gauge[_UNIT] = screen.gauge[_LIMIT] / max_units
    if screen.gauge[_LIMIT] > _MAX_WEIGHT:
        screen.gauge[_PATIENCE] = 0
    for number in range(len(tiles)):
        tile, copy = tiles[number], _copy_of(screen, number)
        for at in range(0, tile.size, LANES):
            round_couple(copy, at, load(tile, at))
        _note_bias(screen, tiles, number >> 1, rows)


@inline
def _note_bias(screen: Screen, tiles: np.ndarray, panel: int, rows: Rows) -> None:
    second = min(2 * panel + 1, len(tiles) - 1)
    presence = splat(second - 2 * panel)  # the last of an odd number of tiles has no partner
    left, right = bias_term(tiles[2 * panel], rows), bias_term(tiles[second], rows) * presence
    store(screen.bias_terms, panel * LANES, fold(left, right))


@inline
def _least_margin(screen: Screen, rows: Rows, row: int, y: float, upcoming: int) -> float:
    """A lower bound of `y·(‖Uz‖² − ‖Vz‖²)`.

    An item `p` of Uz or Vz is off by at most `e`, the error of a weight times ‖z‖₁ ≤ √count·‖z‖.
    So `p²` is off by at most `2e·|p| + e²`.
    """
    start, stop = bounds_of(rows, row)
    unit, count = screen.gauge[_UNIT], np.float32(stop - start)
    e = splat(_WEIGHT_ERROR * unit * np.sqrt(count * item(rows.squared_norm, row)))
    scale, signs, total = splat(unit * item(rows.scale, row)), load(_SIGNS, int(y < 0)), splat(0)
    for number in range(len(screen.panels)):
        products = _products(screen.panels[number], rows, row, upcoming)
        p = absolute(multiply_add(products, scale, load(screen.bias_terms, number * LANES)))
        total = multiply_add(multiply_add(signs, p, splat(-2) * e), p, total - e * e)
    even, odd = even_and_odd_sums(total)
    return even + odd


@inline
def _products(panel: np.ndarray, rows: Rows, row: int, upcoming: int) -> Any:
    """`xᵀ·panel`, while the row `upcoming` is fetched."""
    start, stop = bounds_of(rows, row)
    ahead = start_of(rows, upcoming) - start
    a = b = whole_zeros()
    for first in range(start, stop, LANES):
        fetch(rows.feature, rows.value, first + ahead)
        for lane in range(0, LANES, 4):
            a = _add_couple(a, panel, rows, start, first, lane)
            b = _add_couple(b, panel, rows, start, first, lane + 2)
    return as_floats(a + b)


@inline
def _add_couple(
    total: Any, panel: np.ndarray, rows: Rows, start: int, first: int, lane: int
) -> Any:
    at = 2 * place_in_tile(rows, start, first, lane)
    return multiply_add_couple(panel, at, rows.value, first, lane, total)
