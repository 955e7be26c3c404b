"""The calls that span the whole package. Each command of the command line is one of them."""

from collections.abc import Iterable
from typing import Any

import xarray as xr

from dospa.cluster.connect import Cluster, Target
from dospa.errors import DospaError
from dospa.experiment.plan import Plan, make_plan
from dospa.experiment.results_file import load_results
from dospa.experiment.run_folder import RunFolder, as_paths
from dospa.experiment.runner import execute, require_room
from dospa.experiment.spec import Spec
from dospa.folder import Folder, PathLike, folder_and_name
from dospa.progress import Event, Progress, ignore

SpecLike = Spec | PathLike | None


def _resolve(spec: SpecLike, cluster: Cluster, keys: dict[str, Any]) -> tuple[Plan, Target]:
    loaded = Spec.load(spec, **keys)
    # Where the caller says to run replaces where the spec says, in either form.
    if cluster is None and keys.get("workers") is None:
        target = Target(loaded.cluster, loaded.workers)
    else:
        target = Target(cluster, keys.get("workers"))
    return make_plan(loaded), target


def dry_run(spec: SpecLike = None, *, cluster: Cluster = None, **keys: Any) -> dict[str, Any]:
    """What `run` would do with the same arguments, with its disk and memory needs."""
    plan, target = _resolve(spec, cluster, keys)
    RunFolder(plan.folder).admit(plan)
    description = plan.describe(target.expected_threads(plan.useful_threads))
    try:
        require_room(plan, target)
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
    """
    plan, target = _resolve(spec, cluster, keys)
    results = execute(plan, target, progress).assign_attrs(folder=plan.folder.url)
    if report:
        from dospa.report import writer  # matplotlib is slow to import

        writer.write_report(writer.study_of([(plan.folder, results)]), plan.folder)
    return results


def write_report(
    runs: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    pdf: bool = False,
    progress: Progress = ignore,
) -> str:
    """Write the report of one run, or a comparison of several, and return where it is.

    By default that is the run's `report.html`, or `comparison.html` here. Warnings about
    unfinished runs and differing data go to the page and to `progress`.
    """
    from dospa.report import writer

    folders = [Folder.at(run) for run in as_paths(runs)]
    study = writer.study_of([(folder, load_results(folder.url)) for folder in folders])
    usual = folders[0].path(writer.PAGE) if len(folders) == 1 else "comparison.html"
    parent, name = folder_and_name(out or usual)
    writer.write_report(study, parent, name, pdf)
    for note in study.notes():
        progress(Event(f"Warning: {note}"))
    return parent.path(name)
