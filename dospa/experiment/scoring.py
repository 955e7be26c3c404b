"""Scoring models on examples. Shares of pairs cast ballots, which add up to one vote."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dospa.data.features import Packer
from dospa.data.source import Examples
from dospa.experiment.history import Scores
from dospa.kernels.rows import Rows
from dospa.learners.batch import Pair, Pairs
from dospa.learners.protocol import Arrays, Learner, Setup
from dospa.learners.rows import rows_at_once
from dospa.learners.voting import count_pair_errors, tally_votes


@dataclass(frozen=True)
class Ballot:
    """What some pairs of one learner say about the examples."""

    pairs: tuple[Pair, ...]
    labels: np.ndarray  # (example,)
    tally: np.ndarray  # (model, example, class of these pairs)
    pair_errors: np.ndarray  # (model, pair)


def pieces(examples: Examples, pack: Packer) -> Iterator[tuple[Rows, np.ndarray]]:
    """The rows and labels of the examples. Each piece may overwrite the one before."""
    size = rows_at_once(examples.x.shape[1])
    for first in range(0, max(len(examples), 1), size):
        own = slice(first, first + size)
        yield pack(examples.x, examples.row[own]), examples.label[own]


def cast_ballot(
    learner: Learner,
    setup: Setup,
    models: Arrays,
    pairs: tuple[Pair, ...],
    labelled_rows: Iterable[tuple[Rows, np.ndarray]],
) -> Ballot:
    table = Pairs(pairs)
    pair_errors = np.zeros((len(models), len(pairs)), np.int64)
    tallies, all_labels = [], []
    for rows, labels in labelled_rows:
        tally = np.empty((len(models), len(labels), len(table.classes)), np.int64)
        for model, weights in enumerate(models.values()):
            scores = learner.score(setup, weights, table, rows)
            learner.check_finite(scores.T)
            tally[model] = tally_votes(scores, table)
            pair_errors[model] += count_pair_errors(scores, table, labels)
        tallies.append(tally)
        all_labels.append(labels)
    return Ballot(pairs, np.concatenate(all_labels), np.concatenate(tallies, axis=1), pair_errors)


def count_ballots(ballots: Sequence[Ballot], pairs: tuple[Pair, ...]) -> Scores:
    """The vote of ballots that together cover `pairs`."""
    classes = np.unique(pairs)
    tally = np.zeros((*ballots[0].tally.shape[:2], len(classes)), np.int64)
    for ballot in ballots:
        tally[..., classes.searchsorted(np.unique(ballot.pairs))] += ballot.tally
    pair_errors = join_pairs([(b.pairs, b.pair_errors) for b in ballots], axis=1)
    return Scores(ballots[0].labels, classes[tally.argmax(axis=-1)].astype(np.int16), pair_errors)


def join_pairs(parts: Sequence[tuple[tuple[Pair, ...], np.ndarray]], axis: int = 0) -> np.ndarray:
    """Arrays over groups of pairs as one array over all of them, in sorted order."""
    pairs = [pair for group, _ in parts for pair in group]
    order = sorted(range(len(pairs)), key=pairs.__getitem__)
    return np.concatenate([array for _, array in parts], axis).take(order, axis)
