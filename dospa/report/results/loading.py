"""From the runs that a user names to a selection of their learners."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import xarray as xr

from dospa.data.source import DataInfo
from dospa.errors import DospaError
from dospa.report.results.choice import Choice, only_pairs
from dospa.report.results.palette import Palette
from dospa.report.results.run_settings import settings_of
from dospa.report.results.runs import Run
from dospa.report.results.selection import Family, Selection, families_of
from dospa.runs.output.regret_file import regret_of
from dospa.runs.output.results import are_whole_results, with_parts
from dospa.runs.output.results_file import load_results
from dospa.runs.spec import Spec
from dospa.settings import PathLike
from dospa.storage.folder import Folder

RunLike = xr.Dataset | PathLike
Runs = RunLike | Iterable[RunLike] | Mapping[str, RunLike]


def select(runs: Runs, latest: bool = False, **chosen: Any) -> Selection:
    """The keys of a mapping are the runs' titles. `chosen` has the fields of a `Choice`."""
    choice, titles = Choice(**chosen), None
    if isinstance(runs, xr.Dataset | str) or not isinstance(runs, Iterable):
        runs = [runs]
    elif isinstance(runs, Mapping):
        titles, runs = list(map(str, runs)), list(runs.values())
    loaded = [with_parts(_load(run, latest)) for run in runs]
    if not loaded:
        raise DospaError("name at least one run")
    if len({bool(results.sizes["class"]) for results in loaded}) > 1:
        raise DospaError("a regression cannot be compared with a classification")
    titles = titles or _titles(loaded)
    choice.check(
        runs=titles + [_folder_name(results) for results in loaded],
        learners=[str(name) for r in loaded for name in (*r.family.values, *r.learner.values)],
        models=[str(model) for results in loaded for model in results.model.values],
    )
    palette, families = Palette(loaded), list[Family]()
    for title, results in zip(titles, loaded, strict=True):
        folder = results.attrs.get("folder")
        regret = with_parts(r) if folder and (r := regret_of(Folder.at(folder), results)) else None
        if choice.pairs:
            results = only_pairs(results, choice.pairs, title)
            regret = regret and regret.sel(part=results.part)
        run = Run(choice.label(_folder_name(results), choice.label(title)), results, regret)
        families += families_of(run, choice, f"{run.title}: " * (len(loaded) > 1), palette)
    return Selection(list(dict.fromkeys(family.run for family in families)), families, choice)


def _load(run: RunLike, latest: bool) -> xr.Dataset:
    if isinstance(run, str | os.PathLike):
        return load_results(run, latest=latest).assign_attrs(folder=Folder.at(run).url)
    if not are_whole_results(run):
        raise DospaError(
            "expected a run's folder, or its results as `run` and `load_results` return them;"
            " to show less, pass learners=, pairs= or models="
        )
    return run


def _folder_name(results: xr.Dataset) -> str:
    return results.attrs.get("folder", "").split("/")[-1]


def _titles(loaded: list[xr.Dataset]) -> list[str]:
    """A run goes by the name that it or its folder was given, or else by what sets it apart."""
    settings = [settings_of(Spec.parse(r.spec), DataInfo.parse(r.attrs["data"])) for r in loaded]
    differing = [key for key in settings[0] if len({values[key] for values in settings}) > 1]
    titles = []
    for results, values in zip(loaded, settings, strict=True):
        folder = _folder_name(results)
        is_made_up = re.search(r"-[0-9a-f]{8}$", folder)  # as `Spec.default_out` makes them
        apart = ", ".join(f"{key} {values[key]}" for key in differing if values[key] is not None)
        given = results.attrs["spec"].get("name") or ("" if is_made_up else folder)
        titles.append(given or apart or ("This run" if len(loaded) == 1 else "Run"))
    repeated = {title for title, count in Counter(titles).items() if count > 1}
    return [f"{title} ({n})" if title in repeated else title for n, title in enumerate(titles, 1)]
