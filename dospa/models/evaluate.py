"""Scoring saved models on a store or a stream of any size."""

import math
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from dospa.cluster.open_pool import open_pool
from dospa.cluster.pool import Pool
from dospa.cluster.target import Cluster, Target
from dospa.data.source import DataInfo, Group, Source, count_blocks, require_group
from dospa.data.sources import checks_to_read, open_source
from dospa.errors import DospaError
from dospa.learners.problem import rate
from dospa.models.select import as_paths, load_models
from dospa.progress import Progress, ignore
from dospa.runs.engine.mistakes import Totals, count_mistakes
from dospa.runs.output.learner_files import FittedModel
from dospa.runs.output.results import MISSING, text
from dospa.runs.plan import STEP_SECONDS
from dospa.runs.scoring import EvaluationSet
from dospa.runs.session import checks_to_import
from dospa.settings import PathLike


def _require_compatible(fitted: FittedModel, info: DataInfo) -> None:
    if fitted.info.task != info.task:
        raise DospaError(f"{fitted.name} is for {fitted.info.task}, and the data for {info.task}")
    if difference := fitted.info.column_difference(info):
        raise DospaError(
            f"{fitted.name} was trained on {difference};"
            " `dospa predict` matches the columns of a file to the model's"
        )
    # The width of LIBSVM text is only its highest index, and a sparse model ignores new features.
    if fitted.info.n_features != info.n_features and not fitted.info.sparsity:
        raise DospaError(
            f"the data has {info.n_features} features, and {fitted.name} expects"
            f" {fitted.info.n_features}; for LIBSVM files, import with --n-features"
        )
    if unknown := sorted(set(info.classes) - set(fitted.info.classes)):
        raise DospaError(
            f"the data has the class {unknown[0]!r}, which {fitted.name} does not know"
        )


def scoring_pool(
    models: Collection[FittedModel],
    source: Source,
    target: Target,
    tasks: int,
    progress: Progress,
    examples: float = math.inf,
) -> AbstractContextManager[Pool]:
    """Workers that can import the models' learners and read the source."""
    entries = [fitted.entry for fitted in models]
    cost = sum(f.entry.learner.step_cost(f.setup) * f.problem.n_scores for f in models)
    # A learner that holds the GIL needs worker processes, however small the job is.
    is_parallel = all(entry.learner.releases_gil for entry in entries)
    seconds = examples * cost * STEP_SECONDS if is_parallel else math.inf
    return open_pool(
        target, tasks, lambda: checks_to_import(entries) + checks_to_read(source), progress, seconds
    )


def _measures(fitted: FittedModel, totals: Totals) -> dict[str, np.ndarray]:
    error = {"error": fitted.problem.error(totals.losses, totals.size)}
    if fitted.info.classes:
        return {"mistakes": totals.losses} | error
    spread = totals.squares - totals.offsets**2 / totals.size
    return error | {"mae": totals.absolute / totals.size, "r2": 1 - rate(totals.losses, spread)}


def count_errors(learners: dict[str, FittedModel], data: EvaluationSet, pool: Pool) -> xr.Dataset:
    """What `evaluate` returns."""
    models = list(dict.fromkeys(m for fitted in learners.values() for m in fitted.entry.models))
    totals, variables = count_mistakes(learners, data, pool), dict[str, Any]()
    for row, (name, fitted) in enumerate(learners.items()):
        for key, values in _measures(fitted, totals[name]).items():
            blank = np.full((len(learners), len(models)), MISSING if key == "mistakes" else np.nan)
            _, table = variables.setdefault(key, (("learner", "model"), blank))
            table[row, [models.index(model) for model in fitted.entry.models]] = values
    variables["size"] = "learner", [total.size for total in totals.values()]
    return xr.Dataset(variables, {"learner": text(learners), "model": text(models)})


def evaluate(
    runs: PathLike | Iterable[PathLike],
    data: PathLike,
    *,
    group: Group = "test",
    learners: Sequence[str] | None = None,
    cluster: Cluster = None,
    workers: int | None = None,
    progress: Progress = ignore,
) -> xr.Dataset:
    """Score saved models on a store of any size.

    Args:
        runs: A run's folder or a model file, or a list of those.
        data: The path or URL of a store, `"infimnist"`, or a source's `module:Class`.
        group: Whether to score the `"test"` or the `"train"` examples. The group must end.
        learners: The names of the learners to score, by default all. A name also selects its seeds.
        cluster: Where to compute, as for `run`.
        workers: The number of local worker processes, in place of a `cluster`.
        progress: A function that is called with each progress event.

    Returns:
        A dataset with `error` and `mistakes` by learner and model, and the `size` that they are out
        of. In regression the `error` is the RMSE, and `mae` and `r2` replace `mistakes`. A model
        that a learner lacks has the error NaN. With several runs, a label starts with its run.
    """
    require_group(group)
    paths, source = as_paths(runs), open_source(data)
    if (length := source.length(group)) is None:
        raise DospaError(f"the {group} examples of {data} never end; generate a store of them")
    if not length:
        raise DospaError(f"{data} has no {group} examples; see --group")
    found = {
        f"{path}: {fitted.name}" if len(paths) > 1 else fitted.name: fitted
        for path in paths
        for fitted in load_models(path, learners)
    }
    for fitted in found.values():
        _require_compatible(fitted, source.info)
    examples = EvaluationSet(source.info, partial(source.read, group), range(count_blocks(length)))
    target, tasks = Target(cluster, workers), len(examples.blocks) * len(found)
    with scoring_pool(found.values(), source, target, tasks, progress, length) as pool:
        scores = count_errors(found, examples, pool)
    return scores.assign_attrs(group=group, source=source.info.description)
