"""Intervals and paired tests for error rates."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

_Z_95 = 1.959963984540054


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def wilson(mistakes: int, size: int) -> Estimate:
    """The error rate with its 95% Wilson score interval."""
    rate, slack = mistakes / size, _Z_95**2 / size
    centre = (rate + slack / 2) / (1 + slack)
    half = _Z_95 * math.sqrt(rate * (1 - rate) / size + slack / (4 * size)) / (1 + slack)
    return Estimate(rate, max(0.0, centre - half), min(1.0, centre + half))


def mcnemar(first_wrong: np.ndarray, second_wrong: np.ndarray) -> tuple[int, int, float]:
    """The errors of the first alone and of the second alone, and the exact two-sided p."""
    only_first = int(np.count_nonzero(first_wrong & ~second_wrong))
    only_second = int(np.count_nonzero(second_wrong & ~first_wrong))
    tail = bdtr(min(only_first, only_second), only_first + only_second, 0.5)
    return only_first, only_second, min(1.0, 2 * float(tail))
