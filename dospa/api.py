"""The public calls that combine several subpackages: running, regret and inspecting."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from dospa.cluster.target import Cluster, Target
from dospa.data.store.reader import Store
from dospa.errors import DospaError, LearnerError
from dospa.models.certificates import certify_pairs
from dospa.models.importance import column_importance
from dospa.models.merge import merge_seeds
from dospa.models.previews import previews
from dospa.models.probabilities import probability_measures
from dospa.models.regret import measure_regret
from dospa.models.starting import SavedStart
from dospa.models.strongest import strongest_features
from dospa.notebook import NotebookProgress, kernel_shell
from dospa.progress import Event, Progress, ignore, warn
from dospa.report.of_run import RunReport
from dospa.runs.output.folder import RunFolder
from dospa.runs.output.regret_file import write_regret
from dospa.runs.output.results_file import load_results
from dospa.runs.output.summary import summarize
from dospa.runs.own_data import spec_with_store
from dospa.runs.plan import Plan
from dospa.runs.planning import make_plan
from dospa.runs.session import Analysis, TrainedRun, execute
from dospa.runs.spec import Spec
from dospa.settings import PathLike
from dospa.storage.folder import Folder
from dospa.storage.lock import locked

SpecLike = Spec | PathLike | None


def _optional(analysis: Analysis) -> Analysis:
    """Turn a failure into a warning, so that an error in a user's learner loses no results."""

    def attempt(run: TrainedRun) -> dict[str, Any]:
        try:
            return analysis(run)
        except Exception as error:
            warn(f"{analysis.__name__} failed, and is left out: {error!r}", run.pool.progress)
            return {}

    return attempt


_OPTIONAL = previews, merge_seeds, probability_measures, strongest_features, column_importance
ANALYSES = (*map(_optional, _OPTIONAL), certify_pairs)


def plan_run(spec: Spec, start: SavedStart) -> Plan:
    plan = make_plan(start.complete(spec), lambda out: RunFolder(Folder.at(out)).begun())
    start.check(plan)
    return plan


def _resolve(
    loaded: Spec, cluster: Cluster, keys: dict[str, Any]
) -> tuple[Plan, Target, SavedStart]:
    # The caller's `workers` or `cluster` replaces both of those keys of the spec.
    if keys.get("workers") is not None:
        target = Target(cluster, loaded.workers)
    else:
        target = Target(loaded.cluster, loaded.workers) if cluster is None else Target(cluster)
    start = SavedStart(loaded.start_from)
    return plan_run(loaded, start), target, start


def dry_run(spec: SpecLike = None, *, cluster: Cluster = None, **keys: Any) -> dict[str, Any]:
    """What `run` would do, with its disk and memory needs. Nothing is kept or started.

    Args:
        spec: A `Spec`, or the path of a TOML file.
        cluster: Where it would run, as for `run`.
        **keys: Keys of `Spec`, which override those of `spec`.
    """
    with spec_with_store(spec, keys, ignore, is_trial=True) as loaded:
        plan, target, _ = _resolve(loaded, cluster, keys)
    RunFolder(plan.folder).admit(plan)
    description = plan.describe(target)
    try:
        plan.require_resources(target)
    except DospaError as shortage:
        description["warning"] = str(shortage)
    return description


def run(
    spec: SpecLike = None,
    *,
    cluster: Cluster = None,
    report: bool = True,
    progress: Progress | None = None,
    **keys: Any,
) -> xr.Dataset:
    """Start or resume a run, as in `run(examples="1M", learners=["linear", "dos-8"])`.

    Args:
        spec: A `Spec`, or the path of a TOML file.
        cluster: A `distributed.Client`, a scheduler's address or file, or a profile. By default the
            run uses this machine's cores.
        report: Whether to write `report.html` in the run's folder, and keep it up to date.
        progress: A function that receives `(text, done, total)` tuples. By default a notebook
            shows a bar, and a script shows nothing.
        **keys: Keys of `Spec`, which override those of `spec`. `data` may also be any input of
            `import_data`, with the keys of `ImportRecipe`: `run(data=frame, label="income")`.

    Returns:
        The results. Their attribute `folder` is the run's folder.

    Raises:
        LearnerError: If a learner failed. The others have then finished, and are reported.
    """
    if progress is None:
        progress = NotebookProgress() if kernel_shell() else ignore
    with spec_with_store(spec, keys, progress) as loaded:
        plan, target, start = _resolve(loaded, cluster, keys)
    if RunFolder(plan.folder).admit(plan).finished:
        return _finished(plan, report, progress)
    plan.require_resources(target)
    with locked(plan.folder) as lock:
        page = RunReport(lock.folder, plan.spec.report_seconds, progress)

        def deliver(results: xr.Dataset) -> xr.Dataset:
            if report:
                page.write(results)
            return results.assign_attrs(folder=plan.folder.url)

        try:
            follower = page.update if report else None
            return deliver(execute(plan, lock, target, start, ANALYSES, progress, follower))
        except LearnerError as error:
            error.results = None if error.results is None else deliver(error.results)
            raise
        finally:
            page.close()


def _finished(plan: Plan, report: bool, progress: Progress) -> xr.Dataset:
    """The results of a complete run. This takes no lock, so the folder may be read-only."""
    progress(Event("This run is already complete"))
    results = load_results(plan.folder.url)
    if report:
        try:
            RunReport(plan.folder, None, progress).write(results)
        except DospaError as error:
            warn(f"the report is left as it is: {error}", progress)
    return results.assign_attrs(folder=plan.folder.url)


def regret(
    run: PathLike,
    *,
    learners: Sequence[str] | None = None,
    model: str | None = None,
    against: PathLike | None = None,
    save: bool = True,
    cluster: Cluster = None,
    workers: int | None = None,
    progress: Progress = ignore,
) -> xr.Dataset:
    """Compare a run's learners with fixed models on the same stream, over time.

    Each regret is a lower bound on that against the best fixed model.

    Args:
        run: The folder of a finished run.
        learners: Only these.
        model: Which of a learner's final models is its comparator. By default its average.
        against: A run or a model file to take the comparators from instead.
        save: Whether the result goes into the run's folder and its report.
        cluster: Where to compute, as for `run`.
        workers: The number of local worker processes.
        progress: A function that receives `(text, done, total)` tuples.

    Returns:
        Cumulative `hinge_loss`, `comparator_loss`, `regret`, `mistakes` and `comparator_mistakes`,
        by `learner`, `pair` and `point`. One-vs-rest has `part` in place of `pair`.
    """
    found = measure_regret(run, learners, model, against, Target(cluster, workers), progress)
    if save:
        write_regret(Folder.at(run), found)
        from dospa.report.page.writer import write_report  # matplotlib is slow to import

        write_report(run)
    return found


def inspect(location: PathLike, *, latest: bool = False) -> dict[str, Any]:
    """The description of a store, or the summary of a run.

    Args:
        location: The folder of either.
        latest: As for `load_results`.
    """
    folder = Folder.at(location)
    if store := Store.find(folder):
        return store.describe()
    if RunFolder(folder).manifest():
        return {"kind": "run", **summarize(load_results(location, latest=latest))}
    raise DospaError(
        f"{folder} {'is not a dospa store or run' if folder.exists() else 'does not exist'}"
    )
