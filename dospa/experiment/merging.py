"""Merging the models of several seeds or runs into one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from dospa.cluster.connect import Cluster, Target
from dospa.cluster.pool import Pool, open_pool
from dospa.data.stream import Stream
from dospa.errors import DospaError
from dospa.experiment import checks
from dospa.experiment.evaluation import Exam, sit
from dospa.experiment.results import text
from dospa.experiment.run_folder import RunFolder, as_paths, load_models
from dospa.experiment.saved import Saved
from dospa.folder import PathLike, folder_and_name
from dospa.learners import symmetry
from dospa.learners.dos import DoS
from dospa.learners.linear import Linear
from dospa.learners.registry import family_of
from dospa.progress import Progress, ignore

METHODS = ("plain", "invariant", "mean_form_cut", "mean_form")


def can_merge(saved: Saved) -> bool:
    return isinstance(saved.learner, Linear | DoS)


def merge_models(members: Sequence[Saved], model: str = "average") -> Saved:
    """One learner whose models are `METHODS`. For linear models all four are the plain mean."""
    first = members[0]
    for other in members:
        _require_compatible(first, other, model)
    stack = np.stack([member.arrays[model] for member in members]).astype(np.float64)
    merged = dict.fromkeys(METHODS, stack.mean(axis=0))
    if isinstance(first.learner, DoS):
        models, weights = list(stack), [1.0] * len(stack)
        merged["invariant"] = symmetry.invariant_average(models, weights)
        merged["mean_form"] = symmetry.mean_form(models, weights)
        merged["mean_form_cut"] = symmetry.canonical(merged["mean_form"], stack.shape[-2])
    arrays = {method: weights.astype(np.float32) for method, weights in merged.items()}
    return replace(first, model_names=METHODS, arrays=arrays)


def _require_compatible(first: Saved, other: Saved, model: str) -> None:
    if not can_merge(other):
        raise DospaError(f"only linear and DoS models can be merged, and {other.name} is neither")
    other.require_model(model)
    same_fit = all(
        np.array_equal(first.fitted[key], other.fitted.get(key, ())) for key in first.fitted
    )
    differences = {
        "classes or pairs": (first.info.classes, first.pairs) != (other.info.classes, other.pairs),
        "features": first.features != other.features or not same_fit,
        "ranks or widths": first.arrays[model].shape != other.arrays[model].shape,
    }
    for what, differs in differences.items():
        if differs:
            raise DospaError(f"the models of {first.name} and {other.name} have different {what}")


def _own_exam(learners: Sequence[Saved], stream: Stream) -> Exam:
    read = partial(stream.scored, classes=np.unique(learners[0].pairs))
    return Exam(learners, stream.source.info, read, stream.scored_blocks)


def merge(
    runs: PathLike | Iterable[PathLike],
    *,
    learners: Sequence[str] | None = None,
    model: str = "average",
    out: PathLike | None = None,
    cluster: Cluster = None,
    workers: int | None = None,
    progress: Progress = ignore,
) -> xr.Dataset:
    """Merge the learners of these runs that differ only in their seeds, in each of four ways.

    Returns the merged models' errors on the first run's test set, as `evaluate` does. With `out`,
    the merged models are saved there as a file that `evaluate` and `predict` accept.
    """
    paths = as_paths(runs)
    records = [RunFolder.open(path)[1] for path in paths]
    if len({record.spec.get("validation") for record in records}) > 1:
        raise DospaError("the runs hold out different examples, so no set is new to all of them")
    families = _families(saved for path in paths for saved in load_models(path, learners))
    if not families:
        raise DospaError(
            "nothing to merge: that takes two linear or DoS learners that differ only in seeds"
        )
    if out is not None:
        parent, name = folder_and_name(out)
        if len(families) > 1:
            raise DospaError(
                f"a file holds one merge; choose one of {', '.join(families)} with --learners"
            )
        if parent.exists(name):
            raise DospaError(f"{out} already exists")
    merged = [merge_models(members, model) for members in families.values()]
    stream = records[0].stream()
    needs = partial(checks.to_read, stream.source)
    with open_pool(Target(cluster, workers), len(merged), needs, progress) as pool:
        scores = sit(_own_exam(merged, stream), pool, list(families))
    if out is not None:
        parent.write(name, merged[0].encode("model"), durable=True)
    return scores.assign(merged=("learner", [len(members) for members in families.values()]))


def _families(learners: Iterable[Saved]) -> dict[str, list[Saved]]:
    families: dict[str, list[Saved]] = {}
    for saved in filter(can_merge, learners):
        families.setdefault(family_of(saved.name), []).append(saved)
    return {name: members for name, members in families.items() if len(members) > 1}


def merge_variables(learners: list[Saved], stream: Stream, pool: Pool) -> dict[str, Any]:
    """For the results of a run that has several seeds of a learner."""
    families = _families(learners)
    if not families:
        return {}
    scores = sit(
        _own_exam([merge_models(m) for m in families.values()], stream), pool, list(families)
    )
    return {
        "merge_family": text(families),
        "merge_method": text(METHODS),
        "merge_mistakes": (("merge_family", "merge_method"), scores.mistakes.values),
    }
