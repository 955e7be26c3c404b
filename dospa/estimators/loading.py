"""Fitted estimators from files: those that `save` wrote, and the models of runs."""

import os
from typing import Any

import numpy as np

from dospa.errors import DospaError
from dospa.estimators.base import PairwiseClassifier
from dospa.estimators.passive_aggressive import DoSClassifier, LinearPAClassifier
from dospa.estimators.run_classifier import RunClassifier
from dospa.estimators.svc import KernelSVC
from dospa.features.raw import Raw
from dospa.models.select import select
from dospa.runs.output.folder import RunFolder
from dospa.runs.output.learner_files import FittedModel
from dospa.settings import PathLike
from dospa.storage import tensor_file
from dospa.storage.folder import Folder, folder_and_name

_CLASSES = {c.__name__: c for c in (LinearPAClassifier, DoSClassifier, KernelSVC, RunClassifier)}
_FOR_LEARNER = {c._learner_class: c for c in (LinearPAClassifier, DoSClassifier)}
_LABEL_TYPES: dict[str, Any] = {"str": str, "int": int, "float": float, "bool": "True".__eq__}


def load_estimator(
    path: PathLike, learner: str | None = None, model: str | None = None
) -> PairwiseClassifier:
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
        content = parent.read(name)
        if tensor_file.kind_of(content) != "model":
            header, sections = tensor_file.decode("estimator", content, os.fspath(path))
            return _CLASSES[header["class"]]._from_file(header, sections["fitted"])
    return _from_run(*select(path, learner, model))


def _from_run(fitted: FittedModel, model: str) -> PairwiseClassifier:
    if not fitted.problem.can_predict:
        raise DospaError("a classifier needs every pair of its classes, and this run lacks some")
    schema, names = fitted.info.input_schema, fitted.info.classes
    is_whole = all(name.removeprefix("-").isdecimal() for name in names)
    typed = _LABEL_TYPES[(schema and schema.label_type) or ("int" if is_whole else "str")]
    header: dict[str, Any] = {
        "classes": [typed(names[label]) for label in fitted.problem.classes],
        "n_features": fitted.info.n_features,
        "feature_names": [],
        "schema": schema and schema.model_dump(),
        "resolved": {},
        "seen_classes": fitted.history.seen_classes[fitted.problem.classes],
    }
    learner, features = fitted.entry.learner, fitted.features
    estimator = _FOR_LEARNER.get(type(learner))  # type: ignore[arg-type]
    if estimator is None or type(features) is not Raw or "last" not in fitted.models:
        file = {"model_file": np.frombuffer(fitted.encode(), np.uint8)}
        return RunClassifier._from_file(header | {"parameters": {"model": model}}, file)

    resolved = {"learner": learner.model_dump(), "features": features.model_dump()}
    known = (
        {"random_state": learner.seed, "average": model}
        | resolved["learner"]
        | resolved["features"]
    )
    parameters = {key: known[key] for key in estimator().get_params().keys() & known}
    counts = {"counts": np.array([fitted.position, fitted.online_mistakes]), "seen": fitted.seen}
    counts["largest_weight"] = np.ones(len(fitted.problem))
    header |= {"parameters": parameters, "resolved": resolved}
    return estimator._from_file(header, fitted.models | fitted.fitted | counts)
