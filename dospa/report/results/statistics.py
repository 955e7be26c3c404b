"""Intervals and paired tests for errors. scipy's are slow to import."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

_Z = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Spread(NamedTuple):
    """A mean over repeats. With only one, the deviation is NaN."""

    mean: float
    deviation: float


def wilson(mistakes: int, size: int) -> Estimate:
    """The error rate with its 95% Wilson score interval."""
    centre = (mistakes + _Z**2 / 2) / (size + _Z**2)
    radius = _Z * (mistakes * (size - mistakes) / size + _Z**2 / 4) ** 0.5 / (size + _Z**2)
    # Rounding must not move an end off 0 or 1.
    low = centre - radius if mistakes else 0.0
    high = centre + radius if mistakes < size else 1.0
    return Estimate(mistakes / size, low, high)


def rmse(residuals: np.ndarray) -> Estimate:
    """With a 95% interval, from a normal one for the logarithm of the mean square."""
    squares = np.square(residuals)
    if not (mean := float(squares.mean())):
        return Estimate(0.0, 0.0, 0.0)
    factor = float(np.exp(_Z * np.std(squares / mean) / len(squares) ** 0.5 / 2))
    return Estimate(mean**0.5, mean**0.5 / factor, mean**0.5 * factor)


def mcnemar(first_wrong: np.ndarray, second_wrong: np.ndarray) -> tuple[int, int, float]:
    """The errors of the first alone and of the second alone, and the exact two-sided p."""
    only_first = int(np.count_nonzero(first_wrong & ~second_wrong))
    only_second = int(np.count_nonzero(second_wrong & ~first_wrong))
    n, k = only_first + only_second, np.arange(min(only_first, only_second))
    log_choices = np.append(0, np.cumsum(np.log((n - k) / (k + 1))))  # of 0, 1, 2 … out of n
    return only_first, only_second, min(1.0, 2 * float(np.exp(log_choices - n * np.log(2)).sum()))
