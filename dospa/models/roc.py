"""The ROC curve and the area under it, for a run of two classes."""

from typing import Any

import numpy as np

from dospa.runs.output.learner_files import FittedModel
from dospa.runs.scoring import EvaluationSet, packed
from dospa.runs.session import TrainedRun

_ROC_POINTS = 81


def area_under_curve(negatives: np.ndarray, positives: np.ndarray) -> float:
    """The chance that a positive example scores above a negative one, with ties as a half.

    The negatives' scores are sorted. scikit-learn has this too, but takes a second to import.

    >>> area_under_curve(np.array([0.1, 0.4]), np.array([0.4, 0.8]))
    0.875
    """
    below, not_above = (negatives.searchsorted(positives, side) for side in ("left", "right"))
    return float(np.mean(below + not_above) / (2 * len(negatives)))


def _false_positives(n_negatives: int) -> np.ndarray:
    """The counts of false positives at which the curve is stored, on a logarithmic grid."""
    return np.unique(np.geomspace(1, n_negatives, _ROC_POINTS).round().astype(np.int64))


def _true_positive_rates(negatives: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """At the lowest threshold that gives no more than each count of false positives."""
    thresholds = np.append(negatives[::-1], -np.inf)[_false_positives(len(negatives))]
    return 1 - positives.searchsorted(thresholds, "right") / len(positives)


def _curves(shared: tuple[list[FittedModel], EvaluationSet], number: int) -> dict[str, Any]:
    """By model: the area, and the true positive rates. The second class is positive."""
    fitted, data = shared[0][number], shared[1]
    pack, problem = fitted.features.packer(fitted.info, fitted.fitted), fitted.problem
    score, setup, scores, labels = fitted.entry.learner.score, fitted.setup, [], []
    for rows, label in (p for block in data.blocks for p in packed(data.read(block), pack)):
        scores.append([-score(setup, w, problem, rows)[:, 0] for w in fitted.models.values()])
        labels.append(label)
    is_second, found = np.concatenate(labels) == problem.classes[1], {}
    for model, series in zip(fitted.models, np.concatenate(scores, axis=1), strict=True):
        by_class = np.sort(series[~is_second]), np.sort(series[is_second])
        found[model] = area_under_curve(*by_class), _true_positive_rates(*by_class)
    return found


def roc_curves(run: TrainedRun) -> dict[str, Any]:
    """The result variables `test_auc` and `true_positive_rate`, for each final model."""
    labels, results = run.results.test_label.values, run.results
    if len(run.plan.problem) > 1 or len(np.unique(labels)) < 2:
        return {}
    shared, numbers = (run.models, run.evaluation_set), range(len(run.models))
    found = run.pool.map(_curves, shared, numbers, lambda k: f"scoring {run.models[k].name}")
    by_name = {run.models[number].name: curves for number, curves in found}
    n_negatives = np.count_nonzero(labels == run.plan.problem.classes[0])
    false_rates = _false_positives(int(n_negatives)) / n_negatives
    areas = np.full((results.sizes["learner"], results.sizes["model"]), np.nan)
    rates = np.full((*areas.shape, len(false_rates)), np.nan)
    for learner, name in enumerate(results.learner.values):
        for model, curve in by_name.get(name, {}).items():
            place = learner, list(results.model.values).index(model)
            areas[place], rates[place] = curve
    return {
        "test_auc": (("learner", "model"), areas),
        "false_positive_rate": false_rates,
        "true_positive_rate": (("learner", "model", "false_positive_rate"), rates),
    }
