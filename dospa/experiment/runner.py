"""A run from its plan to its results: claim the folder, fill the store, train, and publish."""

import contextlib
import time
from collections import Counter
from functools import partial

import psutil
import xarray as xr

from dospa.claim import Claim, claimed
from dospa.cluster.connect import Target
from dospa.cluster.pool import Check, Pool, open_pool
from dospa.cluster.preflight import driver_software
from dospa.errors import DospaError
from dospa.experiment import certificates, checks
from dospa.experiment.driver import Driver, starting_point
from dospa.experiment.exhibits import exhibits
from dospa.experiment.generation import fill_store, require_disk, source_of
from dospa.experiment.merging import merge_variables
from dospa.experiment.plan import Plan
from dospa.experiment.results import build_results
from dospa.experiment.results_file import load_results, results_so_far, write_results
from dospa.experiment.run_folder import RunFolder
from dospa.experiment.saved import Kind, Saved
from dospa.experiment.summary import summarize
from dospa.experiment.training import Usage
from dospa.progress import Event, Progress


def require_room(plan: Plan, target: Target) -> None:
    """Refuse a plan that this machine's disk or memory cannot hold."""
    if store := plan.store_to_generate:
        require_disk(store)
    if target.is_local:
        threads = target.expected_threads(plan.useful_threads)
        needed = (
            min(threads, plan.useful_threads) * plan.worker_bytes(threads) + 2 * plan.state_bytes
        )
        if needed > (memory := psutil.virtual_memory().total):
            raise DospaError(
                f"the run needs about {needed / 1e9:,.1f} GB of memory, and this machine has"
                f" {memory / 1e9:,.1f} GB; use fewer learners, pairs or workers, or a cluster"
            )


def execute(plan: Plan, target: Target, progress: Progress) -> xr.Dataset:
    """Start, resume or continue the planned run."""
    RunFolder(plan.folder).admit(plan)  # now, before the claim is written, and again under it
    require_room(plan, target)
    with claimed(plan.folder) as claim:
        sitting = _Sitting(plan, claim, progress)
        if sitting.record.complete:
            progress(Event("This run is already complete"))
            return load_results(plan.folder.url)
        with open_pool(target, plan.useful_threads, partial(_needs, plan, claim), progress) as pool:
            return sitting.work(pool)


def _needs(plan: Plan, claim: Claim) -> list[Check]:
    if store := plan.store_to_generate:
        return checks.to_train(plan.entries) + checks.to_generate(source_of(store), claim)
    return checks.to_train(plan.entries) + checks.to_read(plan.stream.source)


class _Sitting:
    """One driver's time with a run folder. Nothing else writes there."""

    def __init__(self, plan: Plan, claim: Claim, progress: Progress) -> None:
        self._plan, self._claim, self._progress = plan, claim, progress
        self._run = RunFolder(plan.folder)
        self.record = self._run.admit(plan)
        self._clock = time.monotonic()
        self._learners: dict[str, Saved | None] = {}
        self._finished: set[str] = set()

    def work(self, pool: Pool) -> xr.Dataset:
        plan = self._plan
        for name in plan.entries:
            kind, self._learners[name] = self._run.furthest(name, plan.stream.length)
            if kind == "model":
                self._finished.add(name)
        self._note(threads=pool.count_threads(), versions=driver_software())
        plan.folder.write("spec.toml", self.record.spec_toml.encode())
        self._write_summary(self._results())
        try:
            if store := plan.store_to_generate:
                fill_store(store, pool, self._claim)
            self._train(pool)
            results = self._results()
            learners = [saved for saved in self._learners.values() if saved]
            extras = exhibits(results, learners, plan.stream)
            extras |= merge_variables(learners, plan.stream, pool)
            if plan.spec.certificates:
                extras |= certificates.find_all(plan.stream, plan.pairs, pool, plan.folder)
        except (DospaError, KeyboardInterrupt):
            with contextlib.suppress(DospaError):  # keep the first cause
                self._note()
                self._publish(results_so_far(self._run, self.record))
            raise
        self._note()
        self.record = self.record.model_copy(update={"complete": True})
        results = self._results().assign(extras)
        self._publish(results)
        plan.folder.remove_partial_files()
        self._run.write_record(self.record)
        return results

    def _train(self, pool: Pool) -> None:
        waiting = {name: s for name, s in self._learners.items() if name not in self._finished}
        if waiting:
            starts = [starting_point(self._plan, name, saved) for name, saved in waiting.items()]
            if position := min(saved.position for saved in starts):
                self._progress(Event(f"Resuming from example {position:,}"))
            driver = Driver(self._plan, pool, starts, partial(self._keep, pool))
            del waiting, starts  # the driver lets go of old states as it gets new ones
            driver.run()

    def _keep(self, pool: Pool, kind: Kind, learners: list[Saved], usage: Usage) -> None:
        self._claim.check()
        for saved in learners:
            self._run.save(kind, saved)
            self._learners[saved.name] = saved
            if kind == "model":
                self._finished.add(saved.name)
        stage_seconds = Counter(self.record.stage_seconds)
        stage_seconds.update(usage.seconds)
        self._note(
            cpus=tuple(sorted({*self.record.cpus, *usage.cpus})),
            threads=max(self.record.threads, pool.count_threads()),
            stage_seconds=dict(stage_seconds),
        )
        if kind == "checkpoint":
            self._write_summary(self._results())

    def _note(self, **facts: object) -> None:
        now = time.monotonic()
        facts["seconds"], self._clock = self.record.seconds + now - self._clock, now
        facts["driver_bytes"] = max(self.record.driver_bytes, psutil.Process().memory_info().rss)
        self.record = self.record.model_copy(update=facts)
        self._claim.check()
        self._run.write_record(self.record)

    def _results(self) -> xr.Dataset:
        return build_results(self.record, list(self._learners.values()), self._finished)

    def _write_summary(self, results: xr.Dataset) -> None:
        self._plan.folder.write_json("summary.json", summarize(results))

    def _publish(self, results: xr.Dataset) -> None:
        write_results(self._plan.folder, results)
        self._write_summary(results)
