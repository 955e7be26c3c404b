"""The calls that join several folders of the package: running, reporting and inspecting."""

from collections.abc import Iterable, Sequence
from typing import Any

import xarray as xr

from dospa.cluster.connect import Cluster, Target
from dospa.data.store.reader import Store
from dospa.errors import DospaError, LearnerError
from dospa.models.advice import advise
from dospa.models.certificates import certify_pairs
from dospa.models.merge import merge_seeds
from dospa.models.previews import previews
from dospa.models.ranking import rank_examples
from dospa.models.regret import measure_regret
from dospa.models.select import as_paths
from dospa.models.starting import SavedStart
from dospa.progress import Progress, ignore, warn
from dospa.runs.output.folder import RunFolder
from dospa.runs.output.regret_file import write_regret
from dospa.runs.output.results_file import load_results
from dospa.runs.output.summary import summarize
from dospa.runs.plan import Plan, make_plan
from dospa.runs.session import Analysis, TrainedRun, execute, require_resources
from dospa.runs.spec import Spec
from dospa.settings import PathLike
from dospa.storage.folder import Folder, folder_and_name

SpecLike = Spec | PathLike | None


def _optional(analysis: Analysis) -> Analysis:
    """For one that calls users' code, whose faults must not cost the run its results."""

    def attempt(run: TrainedRun) -> dict[str, Any]:
        try:
            return analysis(run)
        except Exception as error:
            warn(f"{analysis.__name__} failed, and is left out: {error!r}", run.pool.progress)
            return {}

    return attempt


ANALYSES = (*map(_optional, (previews, merge_seeds, rank_examples, advise)), certify_pairs)


def _resolve(
    spec: SpecLike, cluster: Cluster, keys: dict[str, Any]
) -> tuple[Plan, Target, SavedStart]:
    loaded = Spec.load(spec, **keys)
    workers = None if cluster is not None and keys.get("workers") is None else loaded.workers
    # Where the caller says to run replaces where the spec says, in either form.
    if cluster is None and keys.get("workers") is None:
        cluster = loaded.cluster
    target, start = Target(cluster, workers), SavedStart(loaded.start_from)
    plan = make_plan(start.complete(loaded))
    start.check(plan)
    return plan, target, start


def dry_run(spec: SpecLike = None, *, cluster: Cluster = None, **keys: Any) -> dict[str, Any]:
    """What `run` would do with the same arguments, with its disk and memory needs."""
    plan, target, _ = _resolve(spec, cluster, keys)
    RunFolder(plan.folder).admit(plan)
    description = plan.describe(target.expected_threads(plan.threads_to_start(target.is_local)))
    try:
        require_resources(plan, target)
    except DospaError as shortage:
        description["warning"] = str(shortage)
    return description


def run(
    spec: SpecLike = None,
    *,
    cluster: Cluster = None,
    report: bool = True,
    progress: Progress = ignore,
    **keys: Any,
) -> xr.Dataset:
    """Start or resume a run, and return its results.

    `spec` is a `Spec` or a TOML file, and `keys` override it, as in
    `run(examples="1M", learners=["linear", "dos-8"], out="runs/first")`.
    `cluster` is a `distributed.Client`, a scheduler's address or file, or a profile; without it a
    local cluster is started. The run's folder is the results' attribute `folder`.

    If a learner fails, the others finish and are reported, and then a `LearnerError` is raised.
    """
    plan, target, start = _resolve(spec, cluster, keys)

    def deliver(results: xr.Dataset) -> xr.Dataset:
        results = results.assign_attrs(folder=plan.folder.url)
        if report:
            from dospa.report import writer  # matplotlib is slow to import

            writer.write_report(writer.study_of([(plan.folder, results)]), plan.folder)
        return results

    try:
        return deliver(execute(plan, target, start, ANALYSES, progress))
    except LearnerError as error:
        error.results = None if error.results is None else deliver(error.results)
        raise


def write_report(
    runs: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    pdf: bool = False,
    latest: bool = False,
    progress: Progress = ignore,
) -> str:
    """Write the report of one run, or a comparison of several, and return where it is.

    By default that is the run's `report.html`, or `comparison.html` here. Warnings about
    unfinished runs and differing data also go to the page. `latest` is as for `load_results`.
    """
    from dospa.report import writer

    folders = [Folder.at(run) for run in as_paths(runs)]
    study = writer.study_of(
        [(folder, load_results(folder.url, latest=latest)) for folder in folders]
    )
    default = folders[0].path(writer.PAGE) if len(folders) == 1 else "comparison.html"
    parent, name = folder_and_name(out or default)
    writer.write_report(study, parent, name, pdf)
    for note in study.notes():
        warn(note, progress)
    return parent.path(name)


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
    """Set a run's learners against fixed models on the same stream, over time.

    Returns cumulative `hinge_loss`, `comparator_loss`, `regret`, `mistakes` and
    `comparator_mistakes` by learner, pair and point. Each regret is a lower bound on that against
    the best fixed model.

    A learner's comparator is its own final `model`, by default its average, or that of the run or
    model file `against`. With `save`, the result goes into the run's folder and its report.
    """
    found = measure_regret(run, learners, model, against, cluster, workers, progress)
    if save:
        write_regret(Folder.at(run), found)
        write_report(run)
    return found


def inspect(location: PathLike, *, latest: bool = False) -> dict[str, Any]:
    """The description of a store, or the summary of a run. `latest` is as for `load_results`."""
    folder = Folder.at(location)
    if store := Store.find(folder):
        return store.describe()
    if RunFolder(folder).manifest():
        return {"kind": "run", **summarize(load_results(location, latest=latest))}
    raise DospaError(
        f"{folder} {'is not a dospa store or run' if folder.exists() else 'does not exist'}"
    )
