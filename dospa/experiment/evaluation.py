"""Scoring saved models on a store or a stream of any size, a block a task."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from dospa.cluster.connect import Cluster, Target
from dospa.cluster.pool import Pool, open_pool
from dospa.data.source import BLOCK, DataInfo, Examples, Group, count_blocks, require_group
from dospa.data.store import Store
from dospa.errors import DospaError
from dospa.experiment import checks
from dospa.experiment.history import Scores
from dospa.experiment.results import MISSING, text
from dospa.experiment.run_folder import as_paths, load_models
from dospa.experiment.saved import Saved
from dospa.experiment.scoring import cast_ballot, count_ballots, pieces
from dospa.folder import PathLike
from dospa.learners.voting import is_vote, pair_sizes
from dospa.progress import Event, Progress, ignore


@dataclass(frozen=True)
class Exam:
    """Models, and blocks of examples with labels in `info`'s numbering."""

    learners: Sequence[Saved]
    info: DataInfo
    read: Callable[[int], Examples]
    blocks: int

    def __post_init__(self) -> None:
        for saved in self.learners:
            if saved.info.n_features != self.info.n_features:
                raise DospaError(
                    f"the data has {self.info.n_features} features, and {saved.name} expects"
                    f" {saved.info.n_features}; for LIBSVM files, import with --n-features"
                )
            if unknown := [name for name in self.info.classes if name not in saved.info.classes]:
                raise DospaError(
                    f"the data has the class {unknown[0]!r}, which {saved.name} does not know"
                )


def score_saved(saved: Saved, examples: Examples) -> Scores:
    """How the learner's models do on examples whose labels are in its own numbering."""
    rows = pieces(examples, saved.features.packer(saved.info, saved.fitted))
    ballot = cast_ballot(saved.learner, saved.setup, saved.models, saved.pairs, rows)
    return count_ballots([ballot], saved.pairs)


def _count_block(exam: Exam, item: tuple[int, int]) -> np.ndarray:
    """The size of a block, and then the mistakes of each of one learner's models."""
    saved, examples = exam.learners[item[1]], exam.read(item[0])
    label = np.array([saved.info.classes.index(name) for name in exam.info.classes])[examples.label]
    own = np.isin(label, saved.pairs)
    scores = score_saved(saved, replace(examples, row=examples.row[own], label=label[own]))
    if is_vote(saved.pairs):
        return np.array([len(scores.labels), *scores.errors])
    size = pair_sizes(saved.pairs, scores.labels).sum()
    return np.array([size, *scores.pair_errors.sum(axis=1)])


def sit(exam: Exam, pool: Pool, labels: Sequence[str]) -> xr.Dataset:
    """`mistakes` and `error` by learner and model, out of `size`."""
    models = list(dict.fromkeys(model for saved in exam.learners for model in saved.model_names))
    totals: list[Any] = [0] * len(exam.learners)
    items = [(block, k) for block in range(exam.blocks) for k in range(len(exam.learners))]
    results = pool.map(_count_block, exam, items, "scoring block {0[0]}".format)
    for done, ((_, learner), counts) in enumerate(results, 1):
        totals[learner] += counts
        pool.progress(Event("Scoring", done * BLOCK // len(totals), exam.blocks * BLOCK))

    mistakes = np.full((len(totals), len(models)), MISSING)
    for row, saved, total in zip(mistakes, exam.learners, totals, strict=True):
        row[[models.index(model) for model in saved.model_names]] = total[1:]
    variables = {
        "mistakes": (("learner", "model"), mistakes),
        "size": ("learner", [t[0] for t in totals]),
    }
    scores = xr.Dataset(variables, {"learner": text(labels), "model": text(models)})
    return scores.assign(
        error=scores.mistakes.where(scores.mistakes >= 0) / scores["size"].where(scores["size"] > 0)
    )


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
    """Score the saved models of runs, or model files, on the "test" or "train" group of a store.

    Returns `error` and `mistakes` by learner and model, and the `size` that they are out of.
    With several runs, a learner's label starts with its run.
    """
    require_group(group)
    paths, store = as_paths(runs), Store.open(data)
    found = {
        f"{path}: {saved.name}" if len(paths) > 1 else saved.name: saved
        for path in paths
        for saved in load_models(path, learners)
    }
    exam = Exam(
        list(found.values()),
        store.info,
        partial(store.read, group),
        count_blocks(store.length(group)),
    )
    needs = partial(checks.to_read, store)
    with open_pool(Target(cluster, workers), exam.blocks * len(found), needs, progress) as pool:
        return sit(exam, pool, list(found)).assign_attrs(group=group, source=store.info.description)
