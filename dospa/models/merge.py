"""Merging the models of several seeds or runs into one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from dospa.cluster.target import Cluster, Target
from dospa.errors import DospaError
from dospa.learners.base import Arrays
from dospa.learners.calibration import Calibration
from dospa.learners.registry import family_of
from dospa.learners.regression import mean_and_deviation
from dospa.models.evaluate import count_errors, scoring_pool
from dospa.models.select import as_paths, load_models
from dospa.progress import Progress, ignore
from dospa.runs.output.folder import RunFolder
from dospa.runs.output.learner_files import FittedModel
from dospa.runs.scoring import EvaluationSet
from dospa.runs.session import TrainedRun
from dospa.settings import PathLike
from dospa.storage.folder import folder_and_name


def merge_models(members: Sequence[FittedModel], model: str | None = None) -> FittedModel:
    """One learner whose models are the results of its `merge_methods`."""
    first, learner = members[0], members[0].entry.learner
    model = model or first.entry.main_model
    for other in members:
        differences = {
            f"classes or {first.problem.noun}s": (first.info.classes, first.problem)
            != (other.info.classes, other.problem),
            "features": first.features != other.features or _differ(first.fitted, other.fitted),
            "prepared arrays": _differ(first.prepared, other.prepared),
            "units": not first.info.classes and not _have_same_units(first, other),
            "ranks or widths": first.weights(model).shape != other.weights(model).shape,
        }
        for what in filter(differences.get, differences):
            raise DospaError(f"the models of {first.name} and {other.name} have different {what}")
    merged = learner.merge_weights(np.stack([m.arrays[model] for m in members], dtype=np.float64))
    dtype = first.arrays[model].dtype
    seen = np.max([member.history.seen_labels for member in members], axis=0)
    # Merging keeps the scale of the scores, so the members' calibration serves.
    fitted = [member.calibration[model] for member in members if model in member.calibration]
    mean = fitted and Calibration(*np.mean(fitted, axis=0).tolist())
    calibration = dict.fromkeys(learner.merge_methods, mean) if mean else {}
    first = replace(
        first, history=replace(first.history, seen_labels=seen), calibration=calibration
    )
    return first.with_models({name: merged[name].astype(dtype) for name in learner.merge_methods})


def _have_same_units(one: FittedModel, other: FittedModel) -> bool:
    ours, theirs = (mean_and_deviation(fitted.history.seen_labels) for fitted in (one, other))
    return np.allclose(ours, theirs, rtol=0, atol=0.01 * ours[1])


def _differ(one: Arrays, other: Arrays) -> bool:
    return not all(np.array_equal(one[key], other.get(key, ())) for key in one)


def merge(
    runs: PathLike | Iterable[PathLike],
    *,
    learners: Sequence[str] | None = None,
    model: str | None = None,
    out: PathLike | None = None,
    cluster: Cluster = None,
    workers: int | None = None,
    progress: Progress = ignore,
) -> xr.Dataset:
    """Merge learners that differ only in `seed` or `order`, by each of their merge methods.

    Args:
        runs: A run's folder, or a list of those.
        learners: The names of the learners to merge, by default all. A name also selects its seeds.
        model: Which model of each learner to merge, by default its `default_model` or `"average"`.
        out: A new file, named `*.safetensors`, to save the merged models in for `evaluate`,
            `predict` and `load_estimator`. It holds one merged learner.
        cluster: Where to compute, as for `run`.
        workers: The number of local worker processes, in place of a `cluster`.
        progress: A function that is called with each progress event.

    Returns:
        The errors on the first run's test or validation set, as `evaluate` gives them, with one
        model for each merge method. The variable `merged` counts the learners in each merge.
    """
    paths = as_paths(runs)
    manifests = [RunFolder.open(path)[1] for path in paths]
    if len({manifest.spec.validation for manifest in manifests}) > 1:
        raise DospaError("the runs hold out different examples, so no set is new to all of them")
    families = _families(fitted for path in paths for fitted in load_models(path, learners))
    if not families:
        raise DospaError(
            "nothing to merge: that takes two learners that differ only in seeds,"
            " of a kind that can be merged"
        )
    if out is not None:
        parent, name = folder_and_name(out)
        if len(families) > 1:
            raise DospaError(
                f"a file holds one merge; choose one of {', '.join(families)} with --learners"
            )
        if not name.endswith(".safetensors"):
            raise DospaError(f"a model file's name must end in .safetensors, and {name!r} does not")
        if parent.exists(name):
            raise DospaError(f"{out} already exists")
    merged = {family: merge_models(members, model) for family, members in families.items()}
    first, stream = next(iter(merged.values())), manifests[0].stream()
    target, size = Target(cluster, workers), stream.n_scored
    if not size:
        raise DospaError(f"{paths[0]} has no test or validation examples to score a merge on")
    with scoring_pool(merged.values(), stream.source, target, len(merged), progress, size) as pool:
        examples = EvaluationSet.of_run(stream, manifests[0].spec.scored_set, first.problem, pool)
        scores = count_errors(merged, examples, pool)
    if out is not None:
        try:
            parent.create(name, first.encode())
        except FileExistsError:
            raise DospaError(f"{out} already exists") from None
    return scores.assign(merged=("learner", [len(members) for members in families.values()]))


def _families(learners: Iterable[FittedModel]) -> dict[str, list[FittedModel]]:
    """The families that can be merged and have two or more distinct members."""
    families: dict[str, dict[str, FittedModel]] = {}
    for fitted in learners:
        families.setdefault(family_of(fitted.name), {}).setdefault(fitted.sha256(), fitted)
    several = {name: list(found.values()) for name, found in families.items() if len(found) > 1}
    return {name: found for name, found in several.items() if found[0].entry.learner.merge_methods}


def merge_seeds(run: TrainedRun) -> dict[str, Any]:
    """Result variables with the errors of each family's merged models."""
    merged = {name: merge_models(members) for name, members in _families(run.models).items()}
    if not (merged and run.evaluation_set.blocks):
        return {}
    scores = count_errors(merged, run.evaluation_set, run.pool)
    by_method, key = (
        ("merge_family", "merge_method"),
        "mistakes" if "mistakes" in scores else "error",
    )
    return {
        "merge_family": scores.learner.values,
        "merge_method": scores.model.values,
        f"merge_{key}": (by_method, scores[key].values),
    }
