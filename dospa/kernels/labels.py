"""Running statistics of a stream's labels. They do not depend on how it is cut into batches."""

import numpy as np

from dospa.kernels.jit import kernel

# Of classes: how often each has come, and the stream position after its latest example.
COUNT, LATEST = range(2)
# Of numbers: their count, their mean, the sum of their squared deviations, and the latest.
MEAN, SQUARES, LAST = range(1, 4)


@kernel
def count_classes(seen: np.ndarray, labels: np.ndarray, positions: np.ndarray) -> None:
    for k in range(len(labels)):
        seen[COUNT, labels[k]] += 1
        seen[LATEST, labels[k]] = positions[k] + 1


@kernel
def running_majority(counts: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    """`out[k + 1]` is the commonest class after label `k`, or the lowest of several."""
    for k in range(len(labels)):
        label, leader = labels[k], out[k]
        counts[label] += 1
        is_ahead = leader < 0 or (counts[label], leader) > (counts[leader], label)
        out[k + 1] = label if is_ahead else leader


@kernel
def running_moments(seen: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    """Welford's method. `out[:, k]` are the mean and the standard deviation after label `k`."""
    for k in range(len(labels)):
        change = labels[k] - seen[MEAN]
        seen[COUNT] += 1
        seen[MEAN] += change / seen[COUNT]
        seen[SQUARES] += change * (labels[k] - seen[MEAN])
        seen[LAST] = labels[k]
        out[0, k], out[1, k] = seen[MEAN], np.sqrt(seen[SQUARES] / seen[COUNT])
