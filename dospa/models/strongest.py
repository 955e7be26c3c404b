"""The features and words of a sparse store that have the largest effect on a score."""

from typing import Any

import numpy as np

from dospa.data.matrices import csr
from dospa.data.schema.columns import Schema
from dospa.features.base import USED
from dospa.kernels.labels import COUNT
from dospa.runs.output.history import MISTAKES
from dospa.runs.output.learner_files import FittedModel
from dospa.runs.output.results import text
from dospa.runs.session import TrainedRun

_SHOWN, _WORDS_SHOWN = 20, 10


def _effects(fitted: FittedModel, features: np.ndarray, parts: Any) -> np.ndarray:
    """How far each feature alone moves the score of an empty example, in each of some parts."""
    starts = np.append(0, np.arange(len(features) + 1))  # an empty row, then one for each feature
    shape = len(features) + 1, fitted.info.n_features
    x = csr((np.ones(len(features), np.float32), features, starts), shape=shape)
    rows = fitted.features.packer(fitted.info, fitted.fitted)(x, np.arange(shape[0]))
    weights, chosen = fitted.weights(fitted.entry.main_model)[parts], fitted.problem.take(parts)
    scores = fitted.entry.learner.score(fitted.setup, weights, chosen, rows)
    return scores[1:] - scores[0]


def _words(schema: Schema) -> dict[int, str]:
    """The commonest word that is hashed to each feature."""
    import pyarrow

    from dospa.data.schema.encoding import hashed_features

    found: dict[int, str] = {}
    texts = [column for column in schema.used if column.hashed and column.values]
    for column in texts:
        features = hashed_features(schema, column, pyarrow.array(column.values)).tolist()
        names = [f"{column.name}: " * (len(texts) > 1) + word for word in column.values]
        found |= dict(zip(features[::-1], names[::-1], strict=True))
    return found


def _strongest(fitted: FittedModel, about: dict[str, str]) -> dict[str, Any]:
    features, schema, names, found = fitted.fitted[USED], fitted.info.input_schema, {}, {}
    if schema and schema.is_table:
        names = dict(enumerate(name for _, name in schema.features())) | (words := _words(schema))
        # With hats, numbers are left out: the effect of the value 1 says nothing about the column.
        first = schema.n_numbers * (fitted.features.kind == "hats")
        features = np.intersect1d(features[features >= first], list(names)).astype(np.int32)
        if fitted.info.classes and len(hashed := np.intersect1d(features, list(words))):
            found["words"] = "class", text(_words_by_class(fitted, hashed, names)), about
    if not len(features):
        return {}
    part = int(fitted.history.counts[-1, :, MISTAKES].argmax())
    effects, sides = _effects(fitted, features, [part]), {fitted.problem.noun: part}
    if fitted.problem.kind == "joint":  # for the commonest class, against the mean of the others
        sides["class"] = label = int(fitted.history.seen_labels[COUNT].argmax())
        effects = effects[:, [label]] - np.delete(effects, label, axis=1).mean(axis=1)[:, None]
    effects = effects[:, 0]
    strongest = np.argsort(-np.abs(effects), kind="stable")[:_SHOWN]
    strongest = strongest[np.argsort(-effects[strongest], kind="stable")]
    return found | {
        "strongest_name": ("strongest", text(names.get(k, str(k)) for k in features[strongest])),
        "strongest_effect": ("strongest", effects[strongest], about | sides),
    }


def _words_by_class(fitted: FittedModel, features: np.ndarray, names: dict[int, str]) -> list[str]:
    totals = np.zeros((len(fitted.info.classes) + 1, len(features)))  # the last is for "the rest"
    for parts, group in fitted.problem.groups:
        effects = _effects(fitted, features, parts).T
        np.add.at(totals, group.outputs.array[:, 0], effects)
        np.add.at(totals, group.outputs.array[:, 1], -effects)
    totals = totals[:-1]
    totals -= totals.mean(axis=0) * (fitted.problem.kind == "joint")  # only differences count
    strongest = np.argsort(-totals, axis=1, kind="stable")[:, :_WORDS_SHOWN]
    return [
        ", ".join(names[features[k]] for k in order if total[k] > 0)
        for order, total in zip(strongest, totals, strict=True)
    ]


def strongest_features(run: TrainedRun) -> dict[str, Any]:
    """Result variables for the best model: its hardest part's features, and words by class."""
    if not run.plan.info.sparsity:
        return {}
    fitted, model = run.best
    about = {"learner": fitted.name, "model": model}
    return run.pool.call("finding the strongest features", _strongest, fitted.only(model), about)
