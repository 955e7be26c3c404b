"""From pairs' scores to classes.

Each pair gives one vote, to its first class if the score is 0 or more. A tie goes to the larger
sum of signed s/(1 + |s|), and then to the lower class.
"""

from math import comb

import numpy as np

from dospa.kernels.votes import cast_votes
from dospa.learners.batch import Pair, Pairs


def tally_votes(scores: np.ndarray, pairs: Pairs) -> np.ndarray:
    """The tally (example, class) for `pairs.classes`. The largest entry of a row wins."""
    tally = np.zeros((len(scores), len(pairs.classes)), np.int64)
    columns = pairs.classes.searchsorted(pairs.array)
    cast_votes(np.ascontiguousarray(scores, np.float32), columns, tally)
    return tally


def count_pair_errors(scores: np.ndarray, pairs: Pairs, labels: np.ndarray) -> np.ndarray:
    """For each pair, how many examples of its own two classes it gets wrong."""
    own = np.flatnonzero(np.isin(labels, pairs.classes))
    steps = pairs.deal(labels[own].astype(np.int16), 0)
    pair = np.repeat(np.arange(len(pairs)), np.diff(steps.offsets))
    wrong = (scores[own[steps.row], pair] < 0) != (steps.y < 0)
    return np.bincount(pair[wrong], minlength=len(pairs))


def is_vote(pairs: tuple[Pair, ...]) -> bool:
    """Whether every class meets every other. If not, the pairs' own errors are pooled instead."""
    return len(pairs) == comb(len(set().union(*pairs)), 2)


def pair_sizes(pairs: tuple[Pair, ...], labels: np.ndarray) -> np.ndarray:
    """For each pair, how many of the examples are of its two classes."""
    return np.bincount(labels, minlength=np.max(pairs) + 1)[np.array(pairs)].sum(axis=1)


def overrule_unseen(scores: np.ndarray, pairs: Pairs, seen_classes: np.ndarray) -> np.ndarray:
    """A class that training never saw loses to every other, whatever the scores (example, pair)."""
    has_first, has_second = seen_classes[pairs.array.T]
    if has_first.all() and has_second.all():
        return scores
    return np.where(has_first & has_second, scores, np.where(has_second, -1, 1))
