"""The lengths of rows, and the unit that the classifiers measure them in by default.

Dividing all rows by one unit keeps what their sizes say, and lets one set of defaults serve
standardised tables, raw pixels and word counts.
"""

from typing import Any

import numpy as np
from sklearn.utils.extmath import row_norms

LENGTHS = "estimator.lengths"  # the key, in a state, of the sample that the unit comes from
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
    rising = np.sort(lengths[lengths > 0])
    return float(rising[len(rising) // 2]) if len(rising) else 1.0


def in_units(lengths: np.ndarray, unit: float | np.ndarray) -> np.ndarray:
    return np.minimum(lengths / unit, _MAX_UNITS)


def running_unit(sample: np.ndarray) -> float:
    """The median length of a stream's first 1, 2, 4, … 1,024 rows that are not blank."""
    return median_length(sample[: 2 ** len(sample).bit_length() // 2])


def in_running_units(lengths: np.ndarray, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lengths of a stream's next rows in units, and the sample with those rows.

    A row's unit depends only on the rows up to it, so not on how the stream is cut into calls.
    """
    new = np.flatnonzero(lengths)[: _SAMPLE_SIZE - len(sample)]
    units, longer = np.full(len(lengths), running_unit(sample)), np.append(sample, lengths[new])
    for count, row in enumerate(new.tolist(), len(sample) + 1):
        if count.bit_count() == 1:
            units[row:] = running_unit(longer[:count])
    return in_units(lengths, units), longer
