"""Averages over time, for any learner that sets `time_averages`.

The stream is cut into *windows*. The mean iterate of each is folded into three running means:

- `naive`, the plain mean of all iterates;
- `average`, the mean of the windows' canonical forms, each aligned to the mean so far;
- the same for the current *tail span*. The last two or three of these make up `tail`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, cast, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from dospa.grid import Grid
from dospa.kernels.means import move_towards
from dospa.learners.base import Arrays, Learner, Setup
from dospa.learners.batch import Batch
from dospa.learners.problem import Problem

TAIL_SPANS = Grid(per_doubling=2, shortest=2**10)
WINDOWS = Grid(per_doubling=2, shortest=2**10, longest=2**20)
SAMPLES = Grid(per_doubling=128, shortest=2**4, longest=2**14)  # 64 in every window
MEANS = ("naive", "average", "tail")
_TAIL_SPANS_KEPT = 3
_FEATURES_PER_ROW_BITS = 4  # a sparse window has at least one row for every 2⁴ features
# The keys that the averages add to a learner's state.
KEY_PREFIX = "averages."
_NAIVE, _AVERAGE, _SEEN = "averages.naive", "averages.average", "averages.seen"
_TAIL_SPANS, _TAIL_SEEN = "averages.tail_parts", "averages.tail_seen"
_SUM, _SAMPLED, _UNSAMPLED = "averages.sum", "averages.sampled", "averages.unsampled"


@runtime_checkable
class KeepsWindowMean(Protocol):
    """A learner with these methods gets exact averages. Any other has its weights sampled."""

    def window_mean(self, setup: Setup, state: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Each part's mean iterate since `reset_window`, and how many iterates that is."""

    def reset_window(self, state: Arrays) -> None: ...


def per_part(numbers: np.ndarray, like: np.ndarray) -> np.ndarray:
    return numbers.reshape(-1, *[1] * (like.ndim - 1))


def _mix(mean: np.ndarray, seen: np.ndarray, new: np.ndarray, new_seen: np.ndarray) -> None:
    """In place, since fresh memory costs a wide model more than the arithmetic."""
    share, new = new_seen / np.maximum(seen + new_seen, 1), np.ascontiguousarray(new, np.float32)
    flat = np.ascontiguousarray(mean).reshape(len(mean), -1)
    move_towards(flat, new.reshape(flat.shape), share.astype(np.float32))
    mean[...] = flat.reshape(mean.shape)  # NumPy skips this unless `flat` had to be a copy


def _running_means(state: Arrays) -> tuple[np.ndarray, ...]:
    return state[_NAIVE], state[_AVERAGE], state[_TAIL_SPANS][:, -1]


def _widened(grid: Grid, setup: Setup) -> Grid:
    """On sparse data, closing a short window would cost far more than the steps in it."""
    if not setup.sparse:
        return grid
    rows = 1 << max(0, setup.width.bit_length() - _FEATURES_PER_ROW_BITS)
    return replace(grid, shortest=max(grid.shortest, min(rows, WINDOWS.longest)))


def trainer_of(learner: Learner) -> "Learner | TimeAverages":
    """What to start, train and snapshot: the learner, with its averages if it asks for them."""
    if not learner.time_averages:
        return learner
    is_exact = issubclass(type(learner), KeepsWindowMean)  # unlike `isinstance`, this is cached
    return TimeAverages(learner, cast(KeepsWindowMean, learner) if is_exact else None)


@dataclass(frozen=True)
class TimeAverages:
    """Trains a learner, and keeps the means of its first model beside the learner's own state."""

    learner: Learner
    exact: KeepsWindowMean | None

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.learner.models, *MEANS)))

    def _iterate(self, setup: Setup, state: Arrays, parts: Problem, position: int) -> np.ndarray:
        return self.learner.snapshot(setup, state, parts, position)[self.learner.models[0]]

    def start(self, setup: Setup, parts: Problem) -> Arrays:
        return self.with_empty_means(setup, self.learner.start(setup, parts), parts)

    def with_empty_means(self, setup: Setup, state: Arrays, parts: Problem) -> Arrays:
        count, *shape = self._iterate(setup, state, parts, 0).shape
        state |= {key: np.zeros((count, *shape), np.float32) for key in (_NAIVE, _AVERAGE)}
        state[_TAIL_SPANS] = np.zeros((count, _TAIL_SPANS_KEPT, *shape), np.float32)
        state[_TAIL_SEEN] = np.zeros((count, _TAIL_SPANS_KEPT), np.int64)
        state[_SEEN] = np.zeros(count, np.int64)
        if not self.exact:
            state[_SUM] = np.zeros((count, *shape))
            state[_SAMPLED], state[_UNSAMPLED] = np.zeros((2, count), np.int64)
        return state

    def _short_enough(self, grid: Grid) -> Grid:
        """An average that forgets takes a step at least four times in each half-life."""
        if not (half_life := self.learner.average_half_life):
            return grid
        return replace(grid, longest=min(grid.longest, 1 << (half_life.bit_length() - 3)))

    def _remembered(self, seen: np.ndarray, age: np.ndarray) -> np.ndarray:
        """Cap the old iterates' count, so that their share of the mean is 2^(−age/half-life)."""
        if not (half_life := self.learner.average_half_life):
            return seen
        return np.minimum(seen, np.maximum(age, 1) / (2 ** (np.maximum(age, 1) / half_life) - 1))

    def train(self, setup: Setup, state: Arrays, batch: Batch) -> np.ndarray:
        counts = np.zeros((len(batch.pairs), 2), np.int64)
        windows, samples = map(self._short_enough, (_widened(WINDOWS, setup), SAMPLES))
        tail_spans = _widened(TAIL_SPANS, setup)
        for stretch in batch.split(windows if self.exact else samples):
            counts += self.learner.train(setup, state, stretch)
            if not self.exact:
                state[_UNSAMPLED] += stretch.seen
                if stretch.stop in samples:
                    state[_SUM], state[_SAMPLED] = self._sample(
                        setup, state, stretch.pairs, stretch.stop
                    )
                    state[_UNSAMPLED][:] = 0
            if stretch.stop in windows:
                self._close_window(setup, state, stretch.pairs, stretch.stop)
            if stretch.stop in tail_spans:
                for key in (_TAIL_SPANS, _TAIL_SEEN):
                    for span in range(1, _TAIL_SPANS_KEPT):  # all at once would take a copy
                        state[key][:, span - 1] = state[key][:, span]
                    state[key][:, -1] = 0
        return counts

    def _sample(
        self, setup: Setup, state: Arrays, parts: Problem, at: int
    ) -> tuple[np.ndarray, ...]:
        """The window's sum and count. The current weights stand for all since the last sample."""
        weights, new = self._iterate(setup, state, parts, at), state[_UNSAMPLED]
        return state[_SUM] + per_part(new, weights) * weights, state[_SAMPLED] + new

    def _add_window(
        self, setup: Setup, state: Arrays, parts: Problem, at: int, means: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Mix the open window into `naive`, `average` and the current tail span. Gives its size."""
        with np.errstate(invalid="ignore"):  # an overflow is reported below
            if self.exact:
                mean, age = self.exact.window_mean(setup, state)
            else:
                total, age = self._sample(setup, state, parts, at)
                mean = total / per_part(np.maximum(age, 1), total)
        if age.any():
            self.learner.check_finite(mean)
            form, align = self.learner.canonical_form(mean), self.learner.align_weights
            seen, (naive, average, span) = state[_SEEN], means
            _mix(naive, seen, mean, age)
            _mix(average, self._remembered(seen, age), align(form, average), age)
            _mix(span, state[_TAIL_SEEN][:, -1], align(form, span), age)
        return age

    def _close_window(self, setup: Setup, state: Arrays, parts: Problem, at: int) -> None:
        age = self._add_window(setup, state, parts, at, _running_means(state))
        state[_SEEN] += age
        state[_TAIL_SEEN][:, -1] += age
        if self.exact:
            self.exact.reset_window(state)
        else:
            state[_SUM][:] = state[_SAMPLED][:] = 0

    def snapshot(self, setup: Setup, state: Arrays, parts: Problem, position: int) -> Arrays:
        models = self.learner.snapshot(setup, state, parts, position)
        naive, average, tail = (mean.copy() for mean in _running_means(state))
        age = self._add_window(setup, state, parts, position, (naive, average, tail))
        seen, tail_seen = state[_SEEN] + age, state[_TAIL_SEEN][:, -1] + age
        for older in range(2, _spans_in_tail(setup, position) + 1):
            span, span_seen = state[_TAIL_SPANS][:, -older], state[_TAIL_SEEN][:, -older]
            _mix(tail, tail_seen, self.learner.align_weights(span, tail), span_seen)
            tail_seen = tail_seen + span_seen
        means = zip(MEANS, (naive, average, tail), (seen, seen, tail_seen), strict=True)
        iterate = models[self.learner.models[0]]  # stands in for a mean of nothing
        return models | {
            name: m if n.all() else np.where(per_part(n > 0, m), m, iterate) for name, m, n in means
        }


def continued_state(
    learner: Learner, setup: Setup, parts: Problem, models: Arrays, seen: ArrayLike, position: int
) -> Arrays:
    """A state that goes on from these models, for parts that have `seen` examples by `position`.

    At position 0 the averages begin afresh, and only the first model is needed.
    """
    state = learner.start_from(setup, parts, models[learner.models[0]])
    if isinstance(trainer := trainer_of(learner), TimeAverages):
        state = trainer.with_empty_means(setup, state, parts)
    if learner.time_averages and position:
        state[_NAIVE][:], state[_AVERAGE][:] = models["naive"], models["average"]
        state[_SEEN][:] = seen
        state[_TAIL_SPANS][:] = models["tail"][:, None]  # it stands in for each of its spans
        lengths = np.diff([*reversed(_tail_span_starts(setup, position)), position])
        state[_TAIL_SEEN][:] = np.ceil(np.outer(np.asarray(seen), lengths / position))
    return state


def _tail_span_starts(setup: Setup, position: int) -> list[int]:
    """Where the kept tail spans start, from the open one back to the oldest."""
    grid = _widened(TAIL_SPANS, setup)
    starts = [grid.before(position + 1)]
    while len(starts) < _TAIL_SPANS_KEPT:
        starts.append(grid.before(starts[-1]))
    return starts


def _spans_in_tail(setup: Setup, position: int) -> int:
    """How many spans, the open one included, come closest to the latest half of the stream."""
    return 1 + int(
        np.argmin([abs(2 * start - position) for start in _tail_span_starts(setup, position)])
    )
