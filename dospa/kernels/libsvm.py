"""Parsing LIBSVM text. An unusual line is left to Python, which parses it or reports the error."""

from typing import Any, NamedTuple

import numpy as np

from dospa.kernels.jit import inline, kernel
from dospa.kernels.simd.vectors import item

_NEWLINE, _SPACE, _HASH, _COLON, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\n #:+-.0e"
_QID = tuple(b"qid:")
_MAX_POWER, _MAX_MANTISSA = 64, 10**17
_POWERS = np.array([float(f"1e{power}") for power in range(-_MAX_POWER, _MAX_POWER + 1)])
# A mantissa times a power is this close to the exact value, and mostly rounds to the same float32.
_ERROR = 1e-15
# The columns of `Parsed.rows`.
LINE, LABEL_START, LABEL_STOP, ROW_END, IS_DOUBTFUL = range(5)


class Parsed(NamedTuple):
    rows: np.ndarray  # int32 (row, 5)
    indices: np.ndarray  # int32
    data: np.ndarray  # float32


@inline
def _past_blanks(text: np.ndarray, at: int) -> int:
    while item(text, at) <= _SPACE and item(text, at) != _NEWLINE:
        at += 1
    return at


@inline
def _ends_word(byte: int) -> bool:
    return byte <= _SPACE or byte == _HASH


@inline
def _digits(text: np.ndarray, at: int, number: Any) -> tuple[int, int, int]:
    """Append digits to a number. Returns it, where they stop, and how many did not fit."""
    dropped = 0
    while _ZERO <= item(text, at) <= _ZERO + 9:
        if number < _MAX_MANTISSA:
            number = 10 * number + np.int64(item(text, at)) - _ZERO
        else:
            dropped += 1
        at += 1
    return number, at, dropped


@inline
def _sign(text: np.ndarray, at: int) -> tuple[int, int]:
    byte = item(text, at)
    return -1 if byte == _MINUS else 1, at + (byte in (_MINUS, _PLUS))


@inline
def _value(text: np.ndarray, at: int) -> tuple[np.float32, int]:
    """A decimal number as a float32, or NaN if that is in doubt, and where it stops."""
    sign, start = _sign(text, at)
    mantissa, at, power = _digits(text, start, 0)
    n_digits = at - start
    if item(text, at) == _POINT:
        start = at + 1
        mantissa, at, dropped = _digits(text, start, mantissa)
        power, n_digits = power - (at - start - dropped), n_digits + at - start
    if item(text, at) | _SPACE == _E:  # in either case
        exponent_sign, start = _sign(text, at + 1)
        exponent, at, _ = _digits(text, start, 0)
        power, n_digits = power + exponent_sign * exponent, n_digits * (at > start)
    if not (n_digits and _ends_word(item(text, at)) and abs(power) <= _MAX_POWER):
        return np.float32(np.nan), at
    value = sign * mantissa * item(_POWERS, power + _MAX_POWER)
    low, high = np.float32(value * (1 - _ERROR)), np.float32(value * (1 + _ERROR))
    return low if low == high and abs(low) < np.inf else np.float32(np.nan), at


@inline
def _is_qid(text: np.ndarray, at: int) -> bool:
    for k in range(len(_QID)):  # noqa: SIM110, as numba has no generator expressions
        if item(text, at + k) != _QID[k]:
            return False
    return True


@inline
def _entries(text: np.ndarray, at: int, indices: range, out: Parsed, end: int) -> tuple[int, int]:
    """Add the rest of a line. Returns where it stopped, and the new end, or -1 if in doubt."""
    least = indices.start
    while True:
        at = _past_blanks(text, at)
        if _ends_word(item(text, at)):
            return at, end
        index, colon, _ = _digits(text, at, 0)
        if colon == at and _is_qid(text, at):
            while not _ends_word(item(text, at)):
                at += 1
            continue
        if colon == at or item(text, colon) != _COLON or not least <= index < indices.stop:
            return at, -1
        value, at = _value(text, _past_blanks(text, colon + 1))
        if np.isnan(value):
            return at, -1
        out.indices[np.uint64(end)], out.data[np.uint64(end)] = index - indices.start, value
        least, end = index + 1, end + 1


@kernel
def parse_lines(text: np.ndarray, first_index: int, max_features: int, out: Parsed) -> int:
    """Parse bytes that end with a line break, and return the number of rows.

    A doubtful row gets no entries. Blank lines and comments make no row.
    """
    at = line = count = end = 0
    while at < len(text):
        start = at = _past_blanks(text, at)
        if not _ends_word(item(text, at)):
            while not (_ends_word(item(text, at)) or item(text, at) == _COLON):
                at += 1
            at = start if item(text, at) == _COLON else at  # the line has no label
            row = out.rows[count]
            row[LINE], row[LABEL_START], row[LABEL_STOP] = line, start, at
            at, new_end = _entries(
                text, at, range(first_index, first_index + max_features), out, end
            )
            row[IS_DOUBTFUL], end = new_end < 0, max(end, new_end)
            row[ROW_END], count = end, count + 1
        while item(text, at) != _NEWLINE:
            at += 1
        at, line = at + 1, line + 1
    return count
