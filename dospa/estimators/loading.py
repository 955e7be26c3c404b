"""Fitted estimators from files: those that `save` wrote, and the models of runs."""

import os
from typing import Any

from dospa.errors import DospaError
from dospa.estimators.base import Estimator
from dospa.estimators.online import RunClassifier, RunRegressor
from dospa.estimators.pa_classifiers import DoSClassifier, LinearPAClassifier
from dospa.estimators.pa_regressors import DoSRegressor, LinearPARegressor
from dospa.estimators.svc import KernelSVC
from dospa.features.raw import Raw
from dospa.models.select import select
from dospa.runs.output.folder import RunFolder
from dospa.runs.output.learner_files import FittedModel
from dospa.settings import PathLike
from dospa.storage.folder import Folder, folder_and_name

# By task and by the kind of learner. The one without a kind takes any learner and any features.
_FOR_RUN: dict[str, dict[str, Any]] = {
    "classification": {"linear": LinearPAClassifier, "dos": DoSClassifier, "": RunClassifier},
    "regression": {"linear": LinearPARegressor, "dos": DoSRegressor, "": RunRegressor},
}
_CLASSES = {c.__name__: c for by_kind in _FOR_RUN.values() for c in (*by_kind.values(), KernelSVC)}
_LABEL_TYPES: dict[str, Any] = {"str": str, "int": int, "float": float, "bool": "True".__eq__}


def load_estimator(
    path: PathLike, learner: str | None = None, model: str | None = None
) -> Estimator:
    """Load a fitted scikit-learn estimator from a saved estimator or from a run.

    A run's linear and DoS learners on `pixels` features come back as `LinearPAClassifier` and
    `DoSClassifier`, or as their regressors. Any other model comes back as an estimator that applies
    the run's features, and has no `fit`. The model of an imported table takes such frames.

    Args:
        path: A file that an estimator's `save` wrote, a run's folder, or a model file.
        learner: The name of one of the run's learners.
        model: Which of the learner's models predicts. Both are chosen as in `predict` by default.

    Returns:
        The estimator, ready to predict.
    """
    parent, name = folder_and_name(path)
    if parent.exists(name) and not RunFolder(Folder.at(path)).manifest():
        fitted = FittedModel.decode(parent.read(name), os.fspath(path))
        if fitted.estimator:
            return _CLASSES[fitted.estimator["class"]]._from_file(fitted, fitted.estimator)
    return _from_run(*select(path, learner, model))


def _from_run(fitted: FittedModel, model: str) -> Estimator:
    if not fitted.problem.can_predict:
        raise DospaError("a classifier needs every pair of its classes, and this run lacks some")
    schema, names = fitted.info.input_schema, fitted.info.classes
    is_whole = all(name.removeprefix("-").isdecimal() for name in names)
    typed = _LABEL_TYPES[(schema and schema.label_type) or ("int" if is_whole else "str")]
    header = {"classes": [typed(names[label]) for label in fitted.problem.classes]}
    by_kind, learner = _FOR_RUN[fitted.info.task], fitted.entry.learner
    estimator = by_kind.get(fitted.entry.kind)
    if estimator is None or type(fitted.features) is not Raw or "last" not in fitted.models:
        return by_kind[""]._from_file(fitted, header | {"parameters": {"model": model}})
    known = {"random_state": learner.seed, "average": model}
    known |= {"multiclass": fitted.problem.kind}
    known |= learner.model_dump() | fitted.features.model_dump()
    parameters = {key: known[key] for key in estimator().get_params().keys() & known}
    return estimator._from_file(fitted, header | {"parameters": parameters})
