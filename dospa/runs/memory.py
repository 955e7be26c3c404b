"""The bytes that a run's processes need at their peaks. `benchmarks.plan` checks the figures."""

from collections.abc import Collection

import numpy as np

from dospa.cluster.pool import MAX_THREADS
from dospa.cluster.rlimits import address_space
from dospa.data.source import BLOCK
from dospa.data.stream import Stream
from dospa.features.packed_block import packed_bytes
from dospa.grid import count_grid
from dospa.learners.base import Setup
from dospa.learners.problem import Problem
from dospa.learners.registry import Entry, trial
from dospa.runs.scoring import MAX_GATHERED_BYTES
from dospa.runs.spec import Spec

_WORKER_BYTES, _DRIVER_BYTES = 300e6, 380e6  # Python, the libraries, and the driver's report
IDLE_BYTES = 100e6  # a worker whose cores another one is using
_AHEAD_BYTES, _SHARED_BYTES = 10**9, 4 * 10**9  # a task's caps on prefetched and packed blocks
_DIGITS_FILL = 0.4  # of a packed block's room, as most pixels are blank


def _bytes_of_score(entry: Entry, setup: Setup, problem: Problem) -> np.ndarray:
    """Bytes of state and of models, measured at a small width and scaled linearly."""
    if entry.learner.needs_sample:
        return np.array([entry.learner.state_bytes(setup), 0])
    small, part = trial(setup, problem)
    try:
        state = entry.trainer.start(small, part)
        both = state, entry.trainer.snapshot(small, state, part, 0)
        sizes = np.array([sum(array.nbytes for array in arrays.values()) for arrays in both])
    except Exception:  # training reports a learner that cannot start
        return np.zeros(2, int)
    return sizes * setup.width // (small.width * part.n_scores)


class Memory:
    def __init__(
        self, spec: Spec, stream: Stream, entries: Collection[Entry], problem: Problem, n_tests: int
    ) -> None:
        n_parts = len(problem)
        info, length = stream.source.info, stream.stored_length
        setup, self.block = spec.features.setup(info), packed_bytes(stream, spec.features)
        sizes = np.array([_bytes_of_score(entry, setup, problem) for entry in entries])
        states, models = problem.n_scores * sizes.T
        self.states, self.models, self._largest = int(states.sum()), int(models.sum()), states.max()
        points = len(list(count_grid(n_parts).between(0, stream.length))) + 2
        each = (8 * points * (3 + len(e.measures)) + 4 * n_tests * len(e.models) for e in entries)
        self._histories = n_parts * sum(each)
        self._prepared = sum(entry.learner.prepared_bytes(setup) for entry in entries)
        self.read_ahead = min(stream.source.read_ahead, max(1, _AHEAD_BYTES // self.block))
        self._fetched = (1 + self.read_ahead) * info.bytes_of(min(BLOCK, length), length) // 2
        self._filled = self.block * (_DIGITS_FILL if info.generator and not setup.centred else 1)
        self._scored = 2 * min(info.bytes_of(stream.n_scored, length), MAX_GATHERED_BYTES)
        # Two int64 tallies (the total and one thread's) of four models.
        self._tallies = 2 * 4 * 8 * stream.n_scored * min(len(info.classes) or 1, 2 * n_parts, 256)
        room = min(spec.shared_memory or _SHARED_BYTES, address_space() / 4) // self.block
        self._most_blocks = max(1, min(int(room), stream.number_at(stream.length - 1) + 1))

    def blocks(self, threads: int) -> int:
        """How many blocks a task holds: one for each thread to make, and two to run ahead on."""
        return min(min(threads, MAX_THREADS) + 2 * (threads > 1), self._most_blocks)

    def worker(self, threads: int, working_threads: int) -> int:
        """It holds three states: the last reported, the next, and the one in training."""
        reading = self.blocks(threads) * self._filled + self._fetched + self._scored
        # It exports all models at once, and saves a learner from a copy and that copy's bytes.
        saving = max(self.models, 2 * self._largest)
        learning = 3 * self.states + saving + 2 * self._histories
        fixed = _WORKER_BYTES + self._prepared + threads * self._tallies
        return int(fixed + reading + min(1, threads / working_threads) * learning)

    def driver(self, threads: int = 0) -> int:
        """Models and histories are copied as they arrive and are saved. `threads` train here."""
        training = self.worker(threads, threads) - IDLE_BYTES if threads else 0
        held = 3 * self.models + 6 * self._histories + self._prepared
        return int(_DRIVER_BYTES + held + training)
