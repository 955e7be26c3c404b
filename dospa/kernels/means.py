"""Running means of weights."""

import numpy as np

from dospa.kernels.jit import kernel


@kernel
def move_towards(mean: np.ndarray, new: np.ndarray, share: np.ndarray) -> None:
    """`mean += share·(new − mean)` for each part, in one pass and with no array in between."""
    for part in range(len(mean)):
        for k in range(mean.shape[1]):
            mean[part, k] += (new[part, k] - mean[part, k]) * share[part]
