"""From the runs that a user names to a study of them."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping

import xarray as xr

from dospa.data.source import DataInfo
from dospa.errors import DospaError
from dospa.report.choice import Choice, only_pairs
from dospa.report.run_settings import settings_of
from dospa.report.study import Run, Study
from dospa.runs.output.regret_file import regret_of
from dospa.runs.output.results import are_whole_results
from dospa.runs.output.results_file import load_results
from dospa.runs.spec import Spec
from dospa.settings import PathLike
from dospa.storage.folder import Folder

RunLike = xr.Dataset | PathLike
Runs = RunLike | Iterable[RunLike] | Mapping[str, RunLike]


def load_study(runs: Runs, choice: Choice | None = None, latest: bool = False) -> Study:
    """The keys of a mapping are the runs' titles."""
    choice, titles = choice or Choice(), None
    if isinstance(runs, xr.Dataset | str) or not isinstance(runs, Iterable):
        runs = [runs]
    elif isinstance(runs, Mapping):
        titles, runs = list(map(str, runs)), list(runs.values())
    loaded = [_load(run, latest) for run in runs]
    if not loaded:
        raise DospaError("name at least one run")
    titles = titles or _titles(loaded)
    choice.check(
        runs=titles + [_folder_name(own) for own in loaded],
        learners=[str(n) for own in loaded for n in (*own.family.values, *own.learner.values)],
        models=[str(model) for own in loaded for model in own.model.values],
    )
    chosen = []
    for title, results in zip(titles, loaded, strict=True):
        folder = results.attrs.get("folder")
        regret = regret_of(Folder.at(folder), results) if folder else None
        places = choice.places_of_pairs(results, title)
        if len(places) < results.sizes["pair"]:
            results, regret = only_pairs(results, places), regret and regret.isel(pair=places)
        label = choice.labels.get(_folder_name(results)) or choice.label(title)
        chosen.append(Run(label, results, regret))
    return Study.of(chosen, choice)


def _load(run: RunLike, latest: bool) -> xr.Dataset:
    if isinstance(run, str | os.PathLike):
        return load_results(run, latest=latest).assign_attrs(folder=Folder.at(run).url)
    if not are_whole_results(run):
        raise DospaError(
            "expected a run's folder, or its results as `run` and `load_results` return them;"
            " to show a part, pass learners=, pairs= or models="
        )
    return run


def _folder_name(results: xr.Dataset) -> str:
    return results.attrs.get("folder", "").split("/")[-1]


def _titles(loaded: list[xr.Dataset]) -> list[str]:
    """A run goes by the name that it or its folder was given, or else by what sets it apart."""
    settings = [
        settings_of(Spec.parse(own.attrs["spec"]), DataInfo.parse(own.attrs["data"]))
        for own in loaded
    ]
    differing = [key for key in settings[0] if len({own[key] for own in settings}) > 1]
    titles = []
    for results, own in zip(loaded, settings, strict=True):
        folder = _folder_name(results)
        is_made_up = re.search(r"-[0-9a-f]{8}$", folder)  # as `Spec.default_out` makes them
        apart = ", ".join(f"{key} {own[key]}" for key in differing if own[key] is not None)
        given = results.attrs["spec"].get("name") or ("" if is_made_up else folder)
        titles.append(given or apart or ("This run" if len(loaded) == 1 else "Run"))
    repeated = {title for title, count in Counter(titles).items() if count > 1}
    return [f"{title} ({n})" if title in repeated else title for n, title in enumerate(titles, 1)]
