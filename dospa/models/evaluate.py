"""Scoring saved models on a store or a stream of any size."""

import math
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial

import numpy as np
import xarray as xr

from dospa.cluster.connect import Cluster, Target
from dospa.cluster.open_pool import open_pool
from dospa.cluster.pool import Pool
from dospa.data.source import DataInfo, Group, Source, count_blocks, require_group
from dospa.data.sources import checks_to_read, open_source
from dospa.errors import DospaError
from dospa.models.select import as_paths, load_models
from dospa.progress import Progress, ignore
from dospa.runs.engine.mistakes import count_mistakes
from dospa.runs.output.learner_files import FittedModel
from dospa.runs.output.results import MISSING, rate, text
from dospa.runs.plan import STEP_SECONDS
from dospa.runs.scoring import EvaluationSet
from dospa.runs.session import checks_to_import
from dospa.settings import PathLike


def _require_compatible(fitted: FittedModel, info: DataInfo) -> None:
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
    cost = sum(f.entry.learner.step_cost(f.setup) * len(f.problem) for f in models)
    # A learner that holds the GIL needs worker processes, however small the job is.
    is_parallel = all(entry.learner.releases_gil for entry in entries)
    seconds = examples * cost * STEP_SECONDS if is_parallel else math.inf
    return open_pool(
        target, tasks, lambda: checks_to_import(entries) + checks_to_read(source), progress, seconds
    )


def count_errors(learners: dict[str, FittedModel], data: EvaluationSet, pool: Pool) -> xr.Dataset:
    """`mistakes` and `error` by learner and model, out of `size`."""
    models = list(dict.fromkeys(m for fitted in learners.values() for m in fitted.entry.models))
    totals = count_mistakes(learners, data, pool)
    sizes = np.array([total[0] for total in totals.values()])
    mistakes = np.full((len(totals), len(models)), MISSING)
    for row, (name, fitted) in zip(mistakes, learners.items(), strict=True):
        row[[models.index(model) for model in fitted.entry.models]] = totals[name][1:]
    variables = {
        "mistakes": (("learner", "model"), mistakes),
        "size": ("learner", sizes),
        "error": (("learner", "model"), rate(mistakes, sizes[:, None])),
    }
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
        of. A model that a learner lacks has the error NaN. With several runs, a learner's label
        starts with its run.
    """
    require_group(group)
    paths, source = as_paths(runs), open_source(data)
    if (length := source.length(group)) is None:
        raise DospaError(f"the {group} examples of {data} never end; generate a store of them")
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
