"""What has been measured of one learner so far. It holds counts; rates come last."""

from dataclasses import dataclass, fields, replace

import numpy as np

from dospa.learners.protocol import Arrays
from dospa.schedule import Grid

# Where mistakes are counted. It holds every point of every test grid.
COUNT_GRID = Grid(per_doubling=16, shortest=16)
SEEN, MISTAKES, UPDATES = range(3)


@dataclass(frozen=True)
class Scores:
    """How a learner's models did on some examples."""

    labels: np.ndarray  # (example,)
    predictions: np.ndarray  # (model, example), by the vote of the run's pairs
    pair_errors: np.ndarray  # (model, pair)

    @property
    def errors(self) -> np.ndarray:
        return np.count_nonzero(self.predictions != self.labels, axis=1)


@dataclass(frozen=True)
class History:
    count_at: np.ndarray  # (point,) stream positions; the last is where the learner stands
    counts: np.ndarray  # (point, pair, 3), cumulative
    seconds: np.ndarray  # (point,), cumulative time in the learner's own steps and averages
    test_at: np.ndarray  # (test point,)
    errors: np.ndarray  # (test point, model)
    pair_errors: np.ndarray  # (test point, model, pair)
    worker_bytes: np.ndarray  # (test point,), the most that a worker held on the way there
    labels: np.ndarray  # (example,)
    predictions: np.ndarray  # (model, example), at the last test point

    @classmethod
    def empty(cls, n_pairs: int, n_models: int) -> "History":
        return cls(
            count_at=np.zeros(0, np.int64),
            counts=np.zeros((0, n_pairs, 3), np.int64),
            seconds=np.zeros(0),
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

    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def with_counts(self, marks: np.ndarray, counts: np.ndarray, seconds: np.ndarray) -> "History":
        """Append a segment whose counts and seconds start from zero."""
        if self.position:
            counts, seconds = counts + self.counts[-1], seconds + self.seconds[-1]
        # Where the last segment happened to end must leave no trace.
        keep = slice(None if self.position in COUNT_GRID else -1)
        return replace(
            self,
            count_at=np.concatenate([self.count_at[keep], marks]),
            counts=np.concatenate([self.counts[keep], counts]),
            seconds=np.concatenate([self.seconds[keep], seconds]),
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

    def on_grid(self, grid: Grid) -> "History":
        """Without the closing scores of a shorter run, which a longer one would not have taken."""
        if len(self.test_at) == 0 or int(self.test_at[-1]) in grid:
            return self
        names = ("test_at", "errors", "pair_errors", "worker_bytes")
        earlier = {name: getattr(self, name)[:-1] for name in names}
        return replace(self, predictions=self.predictions[:, :0], **earlier)
