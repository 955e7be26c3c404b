"""Scoring models on examples. Groups of pairs give partial votes, which add up to the vote."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from dospa.data.matrices import is_sparse, stack
from dospa.data.source import DataInfo, Examples
from dospa.data.stream import Stream
from dospa.features.base import Packer
from dospa.kernels.rows import Rows
from dospa.learners.base import Arrays, Learner, NotFiniteError, Setup
from dospa.learners.batch import Pair, Pairs
from dospa.learners.rows import AT_POSITION, numbered, rows_at_once
from dospa.learners.voting import count_pair_errors, overrule_unseen, tally_votes

if TYPE_CHECKING:  # predicting must not need Dask
    from dospa.cluster.pool import Pool

MAX_GATHERED_BYTES = 2**30
_SPARSE_ROWS_AT_ONCE = 2**15


@dataclass(frozen=True)
class EvaluationSet:
    """The examples that models are scored on, a block at a time."""

    info: DataInfo
    read: Callable[[int], Examples]
    blocks: Sequence[int]

    @classmethod
    def of_run(
        cls, stream: Stream, scored_on: str, pairs: tuple[Pair, ...], pool: "Pool"
    ) -> "EvaluationSet":
        """Held-out examples lie all over a store, so they are gathered once, if they fit."""
        info, on_validation = stream.source.info, scored_on == "validation"
        blocks = stream.evaluation_blocks(on_validation)
        stored = cls(info, partial(stream.read_evaluation, on_validation, np.unique(pairs)), blocks)
        size = info.bytes_of(stream.validation * on_validation, stream.source_length)
        if len(blocks) == 1 or not 0 < size <= MAX_GATHERED_BYTES:
            return stored
        parts = dict(pool.map(_read_columns, stored, blocks, "reading block {}".format))
        x, label, position = map(stack, zip(*map(parts.pop, blocks), strict=True))
        return cls(info, [Examples(x, np.arange(len(label)), label, position)].__getitem__, [0])


def _read_columns(stored: EvaluationSet, block: int) -> tuple[np.ndarray, ...]:
    examples = stored.read(block)
    return examples.in_order(), examples.label, examples.position


@dataclass(frozen=True)
class PartialVotes:
    """What some pairs of one learner say about some examples."""

    pairs: Pairs
    labels: np.ndarray  # (example,)
    tally: np.ndarray  # (model, example, class of these pairs)
    pair_errors: np.ndarray  # (model, pair)

    @classmethod
    def concatenate(cls, parts: Sequence["PartialVotes"]) -> "PartialVotes":
        """The votes of the same pairs on consecutive examples."""
        labels = np.concatenate([part.labels for part in parts])
        tally = np.concatenate([part.tally for part in parts], axis=1)
        return cls(parts[0].pairs, labels, tally, np.sum([p.pair_errors for p in parts], axis=0))


@dataclass(frozen=True)
class Scores:
    """How a learner's models did on some examples."""

    labels: np.ndarray  # (example,)
    predictions: np.ndarray  # (model, example), by the vote of the run's pairs
    pair_errors: np.ndarray  # (model, pair)

    @property
    def errors(self) -> np.ndarray:
        return np.count_nonzero(self.predictions != self.labels, axis=1)


def pieces(examples: Examples, pack: Packer) -> Iterator[tuple[Rows, np.ndarray]]:
    """The rows and labels of the examples. Each piece may overwrite the one before."""
    # Each piece lays out the weights anew, which for sparse data is the larger part of the work.
    size = _SPARSE_ROWS_AT_ONCE if is_sparse(examples.x) else rows_at_once(examples.x.shape[1])
    for first in range(0, max(len(examples), 1), size):
        piece = examples[first : first + size]
        with numbered(piece.position, f"{AT_POSITION} of those to be scored"):
            rows = pack(piece.x, piece.row)
        yield rows, piece.label


def score_models(
    learner: Learner,
    setup: Setup,
    models: Arrays,
    pairs: Pairs,
    seen_classes: np.ndarray,
    rows: Rows,
    labels: np.ndarray,
) -> PartialVotes:
    """A square of pairs at a time, so that the scores of many classes are never held at once."""
    tally = np.zeros((len(models), len(pairs.classes), len(labels)), np.int64)
    pair_errors = np.zeros((len(models), len(pairs)), np.int64)
    all_weights = list(models.values())
    for model, weights in enumerate(all_weights):
        # Without symmetries, `average` is `naive` again.
        if model and np.array_equal(weights, all_weights[model - 1]):
            tally[model], pair_errors[model] = tally[model - 1], pair_errors[model - 1]
            continue
        for places, square in pairs.squares:
            scores = learner.score(setup, weights[places], square, rows)
            if scores.shape != (len(labels), len(square)):  # the kernels check no bounds
                raise ValueError(f"score must return the shape (row, pair), not {scores.shape}")
            try:
                learner.check_finite(scores.T)
            except NotFiniteError as error:
                raise NotFiniteError(int(places[error.pair]), error.advice) from None
            scores = overrule_unseen(scores, square, seen_classes)
            tally[model, pairs.classes.searchsorted(square.classes)] += tally_votes(
                scores, square
            ).T
            pair_errors[model, places] = count_pair_errors(scores, square, labels)
    return PartialVotes(pairs, labels, np.ascontiguousarray(tally.mT), pair_errors)


def count_votes(parts: Sequence[PartialVotes]) -> Scores:
    """The vote of groups of pairs that do not overlap."""
    classes = np.unique(np.concatenate([part.pairs.classes for part in parts]))
    tally = np.zeros((*parts[0].tally.shape[:2], len(classes)), np.int64)
    for part in parts:
        for own, column in enumerate(classes.searchsorted(part.pairs.classes)):
            tally[..., column] += part.tally[..., own]
    pair_errors = join_pairs([(part.pairs.array, part.pair_errors) for part in parts], axis=1)
    return Scores(parts[0].labels, classes[tally.argmax(axis=-1)].astype(np.int16), pair_errors)


def join_pairs(parts: Sequence[tuple[ArrayLike, np.ndarray]], axis: int = 0) -> np.ndarray:
    """Arrays over groups of pairs as one array over all of them, in sorted order."""
    first, second = np.concatenate([pairs for pairs, _ in parts]).T
    order = np.lexsort((second, first))
    return np.concatenate([array for _, array in parts], axis).take(order, axis)
