"""Gradient features: how strongly an image's edges face eight ways, around the points of a grid."""

from typing import NamedTuple

import numpy as np

from dospa.kernels.jit import inline, kernel
from dospa.kernels.simd.llvm import LANES
from dospa.kernels.simd.vectors import (
    item,
    load,
    maximum,
    minimum,
    multiply_add,
    splat,
    square_root,
    store,
)

DIRECTIONS = 8


class Pooling(NamedTuple):
    """Gaussian weights around the grid's rows and columns."""

    down: np.ndarray  # (grid row, image row)
    reach: np.ndarray  # (grid row, 2): the range of image rows whose weight is not zero
    across: np.ndarray  # (image column, 16), with one lane for each grid column


class Scratch(NamedTuple):
    framed: np.ndarray  # (image row + 2, padded image column + 16), zero outside the image
    planes: np.ndarray  # (image row, direction, padded image column)
    pooled: np.ndarray  # (direction, padded image column)


@inline
def _frame(image: np.ndarray, width: int, framed: np.ndarray) -> None:
    for y in range(len(framed) - 2):
        source, target = y * width, (y + 1) * framed.shape[1] + 1
        if width < LANES:
            for x in range(width):
                framed[y + 1, x + 1] = item(image, source + x)
        else:
            for start in range(0, width, LANES):
                x = min(start, width - LANES)  # the last vector overlaps, so as not to overrun
                store(framed, target + x, load(image, source + x))


@inline
def _split_gradients(framed: np.ndarray, planes: np.ndarray) -> None:
    """Write each Sobel gradient as a sum of the two nearest directions: an axis and a diagonal."""
    stride, columns = framed.shape[1], planes.shape[2]
    zero, two, root_two = splat(0), splat(2), splat(np.sqrt(2))
    for y in range(len(planes)):
        for x in range(0, columns, LANES):
            up, level, down = y * stride + x, (y + 1) * stride + x, (y + 2) * stride + x
            falling = load(framed, down + 2) - load(framed, up)
            rising = load(framed, up + 2) - load(framed, down)
            east = multiply_add(
                two, load(framed, level + 2) - load(framed, level), falling + rising
            )
            south = multiply_add(
                two, load(framed, down + 1) - load(framed, up + 1), falling - rising
            )
            at = y * DIRECTIONS * columns + x
            for _ in range(4):
                axis = minimum(east - south, east + south)
                store(planes, at, maximum(axis, zero))
                store(planes, at + columns, maximum(minimum(east, south), zero) * root_two)
                east, south, at = south, zero - east, at + 2 * columns  # a quarter turn


@kernel
def pool_gradients(
    x: np.ndarray,
    chosen: np.ndarray,
    pooling: Pooling,
    scratch: Scratch,
    stride: int,
    out: np.ndarray,
) -> None:
    """Write the square roots of the pooled gradients of `x[chosen]`, an image every `stride`.

    An image's features run over grid row, direction and grid column. `out` needs 16 spare items.
    """
    planes, pooled = scratch.planes, scratch.pooled
    grid, width, columns = len(pooling.down), len(pooling.across), planes.shape[2]
    for row in range(len(chosen)):
        _frame(x[chosen[row]], width, scratch.framed)
        _split_gradients(scratch.framed, planes)
        for grid_row in range(grid):
            weights = pooling.down[grid_row]
            first, stop = pooling.reach[grid_row, 0], pooling.reach[grid_row, 1]
            for at in range(0, pooled.size, 4 * LANES):
                a = b = c = d = splat(0)
                for y in range(first, stop):
                    weight, source = splat(item(weights, y)), y * pooled.size + at
                    a = multiply_add(weight, load(planes, source), a)
                    b = multiply_add(weight, load(planes, source + LANES), b)
                    c = multiply_add(weight, load(planes, source + 2 * LANES), c)
                    d = multiply_add(weight, load(planes, source + 3 * LANES), d)
                for number, total in enumerate((a, b, c, d)):
                    store(pooled, at + number * LANES, total)
            for direction in range(0, DIRECTIONS, 4):
                a = b = c = d = splat(0)
                for column in range(width):
                    weight = load(pooling.across, column * LANES)
                    source = direction * columns + column
                    a = multiply_add(weight, splat(item(pooled, source)), a)
                    b = multiply_add(weight, splat(item(pooled, source + columns)), b)
                    c = multiply_add(weight, splat(item(pooled, source + 2 * columns)), c)
                    d = multiply_add(weight, splat(item(pooled, source + 3 * columns)), d)
                # Each store's unused lanes are zeros, which the next store overwrites.
                for number, total in enumerate((a, b, c, d), grid_row * DIRECTIONS + direction):
                    store(out, row * stride + number * grid, square_root(total))
