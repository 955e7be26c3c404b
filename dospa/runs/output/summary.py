"""The final figures of a run: `summary.json`. It names no path, so it can be published."""

from collections import defaultdict
from typing import Any

import numpy as np
import xarray as xr

from dospa.runs.output.best import choose_best
from dospa.runs.output.results import fingerprint_of, last_value, problem_of
from dospa.storage import formats

_UNEVEN_RATIO = 1.5  # of the largest class to the smallest


def has_uneven_classes(results: xr.Dataset) -> bool:
    """Among the scored examples. It is False for a run that cannot predict a class."""
    sizes = np.unique(results.test_label.values, return_counts=True)[1]
    is_vote = results.attrs["scored_by"] == "vote"
    return is_vote and len(sizes) > 1 and sizes.max() >= _UNEVEN_RATIO * sizes.min()


def uneven_measures(results: xr.Dataset, learner: int) -> dict[str, dict[str, float]]:
    """By model: the mean of the classes' errors, and for two classes the area under the ROC."""
    labels, found = results.test_label.values, defaultdict[str, dict[str, float]](dict)
    sizes = np.bincount(labels)
    for k, model in enumerate(map(str, results.model.values)):
        if (predicted := results.prediction.values[learner, k]).min() >= 0:
            mistakes = np.bincount(labels, predicted != labels)
            found["balanced_error"][model] = float(np.mean(mistakes[sizes > 0] / sizes[sizes > 0]))
        if "test_auc" in results and np.isfinite(area := results.test_auc.values[learner, k]):
            found["auc"][model] = float(area)
    return dict(found)


def summarize(results: xr.Dataset) -> dict[str, Any]:
    """The final figures of some results, as the plain values that `summary.json` holds.

    Args:
        results: What `run` or `load_results` returned.
    """
    attributes, problem = results.attrs, problem_of(results)
    error_key = f"{attributes['scored_on']}_error"
    learners: dict[str, Any] = {}
    is_uneven = has_uneven_classes(results)
    for number, name in enumerate(results.learner.values):
        errors = zip(results.model.values, results.test_error.values[number], strict=True)
        learners[str(name)] = {
            "examples": int(results.examples.values[number]),
            "cumulative_error": last_value(results.cumulative_error.values[number]),
            error_key: {str(m): e for m, series in errors if (e := last_value(series)) is not None},
            "model_sha256": str(results.model_sha256.values[number]) or None,
            "train_seconds": last_value(results.train_seconds.values[number]),
        } | (uneven_measures(results, number) if is_uneven else {})
        if "validation_error" in results:
            errors = zip(results.model.values, results.validation_error.values[number], strict=True)
            learners[str(name)]["validation_error"] = {
                str(m): float(e) for m, e in errors if e >= 0
            }
    failures = attributes["failures"]
    for name in failures.keys() & learners.keys():
        learners[name]["failure"] = failures[name]
    working = [learner for name, learner in learners.items() if name not in failures]
    summary = {
        "format_version": formats.VERSIONS["summary"],
        "complete": attributes["complete"],
        "examples": min(learner["examples"] for learner in working or learners.values()),
        "planned_examples": attributes["examples"],
        "source": attributes["data"]["description"],
        "features": attributes["spec"]["features"],
        "multiclass": problem.multiclass,
        f"{problem.noun}s": len(problem),
        "scored_by": attributes["scored_by"],
        "learners": learners,
        "best": None,  # until a model has been scored
        "fingerprint": fingerprint_of(results),
    }
    if best := choose_best(results):
        family = {"family": best.family} if best.family != best.learner else {}
        summary["best"] = {"learner": best.learner, "model": best.model, **family}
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
