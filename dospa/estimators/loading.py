"""Fitted estimators from files: those that `save` wrote, and the models of runs."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from dospa import tensor_file
from dospa.data.features import Pixels
from dospa.errors import DospaError
from dospa.estimators.base import PairwiseClassifier
from dospa.estimators.passive_aggressive import DoSClassifier, LinearPAClassifier
from dospa.estimators.svc import KernelSVC
from dospa.experiment.history import MISTAKES
from dospa.experiment.run_folder import load_models
from dospa.experiment.saved import Saved
from dospa.folder import Folder, PathLike, folder_and_name
from dospa.learners.batch import Pairs
from dospa.learners.dos import DoS
from dospa.learners.linear import Linear
from dospa.learners.protocol import Arrays
from dospa.learners.voting import is_vote


class RunClassifier(PairwiseClassifier):
    """A model of a run behind the run's own features. It predicts exactly as the run did."""

    _dtypes = (np.float32, np.uint8)

    def __init__(self, model: str) -> None:
        self.model = model

    def fit(self, X: ArrayLike, y: ArrayLike) -> None:
        raise DospaError("a run's model is already fitted; continue the run to train it further")

    def _pair_scores(self, X: Any) -> np.ndarray:
        saved = self.saved_
        x = X.toarray() if sparse.issparse(X) else X
        rows = saved.features.packer(saved.info, saved.fitted)(x, np.arange(len(x)))
        return saved.learner.score(saved.setup, saved.arrays[self.model], Pairs(saved.pairs), rows)

    def _arrays(self) -> Arrays:
        return {"model_file": np.frombuffer(self.saved_.encode("model"), np.uint8)}

    def _restore(self, arrays: Arrays) -> None:
        self.saved_ = Saved.decode("model", arrays["model_file"].tobytes(), "the model")


_CLASSES = {c.__name__: c for c in (LinearPAClassifier, DoSClassifier, KernelSVC, RunClassifier)}


def load_estimator(
    path: PathLike, learner: str | None = None, model: str | None = None
) -> PairwiseClassifier:
    """A fitted classifier from a file that `save` wrote, or from a run or its model file.

    A run with several learners needs the `learner`'s name. `model` is by default "average", where
    there is one, and "mean_form" for a merged file. Linear and DoS learners on pixels come back as
    their own estimator classes.
    """
    parent, name = folder_and_name(path)
    if parent.exists(name) and not Folder.at(path).exists("run.json"):
        content = parent.read(name)
        if tensor_file.kind_of(content) != "model":
            header, sections = tensor_file.decode("estimator", content, os.fspath(path))
            return _CLASSES[header["class"]]._from_file(header, sections["fitted"])
    found = load_models(path, [learner] if learner else None)
    if len(found) > 1:
        raise DospaError(f"name one learner of {path}: {', '.join(saved.name for saved in found)}")
    return _from_run(found[0], model)


def _from_run(saved: Saved, model: str | None) -> PairwiseClassifier:
    names = saved.model_names
    model = model or next((name for name in ("average", "mean_form") if name in names), names[0])
    saved.require_model(model)
    if not is_vote(saved.pairs):
        raise DospaError("a classifier needs every pair of its classes, and this run lacks some")
    classes = [saved.info.classes[label] for label in np.unique(saved.pairs)]
    is_whole = all(name.removeprefix("-").isdecimal() for name in saved.info.classes)
    header: dict[str, Any] = {
        "classes": [int(name) for name in classes] if is_whole else classes,
        "n_features": saved.info.n_features,
        "feature_names": [],
    }
    learner, features = saved.learner, saved.features
    if (
        type(learner) not in (Linear, DoS)
        or type(features) is not Pixels
        or names != learner.models
    ):
        file = np.frombuffer(saved.encode("model"), np.uint8)
        return RunClassifier._from_file(
            header | {"parameters": {"model": model}}, {"model_file": file}
        )

    parameters = learner.model_dump(include={"rank", "variant", "c", "scale"}, exclude_none=True)
    parameters |= {"normalize": features.normalize, "bias": features.bias, "average": model}
    counts = np.array([saved.position, saved.history.counts[-1, :, MISTAKES].sum()])
    arrays = saved.models | {"counts": counts}
    if type(learner) is DoS:
        parameters["random_state"] = learner.seed
        return DoSClassifier._from_file(header | {"parameters": parameters}, arrays)
    return LinearPAClassifier._from_file(header | {"parameters": parameters}, arrays)
