"""The driver's loop: cut the stream into segments, keep the workers fed, and take checkpoints."""

import contextlib
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from dospa.cluster.pool import LOSS_CAUSE, MAX_LOSSES, Pool, WorkersLostError
from dospa.data.source import BLOCK
from dospa.errors import DospaError, LearnerError
from dospa.features.base import CLASS_WEIGHTS, USED
from dospa.progress import Event, Standing
from dospa.runs.engine.calibrating import calibrate
from dospa.runs.engine.context import TaskContext, Usage
from dospa.runs.engine.executor import Executor, Submitted
from dospa.runs.engine.growing import fit_to
from dospa.runs.engine.outcome import Outcome
from dospa.runs.engine.pace import Pace
from dospa.runs.engine.placement import Placer
from dospa.runs.engine.preparing import prepare
from dospa.runs.engine.training import Segment
from dospa.runs.output.history import History
from dospa.runs.output.learner_files import Checkpoint, FittedModel, LearnerFile
from dospa.runs.output.writer import RunWriter
from dospa.runs.plan import Plan
from dospa.runs.prequential import EXAMPLES, LOSS, Losses
from dospa.runs.scoring import EvaluationSet, Scores
from dospa.storage.outages import give_up_if_interrupted

CHECKPOINT_SECONDS = 5.0
# Checkpoints are spaced to take at most this share of the time.
_CHECKPOINT_SHARE, _SAVED_BYTES_A_SECOND = 0.05, 5e8
# Commits checkpoints or final models, with what the workers have used since the last call.
Save = Callable[[Sequence[LearnerFile], Usage], None]
# Takes the models of all learners at a rung, and commits those that stop there. Gives their names.
Halve = Callable[[list[FittedModel]], list[str]]


class Driver:
    """Trains learners from their checkpoints to the end of the plan.

    It holds the last checkpoint of each unfinished learner. Whenever the placement must change or
    a learner fails, it goes on from those with a new `Executor`.
    """

    def __init__(
        self,
        plan: Plan,
        pool: Pool,
        checkpoints: list[Checkpoint],
        writer: RunWriter,
        save: Save,
        halve: Halve,
    ) -> None:
        self._whole, self._pool, self._writer, self._commit = plan, pool, writer, save
        self._plan, self._halve = plan, halve  # `_plan` has the classes and features known so far
        self._checkpoints = {checkpoint.name: checkpoint for checkpoint in checkpoints}
        self._unprepared = {c.name for c in checkpoints if not (c.position or c.arrays)}
        self._usage, self._pace = Usage(), Pace(plan)
        self._deaths: Counter[tuple[str, int]] = Counter()  # by part, since the last checkpoint
        self._suspects: set[str] = set()  # may kill workers, so trained alone
        self._speeds: dict[str, float] = {}  # of the workers
        self._saving_seconds = plan.memory.states / _SAVED_BYTES_A_SECOND  # until one is timed
        self._saved_at = time.monotonic()

    def run(self, evaluation_set: EvaluationSet, fail: Callable[[LearnerError], None]) -> None:
        self._refit(evaluation_set)
        while self._checkpoints:
            try:
                self._prepare(evaluation_set)
                self._advance(evaluation_set)
            except LearnerError as error:
                for name in error.failures:
                    del self._checkpoints[name]
                fail(error)
        self._pool.hold([])

    def _refit(self, evaluation_set: EvaluationSet) -> None:
        """Appends to a short stream give its prequential features more stages."""
        plan, held, spec = self._whole, self._checkpoints, self._whole.spec
        short = [name for name in held if 0 < held[name].position < BLOCK]
        if short and plan.stream.appends and spec.is_prequential and not spec.start_from:
            context = replace(TaskContext.of(plan, evaluation_set, held), fitted={})
            fitted = self._pool.call("preparing", prepare, (context, spec), ())[0]
            stages = {
                key: array for key, array in fitted.items() if key not in (USED, CLASS_WEIGHTS)
            }
            held |= {name: replace(held[name], fitted=held[name].fitted | stages) for name in short}

    def _prepare(self, evaluation_set: EvaluationSet) -> None:
        plan, held = self._whole, self._checkpoints
        if not (new := [name for name in held if name in self._unprepared]):
            return
        context = TaskContext.of(plan, evaluation_set, held)
        unprepared = tuple(name for name in new if held[name].entry.learner.needs_sample)
        fitted, prepared = context.fitted, {}
        needs_sample = unprepared or (plan.spec.features.needs_sample and not fitted)
        if needs_sample:
            self._pool.progress(Event("Preparing on the first block of examples"))
        if needs_sample or plan.spec.class_weight or plan.info.sparsity:
            fitted, prepared = self._pool.call(
                "preparing", prepare, (context, plan.spec), unprepared
            )
        for name in new:
            held[name] = replace(held[name], fitted=fitted, prepared=prepared.get(name, {}))
        self._unprepared.clear()

    @property
    def _rung(self) -> int | None:
        return next(iter(self._whole.rungs[self._writer.manifest.rungs_passed :]), None)

    def _next_learners(self) -> tuple[list[str], int]:
        """Those furthest behind go first, up to the others. All wait for each other at a rung."""
        held, rung = self._checkpoints, self._rung
        behind = [name for name in held if rung is None or held[name].position < rung]
        waiting = sorted(self._suspects & {*behind})[:1] or behind or list(held)
        start, *ahead = sorted({held[name].position for name in waiting})
        names = [name for name in waiting if held[name].position == start]
        return names, min([*ahead, max(start, rung or self._whole.stream.length)])

    def _advance(self, evaluation_set: EvaluationSet) -> None:
        held, (names, goal) = self._checkpoints, self._next_learners()
        start = held[names[0]].position
        known = max((held[name].info.sizes for name in names if held[name].state), default=(0, 0))
        plans = self._whole.as_known_at(start - (start == self._rung))  # a rung comes first
        plan, end = next(found for found in plans if found[0].info.sizes >= known)
        self._plan = self._pace.plan = plan
        held |= {name: fit_to(held[name], plan) for name in names}
        context = TaskContext.of(plan, evaluation_set, {name: held[name] for name in names})
        placer = Placer(plan, self._pool, names, self._speeds)
        self._pace.segment_seconds = 0.0  # the pace of these learners and threads is unknown
        self._announce(start, {})
        executor = Executor(self._pool, context, placer.placement, self._writer.folder)
        try:
            executor.load({name: held[name].state for name in names})
            self._drive(executor, placer, names, start, min(goal, end))
        except WorkersLostError as loss:
            if loss.may_be_a_tasks_fault:
                self._count_deaths(context, executor.work_of(loss.victims))
            self._pool.progress(Event(f"{loss}; going on from the last checkpoint"))
            self._saved_at = -np.inf

    def _count_deaths(self, context: TaskContext, lost: list[tuple[str, int]]) -> None:
        """Count lost workers per part, so that scattered preemptions blame no learner."""
        self._deaths.update(lost)
        if deadly := [work for work, count in self._deaths.items() if count >= MAX_LOSSES]:
            names, parts = (sorted(set(column)) for column in zip(*deadly, strict=True))
            self._suspects.update(names)
            self._deaths.clear()
            if len(names) == 1:
                work = context.describe(names, context.problem.take(parts))
                raise LearnerError({names[0]: f"training {work} failed: {LOSS_CAUSE}"}) from None

    def _drive(
        self, executor: Executor, placer: Placer, names: list[str], position: int, goal: int
    ) -> None:
        """Train until these learners reach the goal, or should be placed anew."""
        plan, pace, length = self._plan, self._pace, self._plan.stream.length
        tests = [point for point in plan.test_points(0, length) if point < goal]
        histories = {name: self._checkpoints[name].history.to_continue(tests) for name in names}
        queue: deque[Submitted] = deque()
        if position == goal:  # a checkpoint at a rung or at the very end has only to be scored
            queue.append(executor.train(pace.next_segment(goal, goal)))
        reached = None
        try:
            while position < goal or queue:
                # With one more segment queued, no worker waits for the driver.
                while position < goal and len(queue) < (self._pool.lookahead if reached else 1):
                    queue.append(executor.train(pace.next_segment(position, goal)))
                    position = queue[-1].segment.stop
                    if self._is_checkpoint_due(position, len(queue)):
                        executor.start_saving(queue[-1], names)
                submitted = queue.popleft()
                segment, outcome = submitted.segment, executor.outcome(submitted)
                pace.observe(segment, outcome, placer.placement)
                submitted.histories = histories = self._record(segment, outcome, histories)
                if segment.tests and plan.spec.keep_models:
                    for model in self._models(executor, submitted):
                        self._writer.keep(model)
                if plan.calibration_rows and segment.stop == plan.calibration_rows.start:
                    self._calibrate(executor, submitted)
                reached = submitted
                self._announce(segment.stop, histories)
                if submitted.files:
                    self._checkpoint(executor, reached)
                placer.observe(outcome.timings)
                if placer.is_outdated():
                    goal = position
        except (DospaError, KeyboardInterrupt):
            give_up_if_interrupted()
            with contextlib.suppress(DospaError, WorkersLostError):  # keep the first cause
                if reached:
                    executor.start_saving(reached, names, on_workers=False)  # they may be busy
                    self._checkpoint(executor, reached)
            raise
        assert reached
        if position == length:
            models = list(self._models(executor, reached))
            self._save(models)
            for model in models:
                del self._checkpoints[model.name]
            return
        rung, held = self._rung, self._checkpoints
        if rung and position >= rung and len(names) == len(held):
            for name in self._halve(list(self._models(executor, reached))):
                del held[name]
        if not reached.files:
            executor.start_saving(reached, [name for name in names if name in held])
            self._checkpoint(executor, reached)

    def _record(
        self, segment: Segment, outcome: Outcome, before: dict[str, History]
    ) -> dict[str, History]:
        """The histories with one more segment."""
        plan, histories = self._plan, {}
        starts_at_point = segment.start in plan.counting_points(segment.start - 1, segment.stop)
        loss_points = plan.loss_points(max(segment.start - 1, 0), segment.stop)
        self._usage.add(outcome.usage)
        for name, history in before.items():
            learned = outcome.learned[name]
            history = history.with_trace(np.array(segment.points), learned.trace, starts_at_point)
            for position, scores in zip(segment.tests, learned.tests, strict=False):
                assert isinstance(scores, Scores)
                history = history.with_scores(position, scores, outcome.usage.worker_bytes)
            losses = [found for found in learned.tests if isinstance(found, Losses)]
            histories[name] = history.with_losses(segment.start, losses, loss_points)
        return histories

    def _calibrate(self, executor: Executor, reached: Submitted) -> None:
        """Calibrate on the next examples, except a saved model that has already seen them."""
        plan, held, rows = self._plan, self._checkpoints, self._plan.calibration_rows
        models = self._models(executor, reached)
        new = [m for m in models if m.entry.seen_before.get(plan.info.identity, 0) <= rows.start]
        for name, found in calibrate(new, (plan.stream, rows), self._pool).items():
            held[name] = replace(held[name], calibration=found)

    def _announce(self, position: int, histories: dict[str, History]) -> None:
        plan, spent, length = self._plan, self._pace.spent, self._plan.stream.length
        work = spent, spent + self._pace.seconds(position, length)
        standings = [self._standing(name, history) for name, history in histories.items()]
        about = {"work": work, "standings": standings, "scored_on": plan.spec.scored_set}
        about["task"] = plan.info.task
        self._pool.progress(Event("Training", position, length, **about))

    def _standing(self, name: str, history: History) -> Standing:
        plan, entry, error = self._plan, self._checkpoints[name].entry, None
        if len(history.test_at) and len(history.labels):
            last = -1, entry.models.index(entry.main_model)
            scored = history.errors[last], history.part_errors[last], history.labels
            error = float(plan.problem.error(*plan.problem.test_mistakes(*scored)))
        first = entry.seen_before.get(plan.info.identity, 0)
        online = None
        if plan.info.classes and not plan.spec.is_prequential:
            online = history.cumulative_error(first, plan.stream.first_pass)
        elif len(history.losses) and history.losses[-1, EXAMPLES]:
            online = float(plan.problem.error(*history.losses[-1, [LOSS, EXAMPLES]]))
        return Standing(name, online, entry.main_model, error)

    def _is_checkpoint_due(self, position: int, segments_ahead: int) -> bool:
        stream, interval = self._plan.stream, self._plan.spec.checkpoint_seconds
        if interval is None:
            interval = max(CHECKPOINT_SECONDS, self._saving_seconds / _CHECKPOINT_SHARE)
        when = time.monotonic() + segments_ahead * self._pace.segment_seconds
        is_due = position not in (stream.length, self._rung) and when >= self._saved_at + interval
        self._saved_at = when if is_due else self._saved_at
        return is_due or position == stream.settled

    def _checkpoint(self, executor: Executor, reached: Submitted) -> None:
        held = self._checkpoints
        if reached.segment.stop <= held[min(reached.files)].position:
            return
        by_task, seconds = zip(*executor.saved(reached), strict=True)
        started, checkpoints = time.monotonic(), {}
        for name in reached.files:
            pieces = {k: written[name] for k, written in enumerate(by_task) if name in written}
            new = replace(held[name], history=reached.histories[name], arrays={}, pieces=pieces)
            checkpoints[name] = replace(new, file=reached.files[name])
        if with_files := [checkpoint for checkpoint in checkpoints.values() if checkpoint.file]:
            self._save(with_files)
        held |= checkpoints
        self._deaths.clear()
        self._saving_seconds = max(seconds) + time.monotonic() - started

    def _models(self, executor: Executor, reached: Submitted) -> Iterator[FittedModel]:
        for name, models in executor.models(reached):
            yield self._checkpoints[name].finished(reached.histories[name], models)

    def _save(self, files: Sequence[LearnerFile]) -> None:
        self._commit(files, self._usage)
        self._usage = Usage()
