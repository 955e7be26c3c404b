"""Many runs as one table, from their manifests and summaries alone."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from dospa.errors import DospaError
from dospa.models.select import as_paths
from dospa.progress import warn
from dospa.report.results.run_settings import settings_of
from dospa.runs.output.folder import MANIFEST, RunFolder
from dospa.runs.output.results_file import read_summary
from dospa.settings import PathLike
from dospa.storage.folder import Folder


def list_runs(folders: PathLike | Iterable[PathLike] = "runs") -> pd.DataFrame:
    """A table of runs, with a row for each learner of each run.

    A run that cannot be read is left out, with a warning.

    Args:
        folders: A folder that holds runs, a run, or several of either.

    Returns:
        The columns `run`, `name`, `learner` and `state`; the run's settings; the learner's
        `options`; and its latest errors, as fractions. These are `cumulative_error`,
        `prequential_error`, the `error` of its default `model` on the set that it is `scored_on`,
        and `error_NAME` for each model.
    """
    locations = as_paths(folders)
    rows: list[dict[str, Any]] = []
    for location in locations:
        for folder in _run_folders(Folder.at(location)):
            try:
                rows += _rows(RunFolder(folder))
            except DospaError as error:
                warn(f"{folder} is left out: {error}")
    if not rows:
        raise DospaError(f"there is no dospa run in {', '.join(map(str, locations))}")
    table = pd.DataFrame(rows).astype({"validation": "Int64", "delay": "Int64"})
    last = ["train_seconds", "model_sha256", "folder"]  # after the models of later rows, too
    return table[[*table.columns.drop(last), *last]]


def _run_folders(folder: Folder) -> list[Folder]:
    if folder.exists(MANIFEST):
        return [folder]
    if not folder.exists():
        raise DospaError(f"{folder} does not exist")
    return [folder / name for name in sorted(folder.names()) if (folder / name).exists(MANIFEST)]


def _rows(run: RunFolder) -> Iterator[dict[str, Any]]:
    if (latest := run.manifest()) is None:  # another program's file of the same name
        return
    manifest = latest.previous or latest
    scored_on = manifest.spec.scored_set
    state = "finished" if manifest.finished else "unfinished"
    states = dict.fromkeys(manifest.stopped, "stopped") | dict.fromkeys(manifest.failures, "failed")
    summary = read_summary(run, manifest)
    for entry in manifest.learners:
        final = summary["learners"][entry.name]
        errors = final[f"{scored_on}_error"]
        yield {
            "run": run.folder.url.split("/")[-1],
            "name": manifest.spec.name,
            "learner": entry.name,
            "state": states.get(entry.name, state),
            **settings_of(manifest.spec, manifest.data),
            "options": "/".join(f"{key}={value}" for key, value in entry.options.items()),
            "examples_reached": final["examples"],
            "cumulative_error": final["cumulative_error"] if manifest.data.classes else None,
            "prequential_error": final.get("prequential_error"),
            "scored_on": scored_on if errors else None,
            "model": entry.main_model,
            "error": errors.get(entry.main_model),
            **{f"error_{name}": error for name, error in errors.items()},
            "train_seconds": final["train_seconds"],
            "model_sha256": final["model_sha256"],
            "folder": run.folder.url,
        }
