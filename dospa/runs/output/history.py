"""What has been measured of one learner so far. It holds counts; rates come last."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from dospa.learners.base import Arrays
from dospa.learners.problem import Problem
from dospa.runs.prequential import N_SUMS, Losses
from dospa.runs.scoring import Scores

SEEN, MISTAKES, UPDATES = range(3)


@dataclass(frozen=True)
class Trace:
    """What one learner did in one segment, up to each of its counting points."""

    counts: np.ndarray  # (point, part, 3), from the start of the segment
    seconds: np.ndarray  # (point,), likewise
    measures: np.ndarray  # (point, part, measure)
    seen_labels: np.ndarray  # see `Problem.observe`; from the very start of training


def count_unseen(counts: np.ndarray, points: np.ndarray, first: int, last: int) -> np.ndarray:
    """Cumulative counts (part, point), of only the new examples from position `first` to `last`.

    A negative count is missing, and stays so.

    >>> count_unseen(np.array([[1, 3, 6, 10]]), np.array([10, 20, 30, 40]), 10, 30)
    array([[0, 2, 5, 5]])
    """
    inside = np.flatnonzero((counts[0] >= 0) & (first <= points) & (points <= last))
    if not len(inside):
        return np.minimum(counts, 0)
    before = counts[:, inside[:1]] if first else 0
    held = counts[:, np.clip(np.arange(len(points)), inside[0], inside[-1])]
    return np.where(counts < 0, counts, held - before)


@dataclass(frozen=True)
class History:
    count_at: np.ndarray  # (point,) stream positions; the last is where the learner stands
    counts: np.ndarray  # (point, part, 3), cumulative
    seconds: np.ndarray  # (point,), cumulative time in the learner's own steps and averages
    measures: np.ndarray  # (point, part, measure), the learner's own
    test_at: np.ndarray  # (test point,)
    errors: np.ndarray  # (test point, model)
    part_errors: np.ndarray  # (test point, model, part)
    worker_bytes: np.ndarray  # (test point,), peak worker memory in that segment
    labels: np.ndarray  # (example,)
    predictions: np.ndarray  # (model, example), at the last test point
    seen_labels: np.ndarray  # see `Problem.observe`
    validation_errors: np.ndarray  # (model,), of a final model in a run that scores on the test set
    losses_at: np.ndarray  # (loss point,); none if the learner is not tested as it trains
    losses: np.ndarray  # (loss point, sum), cumulative
    loss_classes: np.ndarray  # see `Losses.classes`

    @classmethod
    def empty(cls, problem: Problem, n_classes: int, n_models: int, n_measures: int) -> "History":
        n_parts = len(problem)
        return cls(
            count_at=np.zeros(0, np.int64),
            counts=np.zeros((0, n_parts, 3), np.int64),
            seconds=np.zeros(0),
            measures=np.zeros((0, n_parts, n_measures)),
            test_at=np.zeros(0, np.int64),
            errors=np.zeros((0, n_models), np.int64),
            part_errors=np.zeros((0, n_models, n_parts), np.int32),
            worker_bytes=np.zeros(0, np.int64),
            labels=np.zeros(0, np.int16),
            predictions=np.zeros((n_models, 0), np.int16),
            seen_labels=problem.nothing_seen(n_classes),
            validation_errors=np.zeros(0),
            losses_at=np.zeros(0, np.int64),
            losses=np.zeros((0, N_SUMS)),
            loss_classes=np.zeros((2, n_classes), np.int64),
        )

    @property
    def position(self) -> int:
        return int(self.count_at[-1]) if len(self.count_at) else 0

    def cumulative_error(self, first: int, last: int) -> float | None:
        """Over the new examples, which lie from position `first` to `last`."""
        totals = self.counts[..., [SEEN, MISTAKES]].sum(axis=1).T
        seen, mistakes = count_unseen(totals, self.count_at, first, last)[:, -1:].sum(axis=1)
        return float(mistakes / seen) if seen else None

    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def with_trace(self, points: np.ndarray, trace: Trace, keeps_last: bool) -> "History":
        """Append a trace. Drop the old last point unless `keeps_last` says it is on the grid."""
        counts, seconds = trace.counts, trace.seconds
        if self.position:
            counts, seconds = counts + self.counts[-1], seconds + self.seconds[-1]
        keep = slice(None if keeps_last and self.position < points[0] else -1)
        return replace(
            self,
            count_at=np.concatenate([self.count_at[keep], points]),
            counts=np.concatenate([self.counts[keep], counts]),
            seconds=np.concatenate([self.seconds[keep], seconds]),
            measures=np.concatenate([self.measures[keep], trace.measures]),
            seen_labels=trace.seen_labels,
        )

    def with_scores(self, position: int, scores: Scores, worker_bytes: int) -> "History":
        return replace(
            self,
            test_at=np.append(self.test_at, position),
            errors=np.concatenate([self.errors, scores.errors[None]]),
            part_errors=np.concatenate([self.part_errors, scores.part_errors[None]]),
            worker_bytes=np.append(self.worker_bytes, worker_bytes),
            labels=scores.labels,
            predictions=scores.predictions,
        )

    def with_losses(self, start: int, new: Sequence[Losses], kept: Sequence[int]) -> "History":
        """Append the sums at the `kept` points, if the record is whole up to `start`."""
        if not new or start != self.losses_at[-1:].sum():
            return self
        points = np.concatenate([self.losses_at[-1:], *(losses.points for losses in new)])
        sums = np.concatenate([self.losses[-1:], *(losses.sums for losses in new)]).cumsum(axis=0)
        is_kept = np.isin(points, kept)
        return replace(
            self,
            losses_at=np.concatenate([self.losses_at[:-1], points[is_kept]]),
            losses=np.concatenate([self.losses[:-1], sums[is_kept]]),
            loss_classes=self.loss_classes + sum(losses.classes for losses in new),
        )

    def with_parts(self, places: np.ndarray, n_parts: int, n_classes: int) -> "History":
        """For a problem with more classes, in which these parts have these `places`."""

        def spread(array: np.ndarray, axis: int, fill: int) -> np.ndarray:
            new = np.full((n_parts, *np.delete(array.shape, axis)), fill, array.dtype)
            new[places] = np.moveaxis(array, axis, 0)
            return np.moveaxis(new, 0, axis)

        more = (0, 0), (0, n_classes - self.loss_classes.shape[1])
        return replace(
            self,
            counts=spread(self.counts, 1, 0),
            measures=spread(self.measures, 1, 0),
            part_errors=spread(self.part_errors, 2, -1),
            seen_labels=np.pad(self.seen_labels, more),
            loss_classes=np.pad(self.loss_classes, more),
        )

    def to_continue(self, test_points: list[int]) -> "History":
        """Drop the scores that are at other points."""
        stays = np.isin(self.test_at, test_points)
        names = ("test_at", "errors", "part_errors", "worker_bytes")
        predictions = self.predictions if stays[-1:].all() else self.predictions[:, :0]
        return replace(self, predictions=predictions, **{n: getattr(self, n)[stays] for n in names})
