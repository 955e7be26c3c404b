"""The driver's loop: cut the stream into segments, keep the workers fed, and take checkpoints."""

import contextlib
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, replace

from dospa.cluster.pool import LOSS_CAUSE, MOST_LOSSES, Pool, WorkersLostError
from dospa.data.source import BLOCK
from dospa.errors import DospaError
from dospa.experiment.crew import Crew, Segment
from dospa.experiment.grouping import Share
from dospa.experiment.history import History
from dospa.experiment.job import Job, prepare
from dospa.experiment.plan import Plan
from dospa.experiment.saved import Kind, Saved
from dospa.experiment.training import Usage, marks_of
from dospa.learners.batch import Pair
from dospa.progress import Event

SEGMENT_SECONDS = 2.0
CHECKPOINT_SECONDS = 5.0
# Checkpoints come no faster than would take this share of the time.
_CHECKPOINT_SHARE = 0.05
# Segments in flight: with more queued, no worker waits for the driver or for a slower worker.
_IN_FLIGHT = 3

# Stores learners, and the workers' usage since the last call.
Keep = Callable[[Kind, list[Saved], Usage], None]


@dataclass(frozen=True)
class _Reached:
    """Replaced as a whole, so that an interrupt cannot part a history from its state."""

    segment: Segment
    histories: dict[str, History]


def starting_point(plan: Plan, name: str, checkpoint: Saved | None) -> Saved:
    if checkpoint and checkpoint.position < plan.stream.length:
        return replace(checkpoint, history=checkpoint.history.on_grid(plan.test_grid))
    if checkpoint:
        return checkpoint
    models = plan.entries[name].learner.models
    history = History.empty(len(plan.pairs), len(models))
    return Saved(name, plan.spec.seed, models, plan.info, plan.pairs, plan.spec.features, history)


class Driver:
    """Trains learners from their checkpoints to the end of the plan."""

    def __init__(self, plan: Plan, pool: Pool, checkpoints: list[Saved], keep: Keep) -> None:
        self._plan, self._pool, self._keep = plan, pool, keep
        self._held = {saved.name: saved for saved in checkpoints}  # what survives the workers
        self._usage = Usage()
        self._peak_bytes = 0
        self._segment_length = BLOCK
        self._losses: Counter[tuple[str, Pair]] = Counter()  # since the last checkpoint
        self._checkpoint_due = time.monotonic() + self._checkpoint_interval(0.0)
        self._job = self._prepare()

    def _prepare(self) -> Job:
        plan = self._plan
        fitted = next((saved.fitted for saved in self._held.values() if saved.fitted), {})
        setups = {name: saved.setup for name, saved in self._held.items()}
        job = Job(plan.stream, plan.pairs, plan.spec.features, fitted, plan.entries, setups)
        new = [name for name, saved in self._held.items() if saved.position == 0]
        unprepared = tuple(name for name in new if plan.entries[name].learner.needs_sample)
        prepared = {}
        if unprepared or (plan.spec.features.needs_sample and not fitted):
            self._pool.progress(Event("Preparing on the first block of examples"))
            fitted, prepared = self._pool.call("preparing", prepare, job, unprepared)
        for name in new:
            self._held[name] = replace(
                self._held[name], fitted=fitted, prepared=prepared.get(name, {})
            )
        return replace(job, fitted=fitted, setups={n: s.setup for n, s in self._held.items()})

    def run(self) -> None:
        """The learners furthest behind go first, and join the others when they catch up."""
        while self._held:
            start, *ahead = sorted({saved.position for saved in self._held.values()})
            names = [name for name, saved in self._held.items() if saved.position == start]
            threads = self._pool.threads()
            self._pool.progress(Event("Training", start, self._plan.stream.length))
            crew = Crew(self._pool, self._job, self._plan.shares(len(threads), names), threads)
            try:
                crew.load({name: self._held[name].arrays for name in names})
                self._drive(crew, names, start, ahead[0] if ahead else None, len(threads))
            except WorkersLostError:
                self._count_loss(crew)
                self._pool.progress(Event("Lost a worker; going on from the last checkpoint"))
                self._checkpoint_due = 0.0

    def _count_loss(self, crew: Crew) -> None:
        """Losses count by pair: a wave of preemptions is not one task that kills its workers."""
        self._losses.update(crew.lost_work())
        if suspects := [work for work, count in self._losses.items() if count >= MOST_LOSSES]:
            names, pairs = (tuple(sorted(set(column))) for column in zip(*suspects, strict=True))
            work = crew.describe(Share(names, pairs))
            raise DospaError(f"training {work} failed: {LOSS_CAUSE}") from None

    def _drive(
        self, crew: Crew, names: list[str], position: int, meet: int | None, threads: int
    ) -> None:
        """Advance one crew until it meets other learners, ends, or could use new workers."""
        length, settled = self._plan.stream.length, self._plan.stream.settled
        goal = length if meet is None else meet
        histories = {name: self._held[name].history for name in names}
        queue: deque[Segment] = deque()
        reached = None
        try:
            while position < goal or queue:
                while position < goal and len(queue) < _IN_FLIGHT:
                    stop = min(self._next_stop(position), goal)
                    score = stop in self._plan.test_grid or stop == length
                    queue.append(crew.submit(position, stop, score))
                    position = stop
                segment = queue.popleft()
                histories = self._collect(crew, segment, histories)
                reached = _Reached(segment, histories)
                if segment.stop == settled or time.monotonic() >= self._checkpoint_due:
                    self._checkpoint(crew, reached)
                if threads < min(self._pool.count_threads(), self._plan.useful_threads):
                    goal = position
        except (DospaError, KeyboardInterrupt):
            with contextlib.suppress(DospaError, WorkersLostError):  # keep the first cause
                if reached:
                    self._checkpoint(crew, reached)
            raise
        if position == length:
            self._finish(crew, histories)
        elif reached:
            self._checkpoint(crew, reached)

    def _next_stop(self, position: int) -> int:
        stream = self._plan.stream
        by_time = stream.span_at(position + self._segment_length - 1)[2]
        stop = min(by_time, self._plan.test_grid.after(position))
        return min(stop, stream.settled) if position < stream.settled else stop

    def _collect(
        self, crew: Crew, segment: Segment, before: dict[str, History]
    ) -> dict[str, History]:
        outcome = crew.outcome(segment)
        self._usage.add(outcome.usage)
        self._peak_bytes = max(self._peak_bytes, outcome.usage.worker_bytes)
        pace = (segment.stop - segment.start) / outcome.longest_task_seconds
        self._segment_length = max(1, int(pace * SEGMENT_SECONDS))

        marks, histories = marks_of(segment.start, segment.stop), {}
        for name, history in before.items():
            histories[name] = history.with_counts(
                marks, outcome.counts[name], outcome.seconds[name]
            )
            if outcome.scores:
                histories[name] = histories[name].with_scores(
                    outcome.scores[name], self._peak_bytes
                )
        if outcome.scores:
            self._peak_bytes = 0
        self._pool.progress(Event("Training", segment.stop, self._plan.stream.length))
        return histories

    def _checkpoint_interval(self, cost: float) -> float:
        chosen = self._plan.spec.checkpoint_seconds
        return max(CHECKPOINT_SECONDS, cost / _CHECKPOINT_SHARE) if chosen is None else chosen

    def _checkpoint(self, crew: Crew, reached: _Reached) -> None:
        position, started = reached.segment.stop, time.monotonic()
        if all(self._held[name].position == position for name in reached.histories):
            return
        if self._plan.stream.settled < position == self._plan.stream.length:
            return  # only the models are left to take
        learners = [
            replace(self._held[name], history=reached.histories[name], arrays=state)
            for name, state in crew.states(reached.segment).items()
        ]
        if position <= self._plan.stream.settled:
            self._store("checkpoint", learners)
        self._held |= {saved.name: saved for saved in learners}
        self._losses.clear()
        self._checkpoint_due = time.monotonic() + self._checkpoint_interval(
            time.monotonic() - started
        )

    def _finish(self, crew: Crew, histories: dict[str, History]) -> None:
        models = crew.models(self._plan.stream.length)
        held = [self._held[name] for name in histories]
        self._store(
            "model", [replace(s, history=histories[s.name], arrays=models[s.name]) for s in held]
        )
        for name in histories:
            del self._held[name]

    def _store(self, kind: Kind, learners: list[Saved]) -> None:
        self._keep(kind, learners, self._usage)
        self._usage = Usage()
