"""Models with scikit-learn's `partial_fit` or River's `learn_one`, behind one interface."""

import copy
import inspect
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from dospa.errors import DospaError

_LEAST_PROBABILITY = 1e-12
_TIE_BREAK = 1e-4
_WARM_UP = 100  # rows, during which naive Bayes may lack the variances that it divides by


def _log(probabilities: Any) -> np.ndarray:
    return np.log(np.maximum(probabilities, _LEAST_PROBABILITY))


class ForeignModel(ABC):
    """`x` is a dense or a CSR matrix. `y` has class numbers, or targets if `n_classes` is 0."""

    def __init__(self, model: Any, n_classes: int) -> None:
        self._model, self._n_classes = model, n_classes

    @abstractmethod
    def scores(self, x: Any) -> np.ndarray:
        """The scores (row, class), or the predicted targets (row, 1)."""

    @abstractmethod
    def learn(self, x: Any, y: np.ndarray) -> np.ndarray:
        """Learn from the rows in order, and return the scores that each had before."""

    def up_to_date(self) -> Self:
        """A model that has learned from every row so far."""
        return self


class RiverModel(ForeignModel):
    @staticmethod
    def _dicts(x: Any) -> list[dict[int, float]]:
        if isinstance(x, np.ndarray):
            return [dict(enumerate(row)) for row in x.tolist()]
        spans = map(slice, x.indptr[:-1], x.indptr[1:])
        return [dict(zip(x.indices[s].tolist(), x.data[s].tolist(), strict=True)) for s in spans]

    def _score(self, row: dict[int, float]) -> np.ndarray:
        if not self._n_classes:
            return np.array([self._model.predict_one(row) or 0.0])
        try:
            said = self._model.predict_proba_one(row)
        except (AttributeError, NotImplementedError):
            said = {self._model.predict_one(row): 1.0}
        scores = _log([said.get(label, 0.0) for label in range(self._n_classes)])
        if (best := max(said, key=said.get, default=None)) is not None:
            scores[int(best)] += _TIE_BREAK  # in a tie, River takes the first in its own order
        return scores

    def scores(self, x: Any) -> np.ndarray:
        return np.reshape([*map(self._score, self._dicts(x))], (-1, self._n_classes or 1))

    def learn(self, x: Any, y: np.ndarray) -> np.ndarray:
        before = np.empty((len(y), self._n_classes or 1))
        labels = (y.astype(bool) if self._n_classes == 2 else y).tolist()
        for k, row in enumerate(self._dicts(x)):
            before[k] = self._score(row)
            self._model.learn_one(row, labels[k])
        return before


class ScikitLearnModel(ForeignModel):
    """Rows wait until there are `rows_per_call`, so that no result depends on dospa's batches."""

    def __init__(self, model: Any, n_classes: int, rows_per_call: int) -> None:
        super().__init__(model, n_classes)
        self._rows_per_call, self._n_learned = rows_per_call, 0
        known = inspect.signature(model.partial_fit).parameters
        self._takes_classes = n_classes and "classes" in known
        self._waiting: list[tuple[Any, np.ndarray]] = []

    def scores(self, x: Any) -> np.ndarray:
        model, count = self._model, self._n_classes
        if not (self._n_learned and x.shape[0]):
            return np.zeros((x.shape[0], count or 1))
        if not count:
            return np.reshape(model.predict(x), (-1, 1))
        if hasattr(model, "decision_function"):
            found = np.asarray(model.decision_function(x))
            return np.column_stack([-found / 2, found / 2]) if found.ndim == 1 else found
        if hasattr(model, "predict_proba"):
            found = model.predict_proba(x)
            if self._n_learned > _WARM_UP and np.isnan(found).any():
                raise DospaError(
                    "its probabilities are NaN; try more rows_per_call, or other features"
                )
            return _log(np.nan_to_num(found))
        return _log(np.reshape(model.predict(x), (-1, 1)) == np.arange(count))

    def learn(self, x: Any, y: np.ndarray) -> np.ndarray:
        before, done = np.empty((len(y), self._n_classes or 1)), 0
        while done < len(y):
            room = self._rows_per_call - sum(len(labels) for _, labels in self._waiting)
            span, done = slice(done, done + room), done + room
            before[span] = self.scores(x[span])
            self._waiting.append((x[span].copy(), y[span].copy()))
            if done <= len(y):
                self._fit_waiting()
        return before

    def _fit_waiting(self) -> None:
        from scipy import sparse  # slow to import

        xs, ys = zip(*self._waiting, strict=True)
        x = np.vstack(xs) if isinstance(xs[0], np.ndarray) else sparse.vstack(xs, "csr")
        classes = {"classes": np.arange(self._n_classes)} if self._takes_classes else {}
        self._model.partial_fit(x, np.concatenate(ys), **classes)
        self._waiting, self._n_learned = [], self._n_learned + x.shape[0]

    def up_to_date(self) -> Self:
        if not self._waiting:
            return self
        (ahead := copy.deepcopy(self))._fit_waiting()
        return ahead
