"""Probabilities from a classifier's scores, by temperature scaling (Guo et al., 2017).

The most likely class is always the one that the classifier predicts.
"""

from functools import cache
from typing import NamedTuple, Self

import numpy as np

MOST_ROWS, _MOST_LOGITS = 8192, 2**22
_LOWEST_EXPONENT = -80  # float32 is slow below this


def rows_to_calibrate(n_scores: int) -> int:
    return min(MOST_ROWS, max(256, _MOST_LOGITS // n_scores))


def _gaps(logits: np.ndarray) -> np.ndarray:
    """How far each is below its example's best, as (class, example), which is faster to sum."""
    logits = np.ascontiguousarray(logits.T)
    with np.errstate(over="ignore"):  # an unseen class has the lowest float
        return logits - logits.max(axis=0)


def _powers(gaps: np.ndarray, temperature: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        powers = gaps / temperature
    return np.exp(np.maximum(powers, _LOWEST_EXPONENT, out=powers), out=powers)


class Calibration(NamedTuple):
    """`smoothing` is spread evenly over the classes, as few examples never prove a certainty."""

    temperature: float = 0.5
    smoothing: float = 0.01

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        powers = _powers(_gaps(logits.astype(np.float64)), self.temperature).T.copy()
        shares = powers / powers.sum(axis=1, keepdims=True)
        return (1 - self.smoothing) * shares + self.smoothing / logits.shape[1]

    @classmethod
    def fit(cls, logits: np.ndarray, labels: np.ndarray) -> Self:
        """To the logits (example, class) of examples that the model has not trained on.

        As in Platt's method (1999), one made-up mistake keeps a small sample from fitting exactly.
        """
        if not (count := len(labels)):
            return cls()
        row, smoothing = np.arange(count), 1 / (count + 2)
        runner_up = logits.argpartition(-2, axis=1)[:, -2]
        gaps = _gaps(logits)
        of_both = gaps[[labels, runner_up], row]
        leads = -of_both[1, (of_both[1] < 0) & (of_both[1] > -1e29)]  # not over unseen classes

        @cache
        def loss(temperature: float) -> float:
            shares = _powers(of_both, temperature) / _powers(gaps, temperature).sum(axis=0)
            right, wrong = np.log((1 - smoothing) * shares + smoothing / logits.shape[1])
            return -float(np.mean(right + smoothing * wrong))

        best = float(np.median(leads)) if len(leads) else 1.0
        for step, reach in (2.0, 7), (2**0.25, 3), (2 ** (1 / 16), 3):
            best = min((best * step**k for k in range(-reach, reach + 1)), key=loss)
        return cls(best, smoothing)
