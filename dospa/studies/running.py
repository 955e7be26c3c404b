"""A study from its spec to its results. Each of its runs is one task, with a folder of its own."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dospa.api import plan_run
from dospa.cluster.open_pool import open_pool
from dospa.cluster.pool import LOSS_CAUSE, Pool
from dospa.cluster.preflight import Check
from dospa.cluster.target import Cluster, Target
from dospa.data.ingest.importing import import_data
from dospa.data.sources import checks_to_read
from dospa.errors import DospaError, LearnerError
from dospa.models.starting import SavedStart
from dospa.notebook import NotebookProgress, kernel_shell
from dospa.progress import Event, Progress, ignore, relay
from dospa.runs.output.folder import RunFolder
from dospa.runs.output.results import text
from dospa.runs.output.results_file import read_summary
from dospa.runs.output.summary import summarize
from dospa.runs.own_data import IMPORT_KEYS, is_input
from dospa.runs.plan import Plan
from dospa.runs.session import checks_to_import, execute
from dospa.runs.spec import Spec
from dospa.settings import PathLike
from dospa.storage.folder import Folder
from dospa.storage.lock import BusyError, locked
from dospa.studies.spec import DataSet, Method, StudySpec
from dospa.studies.statistics import with_statistics

_DEFAULTS: dict[str, Any] = {
    "evaluation": {"per_doubling": 1}
}  # a study shows only the final errors
_Index = tuple[int, int, int]  # of the data set, the method and the repeat


class Outcome(NamedTuple):
    error: float = np.nan
    train_seconds: float = np.nan
    model: str = ""
    model_sha256: str = ""
    scored_on: str = ""
    folder: str = ""
    failure: str = ""

    @classmethod
    def of(cls, plan: Plan, summary: dict[str, Any]) -> "Outcome":
        """The error of the run's best model, or its prequential error if it has no test set."""
        (learner,), model = summary["learners"].values(), summary["best"]["model"]
        scored_on, error = "prequential", learner["prequential_error"]
        if plan.stream.n_scored and not plan.spec.is_prequential:
            scored_on = plan.spec.scored_set
            error = learner[f"{scored_on}_error"][model]
        if error is None:
            return cls(failure="it has no test set; use one, or --protocol prequential")
        seconds, digest = learner["train_seconds"], learner["model_sha256"]
        return cls(error, seconds, model, digest, scored_on, plan.folder.url)


@dataclass
class _Planner:
    """Imports each data set once, and plans its runs."""

    spec: StudySpec
    folder: Folder
    progress: Progress

    def __post_init__(self) -> None:
        self._stores: dict[str, str | DospaError] = {}

    def _store(self, data: DataSet, keys: dict[str, Any]) -> Any:
        if not is_input(data.data):
            for key in data.keys.keys() & IMPORT_KEYS:
                raise DospaError(f"{key} says how to import a file, and the data is not one")
            return data.data
        recipe = {k: v for k, v in keys.items() if k in {*IMPORT_KEYS, "task", "protocol"}}
        name = "-".join([data.folder_name, *(keys[k] for k in ("task", "protocol") if k in keys)])
        if name not in self._stores:
            self.progress(Event(f"Importing {data.name}"))
            try:
                out = self.folder.path(f"data/{name}.zarr")
                self._stores[name] = import_data(out, data.data, progress=self._notify, **recipe)
            except DospaError as error:
                self._stores[name] = error
        if isinstance(store := self._stores[name], DospaError):
            raise store
        return store

    def _notify(self, event: Event) -> None:
        if event.total is None:
            self.progress(event)

    def plan(self, data: DataSet, method: Method, repeat: int) -> Plan:
        keys = _DEFAULTS | self.spec.keys | data.keys | method.keys
        own = {key: value for key, value in keys.items() if key not in IMPORT_KEYS}
        seed = Spec.load(**own).seed
        spec = Spec.load(
            **own, data=self._store(data, keys), learners=[method.repeat(repeat, seed)]
        )
        # The name must not depend on where the study lies.
        name = spec.model_copy(update={"data": None}).folder_named(*spec.learners, spec.examples)
        out = self.folder.path(f"runs/{data.folder_name}/{name.removeprefix('runs/')}")
        return plan_run(Spec.load(spec, out=out), SavedStart(spec.start_from))


def _carry_out(shared: None, item: tuple[_Index, Plan]) -> tuple[Outcome, list[Event]]:
    """The task of one run. It gives the run's warnings too."""
    (_, plan), events, target = item, list[Event](), Target(is_in_task=True)
    while True:
        try:
            plan.require_resources(target)
            with locked(plan.folder) as lock:
                start = SavedStart(plan.spec.start_from)
                results = execute(plan, lock, target, start, (), events.append)
            return Outcome.of(plan, summarize(results)), [e for e in events if e.is_warning]
        except BusyError:  # the same task of a study that was stopped is still at work
            time.sleep(1)
        except DospaError as error:
            return Outcome(failure=str(error)), []


def _checks(plans: list[Plan]) -> list[Check]:
    sources = {plan.info.identity: plan.stream.source for plan in plans}.values()
    checks = checks_to_import(entry for plan in plans for entry in plan.entries.values())
    return checks + [check for source in sources for check in checks_to_read(source)]


def _map(pool: Pool, waiting: dict[_Index, Plan]) -> Iterator[tuple[_Index, Outcome]]:
    """If workers keep dying, the first run that waits is tried alone, to see if it is the cause."""
    total, is_alone, what = len(waiting), False, "the run {0[1].folder}".format
    while waiting:
        items = list(waiting.items())[: 1 if is_alone else None]
        try:
            for (index, _), (outcome, warnings) in pool.map(_carry_out, None, items, what):
                del waiting[index]
                for event in (*warnings, Event("Runs", total - len(waiting), total)):
                    relay(event, pool.progress)
                yield index, outcome
        except DospaError as error:
            if not str(error).endswith(LOSS_CAUSE):
                raise
            if is_alone:
                del waiting[items[0][0]]
                yield items[0][0], Outcome(failure=LOSS_CAUSE)
        is_alone = not is_alone


def _run_all(
    plans: dict[_Index, Plan], folder: Folder, target: Target, progress: Progress
) -> Iterator[tuple[_Index, Outcome]]:
    """The longest go first, so that the last workers finish together."""
    items = sorted(plans.items(), key=lambda item: -item[1].seconds)
    has_code = any(entry.code for plan in plans.values() for entry in plan.entries.values())
    checks = partial(_checks, list(plans.values()))
    # Even a small study gets processes, as threads would spoil each other's times.
    with open_pool(target, len(items), checks, progress, has_user_code=has_code) as pool:
        if not pool.can_write(folder, set(pool.threads())):
            raise DospaError(
                f"the workers cannot write to {folder}; choose an --out that they share"
            )
        yield from _map(pool, dict(items))


def _outcomes(
    spec: StudySpec, folder: Folder, target: Target, progress: Progress
) -> tuple[dict[_Index, Outcome], dict[int, str]]:
    """The outcome of every run, and the task of each data set that could be read."""
    planner, outcomes, waiting, tasks = _Planner(spec, folder, progress), {}, {}, {}
    grid = enumerate(spec.data_sets()), enumerate(spec.methods()), range(spec.repeats)
    for (i, data), (j, method), repeat in product(*grid):
        try:
            plan = planner.plan(data, method, repeat)
            tasks[i], run = plan.info.task, RunFolder(plan.folder)
            if (manifest := run.admit(plan)).finished:
                outcomes[i, j, repeat] = Outcome.of(plan, read_summary(run, manifest))
            else:
                waiting[i, j, repeat] = plan
        except DospaError as error:
            outcomes[i, j, repeat] = Outcome(failure=str(error))
    if waiting:
        outcomes |= dict(_run_all(waiting, folder, target, progress))
    return outcomes, tasks


def _dataset(spec: StudySpec, outcomes: dict[_Index, Outcome], tasks: dict[int, str]) -> xr.Dataset:
    names = {
        "data": text(data.name for data in spec.data_sets()),
        "learner": text(method.name for method in spec.methods()),
        "repeat": np.arange(spec.repeats),
    }
    shape, variables = [len(values) for values in names.values()], dict[str, Any]()
    columns = zip(*(outcomes[index] for index in sorted(outcomes)), strict=True)
    for key, column in zip(Outcome._fields, columns, strict=True):
        values = text(column) if isinstance(column[0], str) else np.array(column)
        variables[key] = tuple(names), values.reshape(shape)
    variables["task"] = "data", text(tasks.get(i, "") for i in range(shape[0]))
    return xr.Dataset(variables, names, {"name": spec.name or "Study"})


def _failures(results: xr.Dataset) -> dict[str, str]:
    """A message for each learner that failed on a data set, or one if all failed there alike."""
    found = {}
    for data, causes in zip(results.data.values, results.failure.values, strict=True):
        if len(set(causes.flat)) == 1 and causes.flat[0] and causes.shape[0] > 1:
            found[data] = causes.flat[0]
            continue
        for learner, repeats in zip(results.learner.values, causes, strict=True):
            found |= {f"{learner} on {data}": cause for cause in repeats[::-1] if cause}
    return {name: f"{name} failed: {cause}" for name, cause in found.items()}


def study(
    spec: PathLike | None = None,
    *,
    cluster: Cluster = None,
    report: bool = True,
    progress: Progress | None = None,
    **keys: Any,
) -> xr.Dataset:
    """Start or resume a run for each data set, learner and repeat, and rank the learners.

    Args:
        spec: The path of a TOML file with any of the keys.
        cluster: Where to run, as for `run`. Its workers must be able to write to `out`.
        report: Whether to write `report.html` in the study's folder.
        progress: As for `run`.
        **keys: `data` lists the data sets. Each is the `data` of a run, or a table with that, a
            `name`, and keys for its runs alone. `learners` is as in a run, `repeats` is the number
            of seeds, and `out` is the folder. Any other key is one of `run`, and a list of values
            multiplies the learners.

    Returns:
        `error`, `train_seconds`, `model` and `folder` by `data`, `learner` and `repeat`; `rank`,
        `mean_rank` and the pairwise `p_value`. Friedman's test is in the attributes.

    Raises:
        LearnerError: If a data set or a learner failed. The rest have then finished, and are
            reported.
    """
    if progress is None:
        progress = NotebookProgress() if kernel_shell() else ignore
    loaded = StudySpec.of(spec, keys)
    # The caller's `workers` or `cluster` replaces both of those keys of the file.
    is_given = cluster is not None or keys.get("workers") is not None
    where = (cluster, keys.get("workers")) if is_given else (loaded.cluster, loaded.workers)
    target, folder = Target(*where), Folder.at(loaded.out)
    if RunFolder(folder).manifest():
        raise DospaError(f"{folder} holds a run; choose another --out for a study")
    with locked(folder) as lock:
        results = _dataset(loaded, *_outcomes(loaded, folder, target, progress))
        failures = _failures(results)
        if not np.isfinite(results.error.values.mean(axis=-1)).any():
            raise DospaError.of_all(list(failures.values()))
        results = with_statistics(results).assign_attrs(folder=folder.url, failures=failures)
        if report:
            from dospa.studies.report import write_report  # matplotlib is slow to import

            write_report(results, lock.folder)
    if failures:
        error = LearnerError(failures, "The rest of the study finished")
        error.results = results
        raise error
    return results
