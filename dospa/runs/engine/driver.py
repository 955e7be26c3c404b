"""The driver's loop: cut the stream into segments, keep the workers fed, and take checkpoints."""

import contextlib
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from dospa.cluster.pool import LOSS_CAUSE, MAX_LOSSES, Pool, WorkersLostError
from dospa.data.source import BLOCK
from dospa.errors import DospaError, LearnerError
from dospa.learners.batch import Pair
from dospa.progress import Event
from dospa.runs.engine.context import TaskContext, Usage
from dospa.runs.engine.evaluating import SegmentResult
from dospa.runs.engine.executor import Executor, Segment
from dospa.runs.engine.placement import Placer
from dospa.runs.engine.standings import Standings
from dospa.runs.engine.training import prepare
from dospa.runs.output.history import History, counting_points
from dospa.runs.output.learner_files import Checkpoint, FittedModel, LearnerFile
from dospa.runs.plan import Plan
from dospa.runs.scoring import EvaluationSet

SEGMENT_SECONDS = 2.0
CHECKPOINT_SECONDS = 5.0
# Checkpoints come no faster than would take this share of the time.
_CHECKPOINT_SHARE = 0.05
# Segments in flight: with more queued, no worker waits for the driver or for a slower worker.
_IN_FLIGHT = 3


@dataclass(frozen=True)
class _Reached:
    """Replaced as a whole, so that an interrupt cannot part a history from its state."""

    segment: Segment
    histories: dict[str, History]


class Driver:
    """Trains learners from their checkpoints to the end of the plan.

    It holds the last checkpoint of each unfinished learner. Whenever the placement must change or
    a learner fails, it goes on from those with a new `Executor`. It hands checkpoints and final
    models to `save`, with what the workers used since the last call, and failures to `fail`.
    If the spec asks for the models of every test point, they go to `keep`.
    """

    def __init__(
        self,
        plan: Plan,
        pool: Pool,
        checkpoints: list[Checkpoint],
        save: Callable[[Sequence[LearnerFile], Usage], None],
        keep: Callable[[FittedModel], None],
        fail: Callable[[LearnerError], None],
    ) -> None:
        self._plan, self._pool = plan, pool
        self._save, self._keep, self._fail = save, keep, fail
        self._checkpoints = {checkpoint.name: checkpoint for checkpoint in checkpoints}
        self._unprepared = {own.name for own in checkpoints if not (own.position or own.arrays)}
        self._standings = Standings(plan, {own.name: own.entry for own in checkpoints})
        self._usage = Usage()
        self._peak_bytes = 0
        self._segment_length = BLOCK
        self._losses: Counter[tuple[str, Pair]] = Counter()  # since the last checkpoint
        self._suspects: set[str] = set()  # of killing workers; each trains alone
        self._speeds: dict[str, float] = {}  # of the workers
        self._checkpoint_due = time.monotonic() + self._checkpoint_interval(0.0)

    def run(self, evaluation_set: EvaluationSet) -> None:
        while self._checkpoints:
            try:
                self._advance(self._prepare(evaluation_set))
            except LearnerError as error:
                for name in error.failures:
                    del self._checkpoints[name]
                self._fail(error)
        self._pool.leases.release()

    def _prepare(self, evaluation_set: EvaluationSet) -> TaskContext:
        plan, held = self._plan, self._checkpoints

        def context() -> TaskContext:
            fitted = next((own.fitted for own in held.values() if own.fitted), {})
            entries = {name: own.entry for name, own in held.items()}
            setups = {name: own.setup for name, own in held.items()}
            data = plan.stream, evaluation_set, plan.pairs, plan.spec.features
            classes = {name: own.history.seen_classes for name, own in held.items()}
            return TaskContext(*data, fitted, entries, setups, classes, plan.read_ahead)

        new = [name for name in held if name in self._unprepared]
        unprepared = tuple(name for name in new if held[name].entry.learner.needs_sample)
        fitted, prepared = context().fitted, {}
        needs_sample = unprepared or (plan.spec.features.needs_sample and not fitted)
        if needs_sample:
            self._pool.progress(Event("Preparing on the first block of examples"))
        if needs_sample or (plan.info.sparsity and not fitted):
            fitted, prepared = self._pool.call("preparing", prepare, context(), unprepared)
        for name in new:
            held[name] = replace(held[name], fitted=fitted, prepared=prepared.get(name, {}))
        self._unprepared.clear()
        return context()

    def _advance(self, context: TaskContext) -> None:
        """The learners furthest behind go first, and join the others when they catch up."""
        waiting = sorted(self._suspects & self._checkpoints.keys())[:1] or list(self._checkpoints)
        start, *ahead = sorted({self._checkpoints[name].position for name in waiting})
        names = [name for name in waiting if self._checkpoints[name].position == start]
        placer = Placer(self._plan, self._pool, names, self._speeds)
        self._pool.progress(self._standings.starting(start))
        executor = Executor(self._pool, self._plan, context, placer.placement)
        try:
            executor.load({name: self._checkpoints[name].arrays for name in names}, start)
            self._drive(executor, placer, names, start, ahead[0] if ahead else None)
        except WorkersLostError as loss:
            if loss.may_be_a_tasks_fault:
                self._count_loss(context, executor.work_of(loss.victims))
            self._pool.progress(Event(f"{loss}; going on from the last checkpoint"))
            self._checkpoint_due = 0.0

    def _count_loss(self, context: TaskContext, lost: list[tuple[str, Pair]]) -> None:
        """Losses count by pair: a wave of preemptions is not one task that kills its workers."""
        self._losses.update(lost)
        if deadly := [work for work, count in self._losses.items() if count >= MAX_LOSSES]:
            names, pairs = (tuple(sorted(set(column))) for column in zip(*deadly, strict=True))
            self._suspects.update(names)
            self._losses.clear()
            if len(names) == 1:
                cause = f"training {context.describe(names, pairs)} failed: {LOSS_CAUSE}"
                raise LearnerError({names[0]: cause}) from None

    def _drive(
        self,
        executor: Executor,
        placer: Placer,
        names: list[str],
        position: int,
        catch_up_at: int | None,
    ) -> None:
        """Train until these learners catch up with others, end, or should be placed anew."""
        length, settled = self._plan.stream.length, self._plan.stream.settled
        goal = length if catch_up_at is None else catch_up_at
        grid = self._plan.scoring_grid
        histories = {
            name: self._checkpoints[name].history.to_continue(grid, length) for name in names
        }
        # A checkpoint that is at the end already has only to be scored.
        queue = deque([executor.submit(length, length, True)] if position == length else [])
        reached = None
        try:
            while position < goal or queue:
                while position < goal and len(queue) < _IN_FLIGHT:
                    stop = min(self._next_stop(position), goal)
                    queue.append(executor.submit(position, stop, stop in grid or stop == length))
                    position = stop
                segment = queue.popleft()
                result = executor.result(segment)
                histories = self._collect(segment, result, histories)
                if result.scores and self._plan.spec.keep_models:  # before a checkpoint passes it
                    for model in self._models(executor, _Reached(segment, histories)):
                        self._keep(model)
                reached = _Reached(segment, histories)
                if segment.stop == settled or time.monotonic() >= self._checkpoint_due:
                    self._checkpoint(executor, reached)
                placer.observe(result.efforts)
                if placer.is_outdated():
                    goal = position
        except (DospaError, KeyboardInterrupt):
            with contextlib.suppress(DospaError, WorkersLostError):  # keep the first cause
                if reached:
                    self._checkpoint(executor, reached)
            raise
        if reached and position == length:
            self._finish(executor, reached)
        elif reached:
            self._checkpoint(executor, reached)

    def _next_stop(self, position: int) -> int:
        stream = self._plan.stream
        by_time = stream.block_at(position + self._segment_length - 1)[2]
        stop = min(by_time, self._plan.scoring_grid.after(position))
        return min(stop, stream.settled) if position < stream.settled else stop

    def _collect(
        self, segment: Segment, result: SegmentResult, before: dict[str, History]
    ) -> dict[str, History]:
        self._usage.add(result.usage)
        self._peak_bytes = max(self._peak_bytes, result.usage.worker_bytes)
        pace = (segment.stop - segment.start) / result.longest_task_seconds
        self._segment_length = max(1, int(pace * SEGMENT_SECONDS))

        pass_length = self._plan.stream.source_length
        points = counting_points(segment.start, segment.stop, pass_length)
        histories = {
            name: own.with_trace(points, result.traces[name], pass_length)
            for name, own in before.items()
        }
        if result.scores:
            for name, history in histories.items():
                histories[name] = history.with_scores(result.scores[name], self._peak_bytes)
            self._peak_bytes = 0
        self._pool.progress(self._standings.event(segment.start, segment.stop, result, histories))
        return histories

    def _checkpoint_interval(self, last_took: float) -> float:
        chosen = self._plan.spec.checkpoint_seconds
        return max(CHECKPOINT_SECONDS, last_took / _CHECKPOINT_SHARE) if chosen is None else chosen

    def _checkpoint(self, executor: Executor, reached: _Reached) -> None:
        position, started = reached.segment.stop, time.monotonic()
        if all(self._checkpoints[name].position == position for name in reached.histories):
            return
        if self._plan.stream.settled < position == self._plan.stream.length:
            return  # only the models are left to take
        checkpoints = [
            replace(self._checkpoints[name], history=reached.histories[name], arrays=state)
            for name, state in executor.states(reached.segment).items()
        ]
        if position <= self._plan.stream.settled:
            self._hand_over(checkpoints)
        self._checkpoints |= {checkpoint.name: checkpoint for checkpoint in checkpoints}
        self._losses.clear()
        now = time.monotonic()
        self._checkpoint_due = now + self._checkpoint_interval(now - started)

    def _models(self, executor: Executor, reached: _Reached) -> list[FittedModel]:
        finals = (
            replace(self._checkpoints[name], history=reached.histories[name], arrays=models)
            for name, models in executor.models(reached.segment).items()
        )
        return [FittedModel(**vars(final)) for final in finals]

    def _finish(self, executor: Executor, reached: _Reached) -> None:
        models = self._models(executor, reached)
        for model in models:
            del self._checkpoints[model.name]
        self._hand_over(models)

    def _hand_over(self, files: Sequence[LearnerFile]) -> None:
        self._save(files, self._usage)
        self._usage = Usage()
