"""What the classifiers share: classes, their weights, decisions and probabilities."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from dospa.data.schema.labels import class_name
from dospa.data.source import MAX_CLASSES
from dospa.errors import DospaError
from dospa.estimators.base import Estimator
from dospa.kernels import votes
from dospa.kernels.labels import COUNT
from dospa.learners.calibration import Calibration, rows_to_calibrate
from dospa.learners.classification import Classification
from dospa.learners.one_vs_one import Pairs
from dospa.learners.problems import make_problem
from dospa.runs.output.learner_files import FittedModel
from dospa.settings import suggest

_MOST_CLASSES = {"ovo": votes.MAX_CLASSES, "ovr": MAX_CLASSES, "joint": MAX_CLASSES}
_LOGITS, _PLACES = "estimator.logits", "estimator.places"  # their keys in a file
_ENOUGH_ROWS = 100  # to replace the calibration that a saved model came with


@dataclass(frozen=True, eq=False)
class _Unseen:
    """The logits of rows that the model had not trained on, and their places in `classes_`."""

    logits: np.ndarray
    places: np.ndarray

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration.fit(self.logits, self.places)


class Classifier(ClassifierMixin, Estimator):
    class_weight: Any = None
    multiclass: str
    probability: bool = True
    _unseen: _Unseen | None = None

    @property
    def _problem(self) -> Classification:
        return cast(Classification, self._fitted.problem)

    def _start_classes(self, classes: np.ndarray) -> None:
        count = len(classes)
        if not (most := _MOST_CLASSES.get(self.multiclass)):
            hint = suggest(self.multiclass, list(_MOST_CLASSES))
            raise DospaError(f"unknown multiclass {self.multiclass!r}{hint}")
        if not 2 <= count <= most:
            advice = "; set multiclass='ovr'" * (most < count <= MAX_CLASSES)
            found = f"{count:,} class{'es' * (count != 1)}"
            raise DospaError(f"y needs 2 to {most:,} classes, and has {found}{advice}")
        names, is_paired = tuple(map(class_name, classes)), self.multiclass == "ovo"
        self._reset(Pairs.of(count) if is_paired else make_problem(self.multiclass, names), names)
        self.classes_, self._unseen = classes, _Unseen(np.zeros((0, count), "f4"), np.zeros(0, int))

    def _labels(self, y: np.ndarray, classes: Any, is_first: bool) -> np.ndarray:
        if is_first:
            check_classification_targets(y)
            self._start_classes(unique_labels(y if classes is None else classes))
        order = np.argsort(self.classes_)  # a run's classes need not be sorted
        if classes is not None and not np.array_equal(unique_labels(classes), self.classes_[order]):
            raise DospaError(
                f"classes={classes!r} is not the same as on the first call, {self.classes_!r}"
            )
        if len(unknown := y[~np.isin(y, self.classes_)]):
            raise DospaError(f"y holds the label {unknown[0]}, which is not among the classes")
        places = order[np.searchsorted(self.classes_, y, sorter=order)]
        return self._problem.classes[places].astype(np.int16)

    def _weigh_classes(self, labels: np.ndarray, is_fit: bool) -> np.ndarray | None:
        self._class_weights, places = None, self._problem.classes.searchsorted(labels)
        if self.class_weight is None:
            return None
        if self.class_weight == "balanced" and not is_fit:
            raise DospaError("class_weight='balanced' needs all of y; give partial_fit a dict")
        y = self.classes_[places]
        self._class_weights = weights = compute_class_weight(
            self.class_weight, classes=self.classes_, y=y
        )
        return weights[places]

    def _warn_of_changes(self, fixed: dict[str, Any]) -> None:
        scheme = {"multiclass": self._problem.kind} if len(self.classes_) > 2 else {}
        super()._warn_of_changes(fixed | scheme)

    def _logits(self, X: Any) -> Iterator[np.ndarray]:
        seen = self._fitted.history.seen_labels
        return (self._problem.logits(scores, seen) for scores in self._scores(X))

    def _before_learning(self, X: Any, labels: np.ndarray, weights: Any, is_fit: bool) -> None:
        """Score rows for the calibration: a fifth of the first call's, by a copy of the model
        that is trained without them, and later the rows that follow each doubling of the stream.
        """
        start, count = self._fitted.position, len(labels)
        most, model = rows_to_calibrate(self._problem.n_scores), self
        if start:
            is_due = (
                start + count > 2 ** start.bit_length()
                or start < 2 ** (start.bit_length() - 1) + most
            )
            held = np.arange(min(count, most) * is_due)
        else:
            held, rest = np.split(
                np.random.RandomState(0).permutation(count), [min(count // 5, most)]
            )
        if not (self.probability and len(held)):
            return
        if not start:
            model, rest = clone(self), np.sort(rest)
            model.n_features_in_, model._class_weights = self.n_features_in_, self._class_weights
            model._start_classes(self.classes_)
            model._begin(X[rest])
            model._learn(X[rest], labels[rest], None if weights is None else weights[rest], is_fit)
        logits, places = (
            [*model._logits(X[held])],
            [self._problem.classes.searchsorted(labels[held])],
        )
        if self._unseen:
            logits, places = [self._unseen.logits, *logits], [self._unseen.places, *places]
        latest = slice(-min(most, max(len(held), start // 2)), None)
        self._unseen = _Unseen(np.vstack(logits, dtype="f4")[latest], np.hstack(places)[latest])

    def _calibration(self) -> Calibration:
        unseen, fitted = self._unseen, self._fitted
        if unseen and not (fitted.calibration and len(unseen.places) < _ENOUGH_ROWS):
            return unseen.calibration
        return fitted.calibration_of(self._model_name())

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one pass over more rows, in their order.

        Args:
            X: The examples, as in `fit`.
            y: The class of each row.
            classes: All the classes that will ever occur. The first call needs them.
            sample_weight: A weight for each row, as in `fit`.

        Returns:
            The classifier itself.
        """
        if classes is None and not hasattr(self, "classes_"):
            raise DospaError("classes must be passed on the first call to partial_fit")
        return self._train(X, y, classes, sample_weight, is_fit=False)

    def _decisions(self, X: Any) -> Iterator[np.ndarray]:
        for scores in self._scores(self._new_rows(X)):
            problem, seen = self._problem, self._fitted.history.seen_labels
            if problem.n_scores > 1:
                scores = problem.class_scores(scores, seen)
                yield scores if len(self.classes_) > 2 else np.diff(scores.astype(float))[:, 0]
            elif (is_seen := seen[COUNT, problem.classes]).all():
                yield -scores[:, 0]
            else:
                yield np.full(len(scores), 1 if is_seen[1] else -1)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Score the rows of `X`, an array or a sparse matrix of shape (row, feature).

        Returns:
            With two classes, one score for each row, which is positive for `classes_[1]`. With
            more, an array (row, class). One-vs-one gives each class's votes plus a fraction that
            breaks ties, and the other schemes the score of each class.
        """
        return np.concatenate(list(self._decisions(X)), dtype=np.float64)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class of each row of `X`, among those that training has seen."""
        best = [d > 0 if d.ndim == 1 else d.argmax(axis=1) for d in self._decisions(X)]
        return self.classes_[np.concatenate(best, dtype=int)]

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the calibrated probability of each of `classes_`, of shape (row, class)."""
        logits = self._logits(self._new_rows(X))
        return np.concatenate(list(map(self._calibration().probabilities, logits)))

    def _saved(self) -> FittedModel:
        fitted, unseen = self._to_file(), self._unseen
        if unseen and self.probability:
            state = fitted.estimator_state | {_LOGITS: unseen.logits, _PLACES: unseen.places}
            calibration = dict.fromkeys(fitted.entry.models, self._calibration())
            fitted = replace(fitted, estimator_state=state, calibration=calibration)
        return replace(fitted, estimator={"classes": self.classes_.tolist()})

    @classmethod
    def _from_file(cls, fitted: FittedModel, header: dict[str, Any]) -> Self:
        unseen = [fitted.estimator_state.pop(key, None) for key in (_LOGITS, _PLACES)]
        estimator = super()._from_file(fitted, header)
        if isinstance(estimator.class_weight, list):
            estimator.class_weight = dict(estimator.class_weight)
        estimator.classes_ = np.array(header["classes"])
        estimator._unseen = None if unseen[0] is None else _Unseen(*unseen)  # type: ignore[arg-type]
        return estimator
