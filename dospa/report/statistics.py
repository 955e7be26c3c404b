"""Intervals and paired tests for error rates."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@lru_cache(maxsize=4096)
def wilson(mistakes: int, size: int) -> Estimate:
    """The error rate with its 95% Wilson score interval."""
    low, high = binomtest(mistakes, size).proportion_ci(method="wilson")
    return Estimate(mistakes / size, float(low), float(high))


def mcnemar(first_wrong: np.ndarray, second_wrong: np.ndarray) -> tuple[int, int, float]:
    """The errors of the first alone and of the second alone, and the exact two-sided p."""
    only_first = int(np.count_nonzero(first_wrong & ~second_wrong))
    only_second = int(np.count_nonzero(second_wrong & ~first_wrong))
    either = only_first + only_second
    return only_first, only_second, float(binomtest(only_first, either).pvalue) if either else 1.0
