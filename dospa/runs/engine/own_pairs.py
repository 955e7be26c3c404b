"""Scoring one-vs-one by each example's own pairs first. This method is dospa's own.

A class that wins all of its pairs wins the vote. So the other pairs need score only the examples
whose class has lost one, and the predictions stay the same. That takes all pairs in one place.
"""

import threading
from functools import partial

import numpy as np

from dospa.kernels.labels import COUNT
from dospa.kernels.rows import Rows
from dospa.learners.base import Arrays, Learner, Setup
from dospa.learners.one_vs_one import Pairs
from dospa.learners.problem import Problem
from dospa.runs.output.pieces import Piece, join_pieces
from dospa.runs.scoring import Tally, group_scores, map_models, tally_distinct, tally_models

_LEAST_CLASSES, _LEAST_EXAMPLES_OF_CLASS = 6, 100


def saves_time(problem: Problem, setup: Setup, n_examples: int) -> bool:
    """It lays out the weights three times, which takes long if they are wide or the rows few."""
    n_classes, least = len(problem.classes), max(_LEAST_EXAMPLES_OF_CLASS, setup.width // 2)
    is_large = n_classes >= _LEAST_CLASSES and n_examples >= n_classes * least
    return is_large and problem.kind == "ovo" and problem.can_predict


class Snapshots:
    """Collects a learner's models at a test point, from the threads that train its parts."""

    def __init__(self, n_parts: int) -> None:
        self._missing, self._lock = n_parts, threading.Lock()
        self._pieces, self._seen = list[Piece](), list[np.ndarray]()

    def add(self, piece: Piece, seen: np.ndarray) -> tuple[Piece, np.ndarray] | None:
        """The thread that comes last gets the whole models, and the labels' statistics."""
        with self._lock:
            self._pieces.append(piece)
            self._seen.append(seen.copy())
            self._missing -= len(piece.parts)
            if self._missing:
                return None
        pieces, self._pieces = self._pieces, []
        return join_pieces(pieces), np.max(self._seen, axis=0)


def tally_own_pairs_first(
    learner: Learner,
    setup: Setup,
    models: Arrays,
    parts: Pairs,
    seen: np.ndarray,
    rows: Rows,
    labels: np.ndarray,
    in_threads: bool = False,
) -> Tally:
    """As `tally_models`, but the votes are good only for predicting."""
    by_class = [
        (k, own, parts.take(own), examples)
        for k, label in enumerate(parts.classes)
        for own in [parts.parts_of(label)]
        if len(examples := np.flatnonzero(labels == label))
    ]

    def fill(weights: np.ndarray, votes: np.ndarray, errors: np.ndarray) -> None:
        is_open = seen[COUNT, labels] == 0
        for k, own, group, examples in by_class:
            scores = group_scores(learner, setup, weights, own, group, rows.take(examples))
            is_lost = (scores.astype(np.float32) >= 0) != (group.array[:, 0] == parts.classes[k])
            errors[own] += is_lost.sum(axis=0, dtype=np.int32)
            is_open[examples] |= is_lost.any(axis=1)
            votes[k, examples] = 1
        if is_open.any():
            rest = parts, seen, rows.take(is_open), labels[is_open]
            votes[:, is_open] = tally_models(learner, setup, {"": weights}, *rest).votes[0]

    each = partial(map_models, learner) if in_threads else map
    return tally_distinct(fill, models, parts, labels, each)
