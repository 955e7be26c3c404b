"""LZ4 in which every match is a run of zeros. This use of the format is dospa's own.

Any LZ4 decoder reads it. But its literals are just the values that sparse rows keep, so dospa goes
from the stored bytes straight to rows, and never writes the zeros.

A *sequence* is a token, whose halves start the two lengths; the rest of the literals' length; the
literals; the distance to copy from, here always 1; and the rest of the match's length.
"""

from typing import Any

import numpy as np

from dospa.kernels.jit import inline, kernel
from dospa.kernels.packing import finish_row
from dospa.kernels.rows import STRIDE, Rows
from dospa.kernels.simd.by_twos import keep_by_twos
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
def encode_zero_runs(x: np.ndarray, twos: np.ndarray, out: np.ndarray) -> int:
    """Write the bytes `x`, which `twos` views as uint16, to `out`. Returns the size."""
    start = at = k = 0
    last = len(twos) - _LAST_LITERALS // 2
    while k < last:
        while k < last and item(twos, k):
            k += 1
        stop = 2 * k
        while k < last and not item(twos, k):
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


@inline
def _read_match(stream: np.ndarray, stop: int, token: int) -> tuple[int, int, int]:
    """The length of the match whose literals end at `stop`, and where the next sequence starts.

    The last number is 0 if the match repeats a zero.
    """
    distance = _byte(stream, stop) | _byte(stream, stop + 1) << 8
    match, at = _read_length(stream, stop + 2, token & _LONG)
    return match + _MIN_MATCH, at, _byte(stream, stop - 1) | distance ^ 1


@inline
def _pack_short_sequences(stream: np.ndarray, at: int, out: Rows, end: int, column: int) -> Any:
    """Go on while the literals fit in two vectors and one row, as nearly all do.

    Returns the new `at`, `end` and `column`, and whether any match was not a run of zeros.
    """
    is_foreign = 0
    while True:
        token = _byte(stream, at)
        is_long = token >> 4 == _LONG
        first, length = at + 1 + is_long, (token >> 4) + is_long * _byte(stream, at + 1)
        stop = first + length
        if not 0 < length <= 2 * LANES:
            break
        if column + length >= out.width or stop >= len(stream) - SPARE_BYTES:
            break
        # An odd last literal is the zero that the match repeats, and is left out.
        end += keep_by_twos(stream, first, length, out.value, out.feature, end, column * STRIDE)
        if length > LANES:
            rest, feature = length - LANES, (column + LANES) * STRIDE
            end += keep_by_twos(stream, first + LANES, rest, out.value, out.feature, end, feature)
        match, at, is_other = _read_match(stream, stop, token)
        column += length + match
        is_foreign |= is_other | column & 1
    return at, end, column, is_foreign


@kernel
def pack_zero_runs(stream: np.ndarray, normalize: bool, out: Rows, end: int, needed: int) -> bool:
    """Pack the first `needed` rows of `out` from an LZ4 stream, with their values from `end` on.

    Returns False, with the rows undefined, for a stream that has any other kind of match.
    """
    n_features, last_row, size = out.width - 1, len(out.scale) - 1, len(stream) - SPARE_BYTES
    at = row = column = 0  # the column may run on into later rows
    out.start[0] = end
    while True:
        at, end, column, is_foreign = _pack_short_sequences(stream, at, out, end, column)
        token = _byte(stream, at)
        length, at = _read_length(stream, at + 1, token >> 4)
        stop = at + length
        if is_foreign or length == 0 or stop > size:
            return False
        if column + length > (last_row - row + 1) * n_features:
            return False
        while at < stop:
            while column >= n_features:
                end = out.start[row + 1] = finish_row(out, row, end, normalize)
                row, column = row + 1, column - n_features
                if row == needed:
                    return True
            count = min(stop - at, LANES, n_features - column)
            end += keep_by_twos(stream, at, count, out.value, out.feature, end, column * STRIDE)
            at, column = at + count, column + count
        if stop == size:
            finish_row(out, row, end, normalize)
            return row == last_row and column == n_features
        match, at, is_other = _read_match(stream, stop, token)
        column += match
        if is_other or column & 1:
            return False
