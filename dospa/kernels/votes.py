"""One-vs-one: which pairs learn from a row, and their votes."""

import numpy as np

from dospa.kernels.jit import kernel
from dospa.kernels.steps import Steps

# A tally is votes·VOTE plus the tie-break Σ ±s/(1 + |s|) in units of 1/CONFIDENCE.
CONFIDENCE = 2**40
VOTE = 2**51
MAX_CLASSES = VOTE // CONFIDENCE // 2


@kernel
def list_steps(
    labels: np.ndarray,
    first_row: int,
    pairs_of_class: np.ndarray,
    y_of_class: np.ndarray,
    cursor: np.ndarray,
    out: Steps,
) -> None:
    """Append each row to the steps of every pair that has its class.

    `pairs_of_class[c]` lists the pairs of class `c`, padded with -1, and `y_of_class[c]` its sign
    in each. `cursor` starts as `out.offsets[:-1]`.
    """
    for row in range(len(labels)):
        for k in range(pairs_of_class.shape[1]):
            pair = pairs_of_class[labels[row], k]
            if pair < 0:
                break
            step = np.uint64(cursor[pair])
            out.row[step], out.y[step] = first_row + row, y_of_class[labels[row], k]
            cursor[pair] += 1


@kernel
def cast_votes(scores: np.ndarray, pairs: np.ndarray, tally: np.ndarray) -> None:
    """Add the scores (example, pair) to the tally (class, example)."""
    for example in range(len(scores)):
        for pair in range(len(pairs)):
            score = np.float64(scores[example, pair])
            confidence = np.int64(score / (1 + abs(score)) * CONFIDENCE)
            tally[np.uint64(pairs[pair, 0]), example] += (score >= 0) * VOTE + confidence
            tally[np.uint64(pairs[pair, 1]), example] += (score < 0) * VOTE - confidence


@kernel
def count_errors(
    scores: np.ndarray, labels: np.ndarray, pairs: np.ndarray, signs: np.ndarray, out: np.ndarray
) -> None:
    """Add each pair's mistakes on its own classes. `pairs` and `signs` are as in `list_steps`."""
    for example in range(len(scores)):
        label = labels[example]
        if 0 <= label < len(pairs):
            for k in range(pairs.shape[1]):
                pair = pairs[label, k]
                if pair >= 0:
                    out[pair] += (scores[example, pair] < 0) != (signs[label, k] < 0)
