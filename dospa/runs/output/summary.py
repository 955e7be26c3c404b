"""The final figures of a run: `summary.json`. It names no path, so it can be published."""

from typing import Any

import numpy as np
import xarray as xr

from dospa.runs.output.best import choose_best
from dospa.runs.output.results import fingerprint_of, last_value, problem_of
from dospa.storage import formats

_UNEVEN_RATIO = 1.5  # of the largest class to the smallest
_MEASURES = "log_loss", "auc", "mae", "r2"
_PREQUENTIAL = "prequential_error", "kappa", "prequential_mae", "prequential_r2", "recovery_time"


def has_uneven_classes(results: xr.Dataset) -> bool:
    """Among the scored examples. It is False for a run that cannot predict a class."""
    sizes = np.unique(results.test_label.values, return_counts=True)[1]
    is_vote = results.attrs["scored_by"] == "vote" and results.sizes["class"] > 0
    return is_vote and len(sizes) > 1 and sizes.max() >= _UNEVEN_RATIO * sizes.min()


def final_measures(results: xr.Dataset, learner: int) -> dict[str, dict[str, float]]:
    """What was measured of each final model besides its error, by name and then by model."""
    models, labels = list(map(str, results.model.values)), results.test_label.values
    values = {n: results[f"test_{n}"].values[learner] for n in _MEASURES if f"test_{n}" in results}
    if "mae" in values:
        values["rmse"] = [last_value(series) for series in results.test_error.values[learner]]
    if has_uneven_classes(results):
        sizes, predictions = np.bincount(labels), results.prediction.values[learner]
        by_class = (
            np.bincount(labels, p != labels)[sizes > 0] / sizes[sizes > 0] for p in predictions
        )
        values["balanced_error"] = np.where(
            predictions.min(axis=1) < 0, np.nan, [*map(np.mean, by_class)]
        )
    found = {
        name: {
            m: v
            for m, v in zip(models, np.array(each, float).tolist(), strict=True)
            if not np.isnan(v)
        }
        for name, each in values.items()
    }
    return {name: by_model for name, by_model in found.items() if by_model}


def prequential_measures(results: xr.Dataset, learner: int) -> dict[str, float | None]:
    found = {
        n: last_value(np.atleast_1d(results[n].values[learner]))
        for n in _PREQUENTIAL
        if n in results
    }
    return {"prequential_error": None} | found


def baseline_errors(results: xr.Dataset) -> dict[str, float]:
    if "baseline" not in results:
        return {}
    finals = zip(
        results.baseline.values,
        map(last_value, results.baseline_prequential_error.values),
        strict=True,
    )
    return {str(name): error for name, error in finals if error is not None}


def leader_error(results: xr.Dataset) -> float | None:
    """The prequential error of always predicting by the learner with the least loss so far.

    The leader changes only at counting points. This error owes nothing to hindsight.
    """
    losses, sizes = results.prequential_loss.values, results.prequential_size.values
    if not (is_whole := np.isfinite(losses).all(axis=1)).any():
        return None
    losses, sizes = (np.pad(sums[is_whole], ((0, 0), (1, 0))) for sums in (losses, sizes))
    followed = losses[:, :-1].argmin(axis=0), np.arange(losses.shape[1] - 1)
    totals = (np.diff(sums)[followed].sum() for sums in (losses, sizes))
    return last_value(problem_of(results).error(*totals)[None])


def summarize(results: xr.Dataset) -> dict[str, Any]:
    """The final figures of some results, as the plain values that `summary.json` holds.

    Args:
        results: What `run` or `load_results` returned.
    """
    attributes, problem = results.attrs, problem_of(results)
    error_key = f"{attributes['scored_on']}_error"
    learners: dict[str, Any] = {}
    for number, name in enumerate(results.learner.values):
        errors = zip(results.model.values, results.test_error.values[number], strict=True)
        learners[str(name)] = {
            "examples": int(results.examples.values[number]),
            "cumulative_error": last_value(results.cumulative_error.values[number]),
            error_key: {str(m): e for m, series in errors if (e := last_value(series)) is not None},
            "model_sha256": str(results.model_sha256.values[number]) or None,
            "train_seconds": last_value(results.train_seconds.values[number]),
            **prequential_measures(results, number),
            **final_measures(results, number),
        }
        if "validation_error" in results:
            errors = zip(results.model.values, results.validation_error.values[number], strict=True)
            learners[str(name)]["validation_error"] = {
                str(m): float(e) for m, e in errors if e >= 0
            }
    failures = attributes["failures"]
    for name in failures.keys() & learners.keys():
        learners[name]["failure"] = failures[name]
    for name in attributes["stopped"].keys() & learners.keys():
        learners[name]["stopped"] = True
    working = [facts for facts in learners.values() if not facts.keys() & {"failure", "stopped"}]
    summary = {
        "format_version": formats.VERSIONS["summary"],
        "complete": attributes["complete"],
        "examples": min(learner["examples"] for learner in working or learners.values()),
        "planned_examples": attributes["examples"],
        "source": attributes["data"]["description"],
        "features": attributes["spec"]["features"],
        "protocol": attributes["spec"].get("protocol", "holdout"),
        **problem.describe(),
        "scored_by": attributes["scored_by"],
        "learners": learners,
        "best": None,  # until a model has been scored
        "fingerprint": fingerprint_of(results),
    }
    if best := choose_best(results):
        family = {"family": best.family} if best.family != best.learner else {}
        summary["best"] = {"learner": best.learner, "model": best.model, **family}
        if summary["protocol"] == "prequential":
            summary["leader_error"] = leader_error(results)
    if baselines := baseline_errors(results):
        summary["baselines"] = baselines
    if 0 < attributes["pass_length"] < attributes["examples"]:
        summary["pass_length"] = attributes["pass_length"]
    if "certificate_size" in results:
        found = results.pair.values[results.certificate_size.values > 0]
        summary["not_linearly_separable"] = [str(pair) for pair in found]
    peak = {
        "driver": attributes["driver_bytes"],
        "worker": int(results.worker_bytes.values.max(initial=0)),
    }
    usage = ("seconds", "stage_seconds", "threads", "cpus", "versions")
    return summary | {"peak_bytes": peak} | {key: attributes[key] for key in usage}
