"""The INFIMNIST rule (Loosli, Canu and Bottou, 2007): example `i` is a pure function of `i`."""

import numpy as np

from dospa.kernels.jit import inline, kernel
from dospa.kernels.simd.llvm import LANES
from dospa.kernels.simd.vectors import load, maximum, minimum, prefetch, splat, store

SIDE = 28
PIXELS = SIDE * SIDE
N_TEST = 10_000
N_TRAIN = 60_000
N_FIELDS = 1522
# Scratch images have this many zeros at both ends, which stand for the rows outside the image.
MARGIN = 32

_COLUMN = np.arange(PIXELS) % SIDE
_HAS_LEFT = (_COLUMN > 0).astype(np.float32)
_HAS_RIGHT = (_COLUMN < SIDE - 1).astype(np.float32)
# The moves that `k1 mod 9` picks: -1 is down or right, +1 is up or left.
_VERTICAL = np.array([1, -1, 0, 0, 1, 1, -1, -1, 0])
_HORIZONTAL = np.array([0, 0, 1, -1, 1, -1, 1, -1, 0])


@inline
def _copy(source: np.ndarray, start: int, target: np.ndarray, at: int) -> None:
    for pixel in range(0, PIXELS, LANES):
        store(target, at + pixel, load(source, start + pixel))


@inline
def _derive(framed: np.ndarray, tangent: np.ndarray, upcoming: tuple[np.ndarray, ...]) -> None:
    """The built-in tangent images: a central difference, smoothed by [1, 4, 1]/6 across it.

    The `upcoming` arrays are fetched into the cache meanwhile.
    """
    four, twelfth = splat(4), splat(1 / 12)
    for pixel in range(0, PIXELS, LANES):
        prefetch(upcoming[0], pixel)
        prefetch(upcoming[1], pixel)
        prefetch(upcoming[2], pixel)
        at = MARGIN + pixel
        up, down = at - SIDE, at + SIDE
        has_left, has_right = load(_HAS_LEFT, pixel), load(_HAS_RIGHT, pixel)
        left = load(framed, up - 1) + four * load(framed, at - 1) + load(framed, down - 1)
        right = load(framed, up + 1) + four * load(framed, at + 1) + load(framed, down + 1)
        store(tangent, pixel, (right * has_right - left * has_left) * twelfth)
        left = (load(framed, down - 1) - load(framed, up - 1)) * has_left
        right = (load(framed, down + 1) - load(framed, up + 1)) * has_right
        middle = load(framed, down) - load(framed, up)
        store(tangent, PIXELS + pixel, (left + four * middle + right) * twelfth)


@inline
def _deform(
    digit: np.ndarray, across: np.ndarray, down: np.ndarray, tangent: np.ndarray, framed: np.ndarray
) -> None:
    for pixel in range(0, PIXELS, LANES):
        horizontal = load(across, pixel) * load(tangent, pixel)
        vertical = load(down, pixel) * load(tangent, PIXELS + pixel)
        value = load(digit, pixel) - (horizontal - vertical)
        store(framed, MARGIN + pixel, minimum(maximum(value, splat(0)), splat(255)))


@inline
def _move(framed: np.ndarray, move: int, out: np.ndarray) -> None:
    horizontal = _HORIZONTAL[move]
    _copy(framed, MARGIN + SIDE * _VERTICAL[move] + horizontal, out, 0)
    # Columns 0 and 1 look like the wrong ones to clear. They are what MNIST8M contains.
    if horizontal:
        out[PIXELS - 1 if horizontal == 1 else 0] = 0
        for pixel in range(0 if horizontal == 1 else 1, PIXELS, SIDE):
            out[pixel] = 0


@kernel
def make_digits(
    positions: np.ndarray,
    digits: np.ndarray,
    fields: np.ndarray,
    tangents: np.ndarray,
    framed: np.ndarray,
    derived: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the training examples at these stream positions to `out`, (position, 784).

    `digits` is MNIST's training set and `fields` is (1522, 784). `tangents` is (60000, 2, 784), or
    empty to derive them. `framed`, of zero bytes, and `derived`, (2, 784), are scratch space.
    """
    for row in range(len(positions)):
        source = positions[row] % N_TRAIN
        digit = digits[source]
        if positions[row] < N_TRAIN:
            _copy(digit, 0, out[row], 0)
            continue
        index = positions[row] + N_TEST
        k1 = ((index * 131071) & 0xFFFFFFFF) % (N_FIELDS - 1)
        k2 = (k1 + 1 + 2 * index) % N_FIELDS
        if len(tangents):
            _deform(digit, fields[k1], fields[k2], tangents[source], framed)
        else:
            _copy(digit, 0, framed, MARGIN)
            next_digit = digits[positions[min(row + 1, len(positions) - 1)] % N_TRAIN]
            _derive(framed, derived, (fields[k1], fields[k2], next_digit))
            _deform(digit, fields[k1], fields[k2], derived, framed)
        _move(framed, k1 % 9, out[row])
