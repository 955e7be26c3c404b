"""Fitted estimators from files: those that `save` wrote, and the models of runs."""

import os
from typing import Any

from dospa.errors import DospaError
from dospa.estimators.base import Classifier
from dospa.estimators.online import RunClassifier
from dospa.estimators.passive_aggressive import DoSClassifier, LinearPAClassifier
from dospa.estimators.svc import KernelSVC
from dospa.features.raw import Raw
from dospa.models.select import select
from dospa.runs.output.folder import RunFolder
from dospa.runs.output.learner_files import FittedModel
from dospa.settings import PathLike
from dospa.storage.folder import Folder, folder_and_name

_CLASSES = {c.__name__: c for c in (LinearPAClassifier, DoSClassifier, KernelSVC, RunClassifier)}
_FOR_KIND = {c._kind: c for c in (LinearPAClassifier, DoSClassifier)}
_LABEL_TYPES: dict[str, Any] = {"str": str, "int": int, "float": float, "bool": "True".__eq__}


def load_estimator(
    path: PathLike, learner: str | None = None, model: str | None = None
) -> Classifier:
    """Load a fitted scikit-learn classifier from a saved estimator or from a run.

    A run's linear and DoS learners on `pixels` features come back as `LinearPAClassifier` and
    `DoSClassifier`. Any other model comes back as a classifier that applies the run's features
    itself, and that has no `fit`. The model of an imported table takes frames like that table.

    Args:
        path: A file that an estimator's `save` wrote, a run's folder, or a model file.
        learner: The name of one of the run's learners.
        model: Which of the learner's models predicts. Both are chosen as in `predict` by default.

    Returns:
        The classifier, ready to predict.
    """
    parent, name = folder_and_name(path)
    if parent.exists(name) and not RunFolder(Folder.at(path)).manifest():
        fitted = FittedModel.decode(parent.read(name), os.fspath(path))
        if fitted.estimator:
            return _CLASSES[fitted.estimator["class"]]._from_file(fitted, fitted.estimator)
    return _from_run(*select(path, learner, model))


def _from_run(fitted: FittedModel, model: str) -> Classifier:
    if not fitted.problem.can_predict:
        raise DospaError("a classifier needs every pair of its classes, and this run lacks some")
    schema, names = fitted.info.input_schema, fitted.info.classes
    is_whole = all(name.removeprefix("-").isdecimal() for name in names)
    typed = _LABEL_TYPES[(schema and schema.label_type) or ("int" if is_whole else "str")]
    header = {"classes": [typed(names[label]) for label in fitted.problem.classes]}
    estimator, learner = _FOR_KIND.get(fitted.entry.kind), fitted.entry.learner
    if estimator is None or type(fitted.features) is not Raw or "last" not in fitted.models:
        return RunClassifier._from_file(fitted, header | {"parameters": {"model": model}})
    known = {"random_state": learner.seed, "average": model}
    known |= {"multiclass": fitted.problem.kind}
    known |= learner.model_dump() | fitted.features.model_dump()
    parameters = {key: known[key] for key in estimator().get_params().keys() & known}
    return estimator._from_file(fitted, header | {"parameters": parameters})
