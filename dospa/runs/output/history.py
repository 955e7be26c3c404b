"""What has been measured of one learner so far. It holds counts; rates come last."""

from dataclasses import dataclass, fields, replace

import numpy as np

from dospa.grid import Grid
from dospa.learners.base import Arrays
from dospa.runs.plan import COUNT_GRID
from dospa.runs.scoring import Scores

SEEN, MISTAKES, UPDATES = range(3)


@dataclass(frozen=True)
class Trace:
    """What one learner did in one segment, up to each of its counting points."""

    counts: np.ndarray  # (point, pair, 3), from the start of the segment
    seconds: np.ndarray  # (point,), likewise
    measures: np.ndarray  # (point, pair, measure)


def counting_points(start: int, stop: int) -> np.ndarray:
    return np.array([*COUNT_GRID.between(start, stop), stop])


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

    @classmethod
    def empty(cls, n_pairs: int, n_models: int, n_measures: int) -> "History":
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
        )

    @property
    def position(self) -> int:
        return int(self.count_at[-1]) if len(self.count_at) else 0

    @property
    def cumulative_error(self) -> float | None:
        totals = self.counts[-1:].sum(axis=(0, 1))
        return float(totals[MISTAKES] / totals[SEEN]) if totals[SEEN] else None

    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def with_trace(self, points: np.ndarray, trace: Trace) -> "History":
        counts, seconds = trace.counts, trace.seconds
        if self.position:
            counts, seconds = counts + self.counts[-1], seconds + self.seconds[-1]
        # A point that is off the grid is there only because a segment ended at it.
        keep = slice(None if self.position in COUNT_GRID and self.position < points[0] else -1)
        return replace(
            self,
            count_at=np.concatenate([self.count_at[keep], points]),
            counts=np.concatenate([self.counts[keep], counts]),
            seconds=np.concatenate([self.seconds[keep], seconds]),
            measures=np.concatenate([self.measures[keep], trace.measures]),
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
        """Drop the scores that were taken only because a run ended, or that will be again."""
        last = int(self.test_at[-1]) if len(self.test_at) else 0
        if not last or (last in grid and last < length):
            return self
        names = ("test_at", "errors", "pair_errors", "worker_bytes")
        earlier = {name: getattr(self, name)[:-1] for name in names}
        return replace(self, predictions=self.predictions[:, :0], **earlier)
