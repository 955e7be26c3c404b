"""LZ4 in which every match is a run of zeros. This use of the format is dospa's own.

Any LZ4 decoder reads it. But its literals are just the couples that sparse rows keep, so dospa goes
from the stored bytes straight to rows, and never writes the zeros.

A *sequence* is a token, whose halves start the two lengths; the rest of the literals' length; the
literals; the distance to copy from, here always 1; and the rest of the match's length.
"""

from typing import Any

import numpy as np

from dospa.kernels.jit import inline, kernel
from dospa.kernels.packing import finish_row
from dospa.kernels.rows import STRIDE, Rows
from dospa.kernels.simd.couples import keep_couples
from dospa.kernels.simd.llvm import LANES
from dospa.kernels.simd.vectors import item

SPARE_BYTES = 2 * LANES  # that must follow a stream, as it is read in whole vectors
_MIN_MATCH, _LAST_LITERALS = 4, 12  # what the format demands
_LONG = 15  # a length of this or more goes on in further bytes


def max_encoded_size(size: int) -> int:
    return size + size // 128 + SPARE_BYTES


@inline
def _write_rest(length: int, out: np.ndarray, at: int) -> int:
    for rest in range(length - _LONG, -1, -255):
        out[at] = min(rest, 255)
        at += 1
    return at


@inline
def _write_sequence(
    x: np.ndarray, start: int, stop: int, match: int, out: np.ndarray, at: int
) -> int:
    """The literals `x[start:stop]`, then `match` more of their last byte. Returns the new `at`."""
    out[at] = min(stop - start, _LONG) << 4 | min(max(match - _MIN_MATCH, 0), _LONG)
    at = _write_rest(stop - start, out, at + 1)
    for k in range(stop - start):
        out[np.uint64(at + k)] = item(x, start + k)
    at += stop - start
    if not match:
        return at
    out[at], out[at + 1] = 1, 0
    return _write_rest(match - _MIN_MATCH, out, at + 2)


@kernel
def encode_zero_runs(x: np.ndarray, couples: np.ndarray, out: np.ndarray) -> int:
    """Write the bytes `x`, which `couples` views as uint16, to `out`. Returns the size."""
    start = at = k = 0
    last = len(couples) - _LAST_LITERALS // 2
    while k < last:
        while k < last and item(couples, k):
            k += 1
        stop = 2 * k
        while k < last and not item(couples, k):
            k += 1
        stop += stop == start or item(x, stop - 1) != 0  # the match needs a zero to repeat
        if 2 * k - stop >= _MIN_MATCH:
            at = _write_sequence(x, start, stop, 2 * k - stop, out, at)
            start = 2 * k
    return _write_sequence(x, start, len(x), 0, out, at)


@inline
def _byte(stream: np.ndarray, at: int) -> Any:
    return np.int64(item(stream, at))


@inline
def _read_length(stream: np.ndarray, at: int, length: int) -> tuple[int, int]:
    """A length that a token starts, and the new `at`. Only a very long one costs a branch."""
    is_long, rest = length == _LONG, _byte(stream, at)
    rest *= is_long
    at, length = at + is_long, length + rest
    while rest == 255:
        rest = _byte(stream, at)
        at, length = at + 1, length + rest
    return length, at


@kernel
def pack_zero_runs(stream: np.ndarray, normalize: bool, out: Rows, end: int) -> bool:
    """Pack all the rows of `out` from an LZ4 stream, with their values from `end` on.

    Returns False, with the rows undefined, for a stream that has any other kind of match.
    """
    n_features, size = out.width - 1, len(stream) - SPARE_BYTES
    total = len(out.scale) * n_features
    at = position = row = row_start = 0
    out.start[0] = end
    while True:
        token = _byte(stream, at)
        length, at = _read_length(stream, at + 1, token >> 4)
        if at + length > size or position + length > total:
            return False
        left, source, place = length & ~1, at, position  # an odd last byte is the run's zero
        while True:
            while place >= row_start + n_features and row + 1 < len(out.scale):
                end = finish_row(out, row, end, normalize)
                row, row_start = row + 1, row_start + n_features
                out.start[np.uint64(row)] = end
            count = min(left, LANES, row_start + n_features - place)
            first = (place - row_start) * STRIDE
            end += keep_couples(stream, source, count, out.value, out.feature, end, first)
            left, source, place = left - count, source + count, place + count
            if not left:
                break
        at, position = at + length, position + length
        if at == size:
            break
        is_foreign = item(stream, at - 1) | item(stream, at) ^ 1 | item(stream, at + 1)
        match, at = _read_length(stream, at + 2, token & _LONG)
        position += match + _MIN_MATCH
        if is_foreign | (length == 0) | position & 1:
            return False
    for last in range(row, len(out.scale)):
        out.start[last] = out.start[last] if last == row else end
        end = finish_row(out, last, end, normalize)
    return position == total
