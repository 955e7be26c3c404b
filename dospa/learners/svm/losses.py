"""Losses as functions of the margin `m = y·f`, each with its first two derivatives."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

LossName = Literal["squared_hinge", "huber", "logistic"]
HUBER_WIDTH = 0.5


class Loss(NamedTuple):
    value: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]
    curvature: Callable[[np.ndarray], np.ndarray]


def _into_bend(margin: np.ndarray) -> np.ndarray:
    """How far a margin lies inside the quadratic piece of the Huber hinge, from 1 + h to 1 − h."""
    return np.clip(1 + HUBER_WIDTH - margin, 0, 2 * HUBER_WIDTH)


LOSSES: dict[LossName, Loss] = {
    "squared_hinge": Loss(
        lambda m: np.maximum(0, 1 - m) ** 2,
        lambda m: -2 * np.maximum(0, 1 - m),
        lambda m: 2.0 * (m < 1),
    ),
    "huber": Loss(
        lambda m: _into_bend(m) ** 2 / (4 * HUBER_WIDTH) + np.maximum(0, 1 - HUBER_WIDTH - m),
        lambda m: -_into_bend(m) / (2 * HUBER_WIDTH),
        lambda m: (np.abs(1 - m) < HUBER_WIDTH) / (2 * HUBER_WIDTH),
    ),
    "logistic": Loss(
        lambda m: np.logaddexp(0, -m),
        lambda m: -expit(-m),
        lambda m: expit(m) * expit(-m),
    ),
}
