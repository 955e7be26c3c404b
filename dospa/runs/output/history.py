"""What has been measured of one learner so far. It holds counts; rates come last."""

from dataclasses import dataclass, fields, replace

import numpy as np

from dospa.grid import COUNT_GRID, Grid
from dospa.learners.base import Arrays
from dospa.runs.scoring import Scores

SEEN, MISTAKES, UPDATES = range(3)


@dataclass(frozen=True)
class Trace:
    """What one learner did in one segment, up to each of its counting points."""

    counts: np.ndarray  # (point, pair, 3), from the start of the segment
    seconds: np.ndarray  # (point,), likewise
    measures: np.ndarray  # (point, pair, measure)
    seen_classes: np.ndarray  # (class,), whether training has met each, from its very start


def counting_points(start: int, stop: int, pass_length: int) -> np.ndarray:
    """Those of the grid, the end of the first pass, and `stop`."""
    inside = [pass_length] * (start < pass_length < stop)
    return np.unique([*COUNT_GRID.between(start, stop), *inside, stop])


def count_unseen(counts: np.ndarray, points: np.ndarray, first: int, last: int) -> np.ndarray:
    """Cumulative counts (pair, point), of only the new examples from position `first` to `last`.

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
    counts: np.ndarray  # (point, pair, 3), cumulative
    seconds: np.ndarray  # (point,), cumulative time in the learner's own steps and averages
    measures: np.ndarray  # (point, pair, measure), the learner's own
    test_at: np.ndarray  # (test point,)
    errors: np.ndarray  # (test point, model)
    pair_errors: np.ndarray  # (test point, model, pair)
    worker_bytes: np.ndarray  # (test point,), the most that a worker held on the way there
    labels: np.ndarray  # (example,)
    predictions: np.ndarray  # (model, example), at the last test point
    seen_classes: np.ndarray  # (class,), whether training has met each
    validation_errors: np.ndarray  # (model,), of a final model in a run that scores on the test set

    @classmethod
    def empty(cls, n_classes: int, n_pairs: int, n_models: int, n_measures: int) -> "History":
        return cls(
            count_at=np.zeros(0, np.int64),
            counts=np.zeros((0, n_pairs, 3), np.int64),
            seconds=np.zeros(0),
            measures=np.zeros((0, n_pairs, n_measures)),
            test_at=np.zeros(0, np.int64),
            errors=np.zeros((0, n_models), np.int64),
            pair_errors=np.zeros((0, n_models, n_pairs), np.int64),
            worker_bytes=np.zeros(0, np.int64),
            labels=np.zeros(0, np.int16),
            predictions=np.zeros((n_models, 0), np.int16),
            seen_classes=np.zeros(n_classes, bool),
            validation_errors=np.zeros(0),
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

    def with_trace(self, points: np.ndarray, trace: Trace, pass_length: int) -> "History":
        counts, seconds = trace.counts, trace.seconds
        if self.position:
            counts, seconds = counts + self.counts[-1], seconds + self.seconds[-1]
        # Any other point is there only because a segment ended at it.
        is_wanted = self.position in COUNT_GRID or self.position == pass_length
        keep = slice(None if is_wanted and self.position < points[0] else -1)
        return replace(
            self,
            count_at=np.concatenate([self.count_at[keep], points]),
            counts=np.concatenate([self.counts[keep], counts]),
            seconds=np.concatenate([self.seconds[keep], seconds]),
            measures=np.concatenate([self.measures[keep], trace.measures]),
            seen_classes=self.seen_classes | trace.seen_classes,
        )

    def with_scores(self, scores: Scores, worker_bytes: int) -> "History":
        return replace(
            self,
            test_at=np.append(self.test_at, self.position),
            errors=np.concatenate([self.errors, scores.errors[None]]),
            pair_errors=np.concatenate([self.pair_errors, scores.pair_errors[None]]),
            worker_bytes=np.append(self.worker_bytes, worker_bytes),
            labels=scores.labels,
            predictions=scores.predictions,
        )

    def to_continue(self, grid: Grid, length: int) -> "History":
        """Drop the scores that were taken only because a run was short, or that will be again."""
        stays = np.array([at in grid and at < length for at in self.test_at.tolist()], bool)
        names = ("test_at", "errors", "pair_errors", "worker_bytes")
        predictions = self.predictions if stays[-1:].all() else self.predictions[:, :0]
        return replace(self, predictions=predictions, **{n: getattr(self, n)[stays] for n in names})
