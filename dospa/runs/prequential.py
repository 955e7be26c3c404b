"""Test-then-train: the losses of a learner's predictions, each made before it had the label.

A prediction counts at the stream position where training stood when it was made. Examples that
come before any label has arrived do not count.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dospa.grid import Grid
from dospa.learners.batch import Batch
from dospa.learners.problem import Problem
from dospa.runs.scoring import Tally

# The sums: of examples, of the learner's losses, of its absolute errors, and of each baseline's
# losses. A loss is a mistake, or a squared error.
EXAMPLES, LOSS, ABSOLUTE, BASELINES = 0, 1, 2, slice(3, 5)
N_SUMS = 5
DEFAULT_WINDOW = 1000
WINDOW_ENDS = Grid(per_doubling=128, shortest=4)


def window_points(start: int, stop: int, window: int) -> set[int]:
    """Where a sliding window begins or ends, between these positions."""
    begins = (end - window for end in WINDOW_ENDS.between(start + window, stop + window))
    return {*begins, *WINDOW_ENDS.between(start, stop)}


class Losses(NamedTuple):
    points: np.ndarray
    sums: np.ndarray  # (point, sum), each since the point before
    classes: np.ndarray  # (2, class): how often each was the label, and the prediction


class Predicted(NamedTuple):
    """What some parts said of a batch's tested examples. Those are on the last axis."""

    votes: np.ndarray
    baselines: np.ndarray
    labels: np.ndarray
    due: np.ndarray

    @classmethod
    def of(cls, batch: Batch, seen: np.ndarray, first: int) -> "Predicted":
        """Leave out the predictions before the position `first`, and before the first label.

        `seen` has the statistics of the labels before the batch.
        """
        assert batch.tested
        _, labels, due, scores = batch.tested
        learned = batch.learned_before
        skipped = max(due.searchsorted(first), 0 if seen.any() else learned.searchsorted(1))
        found = batch.pairs.prequential_tally(
            scores[skipped:], seen, batch.labels, learned[skipped:]
        )
        return cls(*found, labels[skipped:], due[skipped:])


@dataclass(frozen=True)
class PrequentialTally(Tally):
    baselines: np.ndarray
    due: np.ndarray
    points: np.ndarray
    n_classes: int

    @classmethod
    def of(
        cls, parts: Problem, batches: Sequence[Predicted], points: list[int], n_classes: int
    ) -> "PrequentialTally":
        votes, baselines, labels, due = (np.concatenate(c, -1) for c in zip(*batches, strict=True))
        tally = parts, labels, votes[None], np.zeros((1, len(parts)), np.int32)
        return cls(*tally, baselines, due, np.array(points), n_classes)

    def reduced(self) -> Losses:
        (predictions,), labels = self.parts.predict(self.votes), self.labels
        losses, *others = (self.parts.losses(p, labels) for p in (predictions, *self.baselines))
        bounds, sums = (
            self.due.searchsorted([0, *self.points]),
            np.zeros((len(self.points), N_SUMS)),
        )
        sums[:, EXAMPLES] = np.diff(bounds)
        some, absolute = sums[:, EXAMPLES] > 0, losses if self.n_classes else np.sqrt(losses)
        for k, term in enumerate((losses, absolute, *others), LOSS):
            sums[some, k] = np.add.reduceat(term, bounds[:-1][some], dtype=np.float64)
        classes = np.zeros((2, self.n_classes), np.int64)
        if self.n_classes:
            classes[:] = [np.bincount(c, minlength=self.n_classes) for c in (labels, predictions)]
        return Losses(self.points, sums, classes)
