"""The one rule that chooses a run's learner and model. It never looks at a test error.

With validation, it takes the family and the model with the lowest mean validation error. Without,
it takes the family with the lowest mean prequential error, or else cumulative error, and its
default model. The family's first member stands for it, since the best member was only lucky.
Learners that `halving` has stopped come last.
"""

from collections.abc import Collection
from itertools import compress
from typing import NamedTuple

import numpy as np
import xarray as xr

from dospa.learners.problem import rate
from dospa.learners.registry import family_of
from dospa.runs.output.results import last_value, online_errors, validation_errors


class Best(NamedTuple):
    learner: str
    model: str
    family: str
    # Means over the family, or infinity if missing. The training error breaks ties between
    # learners that have no cumulative error, because they had seen every example before.
    validation_error: float
    cumulative_error: float
    training_error: float

    @property
    def errors(self) -> tuple[float, ...]:
        return self.validation_error, self.cumulative_error, self.training_error


def _mean_of_last(curves: np.ndarray) -> float:
    return float(np.mean([np.inf if last is None else last for last in map(last_value, curves)]))


def choose_best(
    results: xr.Dataset,
    learners: Collection[str] | None = None,
    models: Collection[str] | None = None,
) -> Best | None:
    return next(iter(ranking(results, learners, models)), None)


def ranking(
    results: xr.Dataset,
    learners: Collection[str] | None = None,
    models: Collection[str] | None = None,
) -> list[Best]:
    """Among these learners and models, or all that have been scored. Ties go to the first."""
    names, families = results.learner.values.tolist(), results.family.values
    is_trained = np.array([name not in results.attrs["failures"] for name in names])
    is_trained &= results.examples.values > 0
    validated, cumulative = validation_errors(results), online_errors(results, is_trained)
    all_models, errors = results.model.values.tolist(), results.test_error.values
    training = rate(results.mistakes.values.sum(axis=1), results.seen.values.sum(axis=1))
    found: dict[Best, tuple[float, bool]] = {}
    for k, name in enumerate(names):
        if not is_trained[k] or (learners is not None and name not in learners):
            continue
        members, default = is_trained & (families == families[k]), results.default_model.values[k]
        online = _mean_of_last(cumulative[members]), _mean_of_last(training[members])
        scored = list(compress(all_models, np.isfinite(errors[k]).any(axis=1)))
        if results.model_sha256.values[k] and not results.test_size:  # nothing to score on
            scored = [default]
        # In a tie the default model goes first, and the last iterate last.
        allowed = [m for m in models or scored[::-1] if m in scored]
        allowed.sort(key=lambda model: model != default)
        for model in allowed if np.isfinite(validated[k]).any() else allowed[:1]:
            error = _mean_of_last(validated[members, all_models.index(model)])
            best = Best(name, model, families[k], error, *online)
            is_copy = families[k] != family_of(name)  # of another learner
            found[best] = -results.attrs["stopped"].get(name, np.inf), is_copy
    return sorted(found, key=lambda best: (found[best], best.errors))
