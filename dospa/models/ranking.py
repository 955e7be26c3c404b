"""The area under the ROC curve, for two uneven classes."""

from typing import Any

import numpy as np

from dospa.learners.batch import Pairs
from dospa.runs.output.learner_files import FittedModel
from dospa.runs.output.summary import has_uneven_classes
from dospa.runs.scoring import EvaluationSet, pieces
from dospa.runs.session import TrainedRun


def area_under_curve(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """The chance that a positive example scores above a negative one, with ties as a half.

    >>> area_under_curve(np.array([0.1, 0.4, 0.4, 0.8]), np.array([False, False, True, True]))
    0.875
    """
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    below, not_above = (negatives.searchsorted(positives, side) for side in ("left", "right"))
    return float(np.mean(below + not_above) / (2 * len(negatives)))


def _areas(shared: tuple[list[FittedModel], EvaluationSet], number: int) -> dict[str, float]:
    fitted, data = shared[0][number], shared[1]
    pack, pairs = fitted.features.packer(fitted.info, fitted.fitted), Pairs(fitted.pairs)
    score, setup, scores, labels = fitted.entry.learner.score, fitted.setup, [], []
    for rows, own in (p for block in data.blocks for p in pieces(data.read(block), pack)):
        scores.append([score(setup, w, pairs, rows)[:, 0] for w in fitted.models.values()])
        labels.append(own)
    is_first = np.concatenate(labels) == fitted.pairs[0][0]
    by_model = zip(fitted.models, np.concatenate(scores, axis=1), strict=True)
    return {model: area_under_curve(own, is_first) for model, own in by_model}


def rank_examples(run: TrainedRun) -> dict[str, Any]:
    """An analysis: `test_auc` of each final model."""
    if len(run.plan.pairs) > 1 or not has_uneven_classes(run.results):
        return {}
    shared, numbers = (run.models, run.evaluation_set), range(len(run.models))
    found = run.pool.map(_areas, shared, numbers, lambda k: f"ranking by {run.models[k].name}")
    by_name = {run.models[number].name: areas for number, areas in found}
    areas = [
        [
            by_name.get(run.original_of(name), {}).get(model, np.nan)
            for model in run.results.model.values
        ]
        for name in run.results.learner.values
    ]
    return {"test_auc": (("learner", "model"), areas)}
