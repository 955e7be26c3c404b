"""The lengths of rows, and the unit that the classifiers measure them in by default.

Dividing all rows by one unit keeps what their sizes say, and lets one set of defaults serve
standardised tables, raw pixels and word counts.
"""

from typing import Any

import numpy as np
from sklearn.utils.extmath import row_norms

_ROWS_AT_ONCE = 256  # their float64 copy stays in the cache
_SAMPLE_SIZE = 1024
_MAX_UNITS = 1e3  # a longer row is shortened to this, so that no row can overflow


def row_lengths(X: Any) -> np.ndarray:
    """In float64, where the square of every float32 fits."""
    if not isinstance(X, np.ndarray):
        X = X.astype(np.float64)
        X.sum_duplicates()
        return row_norms(X)
    starts = range(0, max(len(X), 1), _ROWS_AT_ONCE)
    return np.concatenate([row_norms(X[k : k + _ROWS_AT_ONCE].astype(np.float64)) for k in starts])


def median_length(lengths: np.ndarray) -> float:
    """Of the rows that are not blank, or 1 if there are none."""
    own = np.sort(lengths[lengths > 0])
    return float(own[len(own) // 2]) if len(own) else 1.0


def in_units(lengths: np.ndarray, unit: float | np.ndarray) -> np.ndarray:
    return np.minimum(lengths / unit, _MAX_UNITS)


class RunningUnit:
    """The median length of a stream's first 1, 2, 4, … 1,024 rows that are not blank.

    A row's unit depends only on the rows up to it, so not on how the stream is cut into calls.
    """

    def __init__(self, sample: np.ndarray) -> None:
        self.sample = sample

    def _median(self, count: int) -> float:
        """Of the first 2ᵏ rows, where 2ᵏ ≤ `count` < 2ᵏ⁺¹."""
        return median_length(self.sample[: 2 ** count.bit_length() // 2])

    @property
    def value(self) -> float:
        return self._median(len(self.sample))

    def measure(self, lengths: np.ndarray) -> np.ndarray:
        """Take in the lengths of the next rows, and give each in the unit of its time."""
        known = len(self.sample)
        new = np.flatnonzero(lengths)[: _SAMPLE_SIZE - known]
        units = np.full(len(lengths), self.value)
        self.sample = np.append(self.sample, lengths[new])
        for count, row in enumerate(new.tolist(), known + 1):
            if count.bit_count() == 1:
                units[row:] = self._median(count)
        return in_units(lengths, units)
