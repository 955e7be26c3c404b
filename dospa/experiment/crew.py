"""Learners at one position of the stream, spread over the workers that are there now.

State stays on the workers as a chain of futures. The chain starts from scattered data, which Dask
cannot recompute, so a lost worker breaks the chain instead of replaying the run from its start.
"""

from collections.abc import Callable
from dataclasses import dataclass

from distributed import Future

from dospa.cluster.pool import Pool
from dospa.experiment.grouping import Share
from dospa.experiment.job import Job
from dospa.experiment.measuring import Outcome, measure, merge, snapshots
from dospa.experiment.scoring import join_pairs
from dospa.experiment.training import Advance, advance
from dospa.learners.batch import Pair
from dospa.learners.protocol import Arrays


@dataclass(frozen=True)
class Segment:
    start: int
    stop: int
    states: list[Future]  # an `Advance` for each share
    outcome: Future


class Crew:
    def __init__(self, pool: Pool, job: Job, shares: list[Share], threads: list[str]) -> None:
        self._pool, self._job, self._shares = pool, job, shares
        self._workers = [threads[k % len(threads)] for k in range(len(shares))]
        self._jobs: dict[str, Future] = {}
        self._latest: list[Future] = []

    def load(self, states: dict[str, Arrays]) -> None:
        """Send each worker the job and its shares' states."""
        scatter = self._pool.scatter
        self._jobs = {worker: scatter(worker, self._job) for worker in dict.fromkeys(self._workers)}
        self._latest = [
            scatter(worker, Advance(self._cut(states, share)))
            for share, worker in zip(self._shares, self._workers, strict=True)
        ]

    def _cut(self, states: dict[str, Arrays], share: Share) -> dict[str, Arrays]:
        own = [self._job.pairs.index(pair) for pair in share.pairs]
        return {n: {key: array[own] for key, array in states[n].items()} for n in share.learners}

    def _join(self, parts: list[dict[str, Arrays]]) -> dict[str, Arrays]:
        joined = {}
        for name in dict.fromkeys(name for part in parts for name in part):
            own = [
                (s.pairs, p[name]) for s, p in zip(self._shares, parts, strict=True) if name in p
            ]
            joined[name] = {
                key: join_pairs([(pairs, arrays[key]) for pairs, arrays in own])
                for key in own[0][1]
            }
        return joined

    def describe(self, share: Share) -> str:
        noun = "pair" if len(share.pairs) == 1 else "pairs"
        return f"{', '.join(share.learners)} on {noun} {self._job.pair_names(share.pairs)}"

    def lost_work(self) -> list[tuple[str, Pair]]:
        """The learners and pairs whose workers are gone, or all if the scheduler misses none."""
        gone = self._pool.lost(self._workers) or self._workers
        lost = [s for s, worker in zip(self._shares, self._workers, strict=True) if worker in gone]
        return [(name, pair) for share in lost for name in share.learners for pair in share.pairs]

    def _each(
        self,
        verb: str,
        task: Callable[..., object],
        states: list[Future],
        *args: object,
        priority: int = 0,
    ) -> list[Future]:
        return [
            self._pool.submit(
                worker,
                f"{verb} {self.describe(share)}",
                task,
                self._jobs[worker],
                share,
                state,
                *args,
                priority=priority,
            )
            for share, worker, state in zip(self._shares, self._workers, states, strict=True)
        ]

    def submit(self, start: int, stop: int, score: bool) -> Segment:
        """Queue the next segment. Earlier segments go first, so few states are held at once."""
        states = self._latest = self._each(
            "training", advance, self._latest, start, stop, priority=-stop
        )
        measurements = self._each("scoring", measure, states, stop, score, priority=-stop)
        worker = self._workers[-1]
        outcome = self._pool.submit(worker, "merging", merge, self._jobs[worker], *measurements)
        return Segment(start, stop, states, outcome)

    def outcome(self, segment: Segment) -> Outcome:
        return self._pool.gather(segment.outcome, self._workers)

    def states(self, segment: Segment) -> dict[str, Arrays]:
        return self._join([a.states for a in self._pool.gather(segment.states, self._workers)])

    def models(self, position: int) -> dict[str, Arrays]:
        """The models after the last segment, which stopped at `position`."""
        futures = self._each("averaging", snapshots, self._latest, position)
        return self._join(self._pool.gather(futures, self._workers))
