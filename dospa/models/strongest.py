"""For a sparse store, which has no pictures: the features that move a model's score most."""

from typing import Any

import numpy as np

from dospa.data.matrices import csr
from dospa.data.source import DataInfo
from dospa.features.base import USED
from dospa.learners.batch import Pairs
from dospa.runs.output.history import MISTAKES
from dospa.runs.output.learner_files import FittedModel
from dospa.runs.output.results import text
from dospa.runs.session import TrainedRun

_SHOWN = 20


def _effects(fitted: FittedModel, pair: int) -> tuple[np.ndarray, np.ndarray]:
    """The strongest columns, and how far each alone moves the score of an empty example."""
    used, weights = fitted.fitted[USED], fitted.weights(fitted.entry.main_model)
    starts = np.append(0, np.arange(len(used) + 1))  # an empty row, then one for each feature
    shape = len(used) + 1, fitted.info.n_features
    x = csr((np.ones(len(used), np.float32), used, starts), shape=shape)
    rows = fitted.features.packer(fitted.info, fitted.fitted)(x, np.arange(shape[0]))
    alone = Pairs(fitted.pairs[pair : pair + 1])
    scores = fitted.entry.learner.score(fitted.setup, weights, alone, rows)[:, 0]
    effects = scores[1:] - scores[0]
    strongest = np.argsort(-np.abs(effects), kind="stable")[:_SHOWN]
    strongest = strongest[np.argsort(-effects[strongest], kind="stable")]
    return used[strongest], effects[strongest]


def _names(info: DataInfo, columns: np.ndarray) -> list[str]:
    table, names = info.columns, []
    if table and table.names:
        words = (f"{table.names[k]}={word}" for k, own in table.words.items() for word in own)
        names = [*table.number_names, *words]
    return [names[column] if names else str(column) for column in columns]


def strongest_features(run: TrainedRun) -> dict[str, Any]:
    """An analysis, of the leading model on the pair with the most mistakes."""
    if not run.plan.info.sparsity:
        return {}
    fitted, model = run.best
    pair = int(fitted.history.counts[-1, :, MISTAKES].argmax())
    one_pair = fitted.with_models({model: fitted.weights(model)[pair : pair + 1]})
    columns, effects = run.pool.call("finding the strongest features", _effects, one_pair, pair)
    about = {"learner": fitted.name, "model": model, "pair": pair}
    return {
        "strongest_name": ("strongest", text(_names(fitted.info, columns))),
        "strongest_effect": ("strongest", effects, about),
    }
