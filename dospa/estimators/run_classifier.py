"""Any model of a run as a scikit-learn classifier."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from dospa.data.matrices import converted
from dospa.errors import DospaError
from dospa.estimators.base import PairwiseClassifier
from dospa.kernels.rows import Rows, aligned_copy
from dospa.learners.averaging import restore_state
from dospa.learners.base import Arrays, Setup
from dospa.learners.batch import Batch
from dospa.learners.rows import numbered
from dospa.runs.output.learner_files import FittedModel

_STATE = "state."  # begins the names of the state's arrays in a file


class RunClassifier(PairwiseClassifier):
    """A model of a run behind the run's own features. It predicts exactly as the run did."""

    saved_: FittedModel
    n_samples_seen_: int
    _setup: Setup
    _state: Arrays  # empty until it trains further

    def __init__(self, model: str) -> None:
        self.model = model

    def fit(self, X: ArrayLike, y: ArrayLike) -> None:
        raise DospaError("a run's model is already fitted; train it further with partial_fit")

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Go on from the run's last iterate, and with its averages."""
        X, labels = self._labelled(X, y, classes, reset=False)
        saved, setup = self.saved_, self._setup
        trainer, pairs = saved.entry.trainer, saved.problem
        if saved.entry.models != trainer.models:
            raise DospaError("a merged model cannot train further here; use start_from in a run")
        state = self._state or restore_state(
            saved.entry.learner, setup, pairs, saved.models, saved.seen, saved.position
        )
        state = {key: aligned_copy(array) for key, array in state.items()}
        own, first = pairs.classes[labels].astype(np.int16), self.n_samples_seen_
        for piece in self._pieces(X):
            start, stop = first + piece.start, first + piece.stop
            with numbered(range(piece.start, piece.stop)):
                rows = self._rows(X[piece])
            trainer.train(
                setup, state, Batch(rows, own[piece], np.arange(start, stop), pairs, start, stop)
            )
        self._note_classes(labels)
        self._state, self.n_samples_seen_ = state, first + len(labels)
        self.saved_ = replace(saved, arrays=trainer.snapshot(setup, state, pairs, stop))
        return self

    def _rows(self, X: Any) -> Rows:
        saved, info = self.saved_, self.saved_.info
        x = converted(X, info.n_features, X.dtype, bool(info.sparsity))
        if info.sparsity:
            x = x.copy()
            x.sum_duplicates()
        return saved.features.packer(info, saved.fitted)(x, np.arange(x.shape[0]))

    def _pair_scores(self, X: Any) -> np.ndarray:
        saved = self.saved_
        weights = saved.arrays[self.model]
        return saved.entry.learner.score(self._setup, weights, saved.problem, self._rows(X))

    def _arrays(self) -> Arrays:
        arrays: Arrays = {"model_file": np.frombuffer(self.saved_.encode(), np.uint8)}
        if self._state:
            state = self.saved_.entry.learner.export_state(self._setup, self._state)
            arrays |= {_STATE + key: array for key, array in state.items()}
            arrays["position"] = np.array([self.n_samples_seen_])
        return arrays

    def _restore(self, arrays: Arrays, resolved: dict[str, Any]) -> None:
        saved = self.saved_ = FittedModel.decode(arrays["model_file"].tobytes(), "the model")
        self._setup = saved.setup
        self.n_samples_seen_ = int(arrays.get("position", [saved.position])[0])
        state = {k.removeprefix(_STATE): v for k, v in arrays.items() if k.startswith(_STATE)}
        self._state = state and saved.entry.learner.import_state(self._setup, state)
