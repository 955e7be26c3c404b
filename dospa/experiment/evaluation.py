"""Scoring saved models on a store or a stream of any size, a block a task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from dospa.cluster.pool import Pool
from dospa.data.source import BLOCK, DataInfo, Examples
from dospa.errors import DospaError
from dospa.experiment.history import Scores
from dospa.experiment.results import MISSING, is_vote, text
from dospa.experiment.saved import Saved
from dospa.experiment.scoring import cast_ballot, count_ballots, pieces
from dospa.progress import Event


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
    size = np.bincount(scores.labels, minlength=len(saved.info.classes))[
        np.array(saved.pairs)
    ].sum()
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
