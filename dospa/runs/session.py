"""A run from its plan to its results: lock the folder, fill the store, train, and publish."""

import contextlib
import shlex
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any

import psutil
import xarray as xr

from dospa.cluster.interrupts import interrupts_deferred
from dospa.cluster.open_pool import open_pool
from dospa.cluster.pool import Pool
from dospa.cluster.preflight import Check, can_import, driver_software
from dospa.cluster.target import Target
from dospa.data.sources import checks_to_read
from dospa.data.store.generate import checks_to_generate, fill_store
from dospa.errors import DospaError, LearnerError
from dospa.learners.registry import Entry, family_of
from dospa.progress import Event, Progress, warn
from dospa.runs.engine.calibrating import calibrate
from dospa.runs.engine.context import Usage
from dospa.runs.engine.driver import Driver
from dospa.runs.engine.mistakes import count_mistakes
from dospa.runs.output.best import choose_best, ranking
from dospa.runs.output.folder import RunFolder
from dospa.runs.output.learner_files import Checkpoint, FittedModel, LearnerFile
from dospa.runs.output.manifest import RunManifest
from dospa.runs.output.results import build_results, named_for, with_parts
from dospa.runs.output.results_file import load_results, write_results, write_summary
from dospa.runs.output.writer import RunWriter
from dospa.runs.plan import Plan
from dospa.runs.scoring import EvaluationSet
from dospa.storage.lock import Lock


@dataclass(frozen=True)
class TrainedRun:
    """What an analysis gets, once training is over and while the cluster is still there."""

    plan: Plan
    results: xr.Dataset
    models: list[FittedModel]
    evaluation_set: EvaluationSet
    pool: Pool
    folder: RunFolder
    manifest: RunManifest

    @property
    def best(self) -> tuple[FittedModel, str]:
        best = choose_best(self.results)
        assert best, "a run without models is not analysed"
        return next(fitted for fitted in self.models if fitted.name == best.learner), best.model


# Returns more variables for the results.
Analysis = Callable[[TrainedRun], dict[str, Any]]
# Fills a blank checkpoint from the `start_from` model, if the spec names one.
Start = Callable[[Checkpoint], Checkpoint]
# Is called after each checkpoint, with a function that builds the results so far.
Follower = Callable[[Callable[[], xr.Dataset]], None]


def execute(
    plan: Plan,
    lock: Lock,
    target: Target,
    start: Start,
    analyses: Sequence[Analysis],
    progress: Progress,
    follower: Follower | None = None,
) -> xr.Dataset:
    """Start, resume or revise the planned run. A `LearnerError` comes after the others finish."""
    session = RunSession(plan, lock, start, progress, follower)
    if session.manifest.finished:  # by another driver, just before the lock was taken
        return load_results(plan.folder.url)
    threads, checks = plan.threads_to_start(target.is_local), partial(_checks, plan, lock)
    needs = plan.seconds, plan.worker_bytes, bool(session.manifest.code)
    with open_pool(target, threads, checks, progress, *needs) as pool:
        return session.work(pool, analyses)


def checks_to_import(entries: Iterable[Entry]) -> list[Check]:
    one_of_each = {entry.kind: entry for entry in entries}.values()
    return [can_import(f"the learner {entry.name}", entry.implementation) for entry in one_of_each]


def _checks(plan: Plan, lock: Lock) -> list[Check]:
    checks = checks_to_import(plan.entries.values())
    store = plan.store_to_generate
    return checks + (
        checks_to_generate(store, lock) if store else checks_to_read(plan.stream.source)
    )


class RunSession:
    """Carries out one call of `dospa run`, under the folder's lock."""

    def __init__(
        self, plan: Plan, lock: Lock, start: Start, progress: Progress, follower: Follower | None
    ) -> None:
        self._plan, self._lock, self._start, self._progress = plan, lock, start, progress
        self._follower = follower
        self._writer = RunWriter(lock, RunFolder(lock.folder).admit(plan), plan.stream.settled)
        self._clock = time.monotonic()
        self._saved: dict[str, LearnerFile | None] = {}  # the furthest file of each learner
        self._tracebacks: list[str] = []
        self._sets: dict[str, EvaluationSet] = {}

    @property
    def manifest(self) -> RunManifest:
        return self._writer.manifest

    def work(self, pool: Pool, analyses: Sequence[Analysis]) -> xr.Dataset:
        plan, writer, self._pool = self._plan, self._writer, pool
        writer.folder.remove_partial_files()
        self._load_learners()
        writer.change(threads=pool.count_threads(), versions=driver_software(), failures={})
        writer.commit(**self._usage())
        self._write_progress(write_summary)
        try:
            if store := plan.store_to_generate:
                fill_store(store, pool, self._lock)
            scored = self._examples(plan.spec.scored_set)
            self._train(scored)
            models = [file for file in self._saved.values() if isinstance(file, FittedModel)]
            if not models:
                raise self._failure()
            extras = self._analysed(models, scored, analyses) if analyses else {}
        except (DospaError, KeyboardInterrupt):
            with contextlib.suppress(DospaError):  # keep the first cause
                writer.commit(**self._usage())
                self._write_progress(write_results)
            raise
        results = self._publish(models, extras, analyses)
        if self.manifest.failures:
            raise self._failure(results)
        return results

    def _analysed(
        self, models: list[FittedModel], scored: EvaluationSet, analyses: Sequence[Analysis]
    ) -> dict[str, Any]:
        manifest, results = self.manifest, build_results(self.manifest, self._saved)
        whole = [model for model in models if model.name not in manifest.stopped] or models
        run = TrainedRun(self._plan, results, whole, scored, self._pool, self._writer.run, manifest)
        return {name: value for analyse in analyses for name, value in analyse(run).items()}

    def _load_learners(self) -> None:
        entries = {name: self._load(entry) for name, entry in self._plan.entries.items()}
        for name in self.manifest.previous.spec.learners if self.manifest.previous else ():
            if name not in entries and name not in self.manifest.failures:
                warn(f"{name} leaves the run; its files stay, to list it again", self._progress)
        # A stopped learner starts again if its code has changed.
        stopped = {
            name: rung
            for name, rung in self.manifest.stopped.items()
            if name not in entries or isinstance(self._saved[name], FittedModel)
        }
        self._writer.change(learners=tuple(entries.values()), stopped=stopped)

    def _load(self, entry: Entry) -> Entry:
        """A learner that has begun keeps its options, unless it failed and has been corrected."""
        name, writer = entry.name, self._writer
        file = writer.progress_of(name)
        is_outgrown = isinstance(file, Checkpoint) and file.info.sizes != self._plan.info.sizes
        if is_outgrown and self._plan.restarts_to_grow:
            self._progress(Event(f"Training {name} from the start, for new classes or features"))
            file = None
        if entry.is_foreign and name not in self.manifest.stopped:  # its files hold no model
            self._saved[name] = None
            return entry
        begun = file or next(writer.saved.read(FittedModel, name), None)
        if not begun and entry.code and writer.saved.has_files(name):
            self._progress(Event(f"Training {name} from the start, as its code or source changed"))
        if begun and (changed := begun.entry.changed_defaults(entry)):
            if name in self.manifest.failures:
                writer.forget_checkpoints(name)
                begun = file = None
            else:
                warn(f"{name} keeps the defaults that it began with: {changed}", self._progress)
        if begun and begun.entry.code != entry.code:
            warn(
                f"the files of {name} do not say which code made them, and are taken to be of the"
                " code as it is. If it has changed, choose another --out",
                self._progress,
            )
            writer.change(assumed_code=self.manifest.assumed_code | {name: entry.code})
        if begun:
            entry = begun.entry.model_copy(update={"code": entry.code})
        self._saved[name] = replace(file, entry=entry) if file else None
        return entry

    def _train(self, evaluation_set: EvaluationSet) -> None:
        waiting = [
            e for e in self.manifest.learners if not isinstance(self._saved[e.name], FittedModel)
        ]
        if waiting:
            starts = [self._starting_point(entry) for entry in waiting]
            if position := min(checkpoint.position for checkpoint in starts):
                self._progress(Event(f"Resuming from example {position:,}"))
            driver = Driver(self._plan, self._pool, starts, self._writer, self._save, self._halve)
            del starts  # the driver lets go of a state once it has a newer checkpoint
            driver.run(evaluation_set, self._fail)

    def _starting_point(self, entry: Entry) -> Checkpoint:
        if isinstance(checkpoint := self._saved[entry.name], Checkpoint):
            return checkpoint
        blank = Checkpoint.blank(self._plan, entry)
        return self._start(replace(blank, run_settings=self.manifest.run_settings))

    def _save(self, files: Sequence[LearnerFile], usage: Usage) -> None:
        manifest = self.manifest
        self._add(
            [self._validated(self._calibrated(file)) for file in files],
            cpus=tuple(sorted({*manifest.cpus, *usage.cpus})),
            threads=max(manifest.threads, self._pool.count_threads()),
            stage_seconds=dict(Counter(manifest.stage_seconds) + usage.seconds),
        )
        if files[0].position < manifest.length:  # at the end, the results follow at once
            self._write_progress(write_summary)
            if self._follower:
                self._follower(partial(build_results, self.manifest, dict(self._saved)))

    def _add(self, files: Sequence[LearnerFile], **facts: Any) -> None:
        names = self._writer.add(files, **facts, **self._usage())
        self._saved |= {f.name: replace(f, file=name) for f, name in zip(files, names, strict=True)}

    def _halve(self, models: list[FittedModel]) -> list[str]:
        """Stop all but the best families, by the rule that chooses a run's best learner."""
        manifest, scored = self.manifest, {model.name: self._validated(model) for model in models}
        ranked = ranking(build_results(manifest, scored))
        families = list(dict.fromkeys(family_of(best.learner) for best in ranked))
        kept = families[: ceil(len(families) / (manifest.spec.halving or 1))]
        stopped = {m.name: m.position for m in models if family_of(m.name) not in kept}
        facts: dict[str, Any] = {"stopped": manifest.stopped | stopped}
        facts["rungs_passed"] = manifest.rungs_passed + 1
        if stopped:
            self._add([scored[name] for name in stopped], **facts)
            self._progress(
                Event(f"Going on with {len(models) - len(stopped)} of {len(models)} learners")
            )
        else:
            self._writer.commit(**facts)
        return list(stopped)

    def _examples(self, name: str) -> EvaluationSet:
        if name not in self._sets:
            plan = self._plan
            self._sets[name] = EvaluationSet.of_run(plan.stream, name, plan.problem, self._pool)
        return self._sets[name]

    def _calibrated(self, file: LearnerFile) -> LearnerFile:
        """Calibrate a final model on the validation set."""
        plan = self._plan
        has_probabilities = plan.info.classes and plan.problem.can_predict
        if not (isinstance(file, FittedModel) and plan.spec.validation and has_probabilities):
            return file
        found = calibrate([file], self._examples("validation"), self._pool)
        return replace(file, calibration=found[file.name])

    def _validated(self, file: LearnerFile) -> LearnerFile:
        """Take a model's error on the validation set, unless its history has that."""
        plan, pool, spec = self._plan, self._pool, self._plan.spec
        if not (isinstance(file, FittedModel) and spec.validation and spec.scored_set == "test"):
            return file
        examples = self._examples("validation")
        totals = count_mistakes({file.name: file}, examples, pool)[file.name]
        errors = plan.problem.error(totals.losses, totals.size)
        return replace(file, history=replace(file.history, validation_errors=errors))

    def _fail(self, error: LearnerError) -> None:
        self._tracebacks += getattr(error, "__notes__", [])
        self._writer.commit(failures=self.manifest.failures | error.failures)
        if self._saved.keys() - self.manifest.failures.keys():
            self._progress(Event(f"Going on without {', '.join(error.failures)}: {error}"))

    def _failure(self, results: xr.Dataset | None = None) -> LearnerError:
        where = shlex.quote(self._plan.folder.url)
        advice = (
            f"The other learners finished. Correct or drop this one, and run with --out {where}"
        )
        error = LearnerError(self.manifest.failures, "" if results is None else advice)
        error.results, error.__notes__ = results, self._tracebacks
        return error

    def _publish(
        self, models: list[FittedModel], extras: dict[str, Any], analyses: Sequence[Analysis]
    ) -> xr.Dataset:
        self._writer.change(finished=True, previous=None, **self._usage())
        results = with_parts(build_results(self.manifest, self._saved)).assign(extras)
        results = named_for(self._plan.problem, results)
        with interrupts_deferred():
            self._writer.publish(results, models, has_analyses=bool(analyses))
        for entry, family in zip(self.manifest.learners, results.family.values, strict=True):
            if family != family_of(entry.name):
                warn(f"{family} differs in nothing, so it is not a repeat", self._progress)
        r2 = results.get("prequential_r2" if self._plan.spec.is_prequential else "test_r2")
        if r2 is not None and r2.max() < 0:
            advice = "look for outliers among the targets, or for a change of their unit"
            warn(f"no model does as well as the targets' mean; {advice}", self._progress)
        return results

    def _usage(self) -> dict[str, Any]:
        """The manifest's time and memory, brought up to date."""
        before, self._clock = self._clock, time.monotonic() - self._pool.compile_seconds
        return {
            "seconds": self.manifest.seconds + max(0, self._clock - before),
            "driver_bytes": max(self.manifest.driver_bytes, psutil.Process().memory_info().rss),
        }

    def _write_progress(self, write: Callable[[RunFolder, xr.Dataset], None]) -> None:
        if self.manifest.previous is None:
            write(self._writer.run, build_results(self.manifest, self._saved))
