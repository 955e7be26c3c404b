"""Scoring models on examples. Groups of parts give tallies, which add up to a prediction."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np

from dospa.cluster.pool import Pool
from dospa.cluster.task import in_threads
from dospa.data.matrices import is_sparse, stack
from dospa.data.source import DataInfo, Examples
from dospa.data.stream import Stream
from dospa.features.base import Packer
from dospa.kernels.rows import Rows
from dospa.learners.base import Arrays, Learner, NotFiniteError, Setup
from dospa.learners.problem import Problem
from dospa.learners.rows import AT_POSITION, numbered, rows_at_once

MAX_GATHERED_BYTES = 2**30
_SPARSE_ROWS_AT_ONCE = 2**15
_MOST_SCORES = 2**23  # of one part


@dataclass(frozen=True)
class EvaluationSet:
    """The examples that models are scored on, a block at a time."""

    info: DataInfo
    read: Callable[[int], Examples]
    blocks: Sequence[int]

    @classmethod
    def of_run(
        cls, stream: Stream, scored_on: str, problem: Problem, pool: Pool
    ) -> "EvaluationSet":
        """Held-out examples lie all over a store, so they are gathered once, if they fit."""
        info, on_validation = stream.source.info, scored_on == "validation"
        blocks = stream.evaluation_blocks(on_validation)
        stored = cls(info, partial(stream.read_evaluation, on_validation, problem.classes), blocks)
        size = info.bytes_of(stream.validation * on_validation, stream.stored_length)
        if len(blocks) <= 1 or not 0 < size <= MAX_GATHERED_BYTES:
            return stored
        columns = dict(pool.map(_read_columns, stored, blocks, "reading block {}".format))
        x, label, position = map(stack, zip(*map(columns.pop, blocks), strict=True))
        return cls(info, [Examples(x, np.arange(len(label)), label, position)].__getitem__, [0])


def _read_columns(stored: EvaluationSet, block: int) -> tuple[np.ndarray, ...]:
    examples = stored.read(block)
    return examples.in_order(), examples.label, examples.position


@dataclass(frozen=True)
class Scores:
    """How a learner's models did on some examples."""

    labels: np.ndarray  # (example,)
    predictions: np.ndarray  # (model, example)
    errors: np.ndarray  # (model,), see `Problem.losses`
    part_errors: np.ndarray  # (model, part)


def packed(examples: Examples, pack: Packer, problem: Problem) -> Iterator[tuple[Rows, np.ndarray]]:
    """The rows and labels of the examples. Each batch may overwrite the one before."""
    # Scoring a batch repacks the weights, which dominates on sparse data: use large batches.
    # Twice the usual dense batch holds all of MNIST's test set.
    size = _SPARSE_ROWS_AT_ONCE if is_sparse(examples.x) else 2 * rows_at_once(examples.x.shape[1])
    size = min(size, _MOST_SCORES * len(problem) // problem.n_scores)
    for first in range(0, max(len(examples), 1), size):
        batch = examples[first : first + size]
        with numbered(batch.position, f"{AT_POSITION} of those to be scored"):
            rows = pack(batch.x, batch.row)
        yield rows, batch.label


@dataclass(frozen=True)
class Tally:
    """What some parts of one learner say about some examples. Tallies add up in any order."""

    parts: Problem
    labels: np.ndarray  # (example,)
    votes: np.ndarray  # (model, …, example), see `Problem.tally`
    part_errors: np.ndarray  # (model, part)

    @classmethod
    def empty(cls, parts: Problem, n_models: int, labels: np.ndarray) -> "Tally":
        part_errors = np.zeros((n_models, len(parts)), np.int32)
        return cls(parts, labels, parts.empty_tally(n_models, len(labels)), part_errors)

    def blank(self, parts: Problem) -> Self:
        """One for the same models and examples, to add those of these parts to."""
        empty = Tally.empty(parts, len(self.votes), self.labels)
        return replace(self, parts=parts, votes=empty.votes, part_errors=empty.part_errors)

    @classmethod
    def concatenate(cls, tallies: Sequence["Tally"]) -> "Tally":
        """Those of the same parts on consecutive examples."""
        if len(tallies) == 1:
            return tallies[0]
        labels = np.concatenate([tally.labels for tally in tallies])
        votes = np.concatenate([tally.votes for tally in tallies], axis=-1)
        part_errors = np.add.reduce([tally.part_errors for tally in tallies], dtype=np.int32)
        return cls(tallies[0].parts, labels, votes, part_errors)

    def add(self, numbers: np.ndarray, other: "Tally") -> None:
        """Take in the tally of the parts with these numbers."""
        self.parts.add_tally(self.votes, other.parts, other.votes)
        self.part_errors[:, numbers] = other.part_errors

    def scores(self) -> Scores:
        predictions = self.parts.predict(self.votes)
        errors = self.parts.losses(predictions, self.labels).sum(axis=1)
        return Scores(self.labels, predictions, errors, self.part_errors)

    def reduced(self) -> Any:
        """What the driver gets, once it covers every part."""
        return self.scores()


def map_models(
    learner: Learner, function: Callable[[Any], Any], models: Sequence[Any]
) -> list[Any]:
    """Each model gets a thread if the learner can use them, as a run's other cores may be idle."""
    return in_threads(function, models) if learner.releases_gil else list(map(function, models))


def checked_scores(
    learner: Learner, setup: Setup, weights: np.ndarray, parts: Problem, rows: Rows
) -> np.ndarray:
    scores, shape = learner.score(setup, weights, parts, rows), (rows.n_rows, parts.n_scores)
    if scores.shape != shape:  # the kernels check no bounds
        column = "class" if parts.kind == "joint" else "part"
        raise ValueError(f"score must return the shape (row, {column}), not {scores.shape}")
    learner.check_finite(scores.T.reshape(len(parts), -1))
    return scores


def group_scores(
    learner: Learner,
    setup: Setup,
    weights: np.ndarray,
    numbers: np.ndarray,
    group: Problem,
    rows: Rows,
) -> np.ndarray:
    """The scores of the `group` of parts that have these `numbers` among the weights."""
    own = weights if len(numbers) == len(weights) else weights[numbers]
    try:
        return checked_scores(learner, setup, own, group, rows)
    except NotFiniteError as error:
        raise NotFiniteError(int(numbers[error.part]), error.advice) from None


def tally_distinct(
    fill: Callable[[np.ndarray, np.ndarray, np.ndarray], None],
    models: Arrays,
    parts: Problem,
    labels: np.ndarray,
    each: Callable[..., Iterable[None]] = map,
) -> Tally:
    """Call `fill(weights, votes, part_errors)` for `each` model that differs from the one before.

    Often `average` equals `naive`, and one scoring serves both.
    """
    total, weights = Tally.empty(parts, len(models), labels), list(models.values())
    votes, errors = total.votes, total.part_errors
    repeats = [k for k, both in enumerate(pairwise(weights), 1) if np.array_equal(*both)]
    distinct = [k for k in range(len(models)) if k not in repeats]
    list(each(lambda k: fill(weights[k], votes[k], errors[k]), distinct))
    for k in repeats:
        votes[k], errors[k] = votes[k - 1], errors[k - 1]
    return total


def tally_models(
    learner: Learner,
    setup: Setup,
    models: Arrays,
    parts: Problem,
    seen: np.ndarray,
    rows: Rows,
    labels: np.ndarray,
) -> Tally:
    """A group of parts at a time, so that the scores of many classes are never held at once."""

    def fill(weights: np.ndarray, votes: np.ndarray, errors: np.ndarray) -> None:
        for numbers, group in parts.groups:
            scores = group_scores(learner, setup, weights, numbers, group, rows)
            parts.add_tally(votes, group, group.tally(scores, seen))
            errors[numbers] = group.part_errors(scores, labels)

    return tally_distinct(fill, models, parts, labels)
