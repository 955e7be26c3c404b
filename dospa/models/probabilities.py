"""How good a run's probabilities are: log loss, the ROC curve and its area, and reliability."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dospa.kernels.rows import Rows
from dospa.runs.output.learner_files import FittedModel
from dospa.runs.scoring import EvaluationSet, map_models
from dospa.runs.session import TrainedRun

_ROC_POINTS, _BINS = 81, 10
_MOST_RANKED = 2**22  # probabilities of one model; the area is taken on a sample beyond that
_DIMENSIONS = {
    "true_positive_rate": ("false_positive_rate",),
    **dict.fromkeys(("bin_size", "bin_probability", "bin_frequency"), ("bin",)),
}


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


def _ranking(scores: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """Of two classes the second is positive. More have the mean area of each against the rest."""
    if len(present := np.unique(labels)) < 2:
        return {}
    if scores.shape[1] > 2:
        sides = ((np.sort(scores[labels != k, k]), scores[labels == k, k]) for k in present)
        return {"test_auc": np.mean([area_under_curve(*side) for side in sides])}
    negatives, positives = (np.sort(np.diff(scores)[labels == k, 0]) for k in (0, 1))
    # At the lowest threshold that gives no more than each count of false positives.
    thresholds = np.append(negatives[::-1], -np.inf)[_false_positives(len(negatives))]
    rates = 1 - positives.searchsorted(thresholds, "right") / len(positives)
    return {"test_auc": area_under_curve(negatives, positives), "true_positive_rate": rates}


def _reliability(stated: np.ndarray, is_so: np.ndarray) -> dict[str, np.ndarray]:
    bins = np.minimum(stated * _BINS, _BINS - 1).astype(int)
    size, *sums = (np.bincount(bins, values, _BINS) for values in (None, stated, is_so))
    means = np.array(sums) / np.where(size, size, np.nan)
    return {"bin_size": size, "bin_probability": means[0], "bin_frequency": means[1]}


def _columns(fitted: FittedModel, rows: Rows, label: np.ndarray, step: int, model: str) -> Any:
    """What the measures need of one batch."""
    calibration, classes = fitted.calibration.get(model), fitted.problem.classes
    logits, label = fitted.logits(model, rows).astype(float), classes.searchsorted(label)
    shares = calibration.probabilities(logits) if calibration else logits
    stated = np.ones_like(label) if len(classes) == 2 else shares.argmax(axis=1)
    row, ranked = np.arange(len(label)), logits if len(classes) == 2 else shares
    found = shares[row, label], shares[row, stated], label == stated
    return ranked[::step].copy(), label[::step], *found


def _measures(fitted: FittedModel, model: str, columns: Sequence[Any]) -> dict[str, Any]:
    ranked, labels, of_label, stated, is_so = map(np.concatenate, zip(*columns, strict=True))
    if model not in fitted.calibration:
        return _ranking(ranked, labels) if len(fitted.problem.classes) == 2 else {}
    log_loss = {"test_log_loss": -np.log(of_label).mean()}
    return _ranking(ranked, labels) | log_loss | _reliability(stated, is_so)


def _of_learner(shared: tuple[EvaluationSet, int], fitted: FittedModel) -> dict[str, Any]:
    (data, step), pack, models = shared, fitted.packer(), list(fitted.models)
    batches = [
        map_models(fitted.entry.learner, partial(_columns, fitted, *batch, step), models)
        for block in data.blocks
        for batch in pack(data.read(block))
    ]
    by_model = zip(models, zip(*batches, strict=True), strict=True)
    return {model: _measures(fitted, model, columns) for model, columns in by_model}


def probability_measures(run: TrainedRun) -> dict[str, Any]:
    """Result variables for each final model, on the examples that the run is scored on."""
    results, classes = run.results, run.plan.problem.classes
    labels, names, models = (
        results[key].values.tolist() for key in ("test_label", "learner", "model")
    )
    if not (len(classes) and labels and run.plan.problem.can_predict):
        return {}
    step = 1 if len(classes) == 2 else 1 + len(labels) * len(classes) // _MOST_RANKED
    shared, variables = (run.evaluation_set, step), dict[str, Any]()
    what = "scoring {0.name}".format
    for fitted, found in run.pool.map(_of_learner, shared, run.models, what, are_large=True):
        for model, measures in found.items():
            for name, value in measures.items():
                blank = np.full((len(names), len(models), *np.shape(value)), np.nan)
                dimensions = "learner", "model", *_DIMENSIONS.get(name, ())
                _, values = variables.setdefault(name, (dimensions, blank))
                values[names.index(fitted.name), models.index(model)] = value
    if "true_positive_rate" in variables:
        n_negatives = labels.count(classes[0])
        variables["false_positive_rate"] = _false_positives(n_negatives) / n_negatives
    return dict(sorted(variables.items()))
