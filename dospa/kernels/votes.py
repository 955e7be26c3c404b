"""All-vs-all voting, in integers, so that tallies add up the same in any order."""

import numpy as np

from dospa.kernels.jit import kernel

# A tally is votes·VOTE plus the tie-break Σ ±s/(1 + |s|) in units of 1/CONFIDENCE.
CONFIDENCE = 2**40
VOTE = 2**51
MAX_CLASSES = VOTE // CONFIDENCE // 2


@kernel
def cast_votes(scores: np.ndarray, pairs: np.ndarray, tally: np.ndarray) -> None:
    """Add the scores (example, pair) to the tally (example, class)."""
    for example in range(len(scores)):
        for pair in range(len(pairs)):
            score = np.float64(scores[example, pair])
            confidence = np.int64(score / (1 + abs(score)) * CONFIDENCE)
            tally[example, np.uint64(pairs[pair, 0])] += (score >= 0) * VOTE + confidence
            tally[example, np.uint64(pairs[pair, 1])] += (score < 0) * VOTE - confidence
