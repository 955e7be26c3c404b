"""What the classifiers share: scikit-learn's interface around a run's `FittedModel`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from dospa.data.matrices import stack
from dospa.data.schema.columns import Column, Schema
from dospa.data.schema.labels import class_name
from dospa.data.source import MAX_CLASSES, MAX_FEATURES, DataInfo
from dospa.errors import DospaError
from dospa.estimators.lengths import LENGTHS, row_lengths
from dospa.features.raw import Raw
from dospa.kernels import votes
from dospa.learners.base import Arrays
from dospa.learners.one_vs_one import Pairs
from dospa.learners.one_vs_rest import OneVsRest
from dospa.learners.problem import Problem
from dospa.learners.registry import Entry
from dospa.learners.rows import numbered, refuse_long_rows, rows_at_once
from dospa.progress import ignore, warn
from dospa.runs.output.history import MISTAKES, SEEN, History
from dospa.runs.output.learner_files import FittedModel
from dospa.settings import PathLike, suggest
from dospa.storage import tensor_file
from dospa.storage.folder import folder_and_name

_MOST_CLASSES = {"ovo": votes.MAX_CLASSES, "ovr": MAX_CLASSES}
_MAX_SCORES_AT_ONCE = 2**23  # 256 classes can make 32,640 scores for each row
_LARGEST_VALUE = float(np.finfo(np.float32).max)


class Classifier(ClassifierMixin, BaseEstimator, ABC):
    """One binary model for each part of a `Problem`."""

    _float: type = np.float32  # the widest type that X keeps
    class_weight: Any = None
    multiclass: str
    _fitted: FittedModel
    _state: Arrays

    def _begin(self, X: Any) -> None:
        """Set the features and the first state, from the parameters and the first rows."""

    @abstractmethod
    def _go_on(self, X: Any) -> None:
        """Get ready for more rows, and follow the parameters that may change."""

    @abstractmethod
    def _learn(self, X: Any, labels: np.ndarray, weights: Any, is_fit: bool) -> None: ...

    @abstractmethod
    def _part_scores(self, X: Any) -> np.ndarray:
        """Scores (row, part), where a positive one speaks for the part's first class."""

    @abstractmethod
    def _to_file(self) -> FittedModel: ...

    @abstractmethod
    def _restore(self, state: Arrays) -> None:
        """Take over the `estimator_state` of a file."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _problem(self) -> Problem:
        return self._fitted.problem

    @property
    def _normalize(self) -> bool | None:
        """The value of `normalize` that training began with."""
        return None if LENGTHS in self._state else self._fitted.features.normalize

    def _update(self, **changes: Any) -> None:
        self._fitted = replace(self._fitted, **changes)

    def _reset(self, classes: np.ndarray) -> None:
        count, name = len(classes), type(self).__name__
        if not (most := _MOST_CLASSES.get(self.multiclass)):
            hint = suggest(self.multiclass, list(_MOST_CLASSES))
            raise DospaError(f"unknown multiclass {self.multiclass!r}{hint}")
        if not 2 <= count <= most:
            advice = "; set multiclass='ovr'" * (most < count <= MAX_CLASSES)
            found = f"{count:,} class{'es' * (count != 1)}"
            raise DospaError(f"y needs 2 to {most:,} classes, and has {found}{advice}")
        problem = OneVsRest.of(count) if self.multiclass == "ovr" and count > 2 else Pairs.of(count)
        data = {"classes": tuple(map(class_name, classes)), "n_features": self.n_features_in_}
        info = DataInfo(identity="", description=f"the rows of a {name}", dtype="float32", **data)
        entry, history = Entry(name=name, kind=name, options={}), History.empty(count, 0, 0, 0)
        self._fitted = FittedModel(entry, info, problem, Raw(), history)
        self.classes_, self._state = classes, {}
        self._record(np.zeros(0, np.int16))

    def _checked(self, X: Any, y: Any = "no_validation", reset: bool = False) -> Any:
        dtypes = self._float, np.float32, np.float64, np.uint8  # any other becomes the first
        X = X if reset or hasattr(self, "feature_names_in_") else self._features_of(X)
        return validate_data(self, X, y, reset, accept_sparse="csr", dtype=dtypes, order="C")

    def _features_of(self, X: Any) -> Any:
        """As the import of the run's data made them."""
        if (schema := self._fitted.info.input_schema) is None:
            return X
        import pandas as pd

        from dospa.data.ingest.new_rows import ReadOptions, features_of  # Arrow is slow to import

        X = X.to_numpy() if isinstance(getattr(X, "columns", None), pd.RangeIndex) else X
        if not (sparse.issparse(X) or hasattr(X, "iloc")) and np.asarray(X).dtype.kind in "OU":
            X = pd.DataFrame(X)
        is_sparse = sparse.issparse(X) or schema.n_features > MAX_FEATURES
        return stack(list(features_of(X, ReadOptions(), schema, (), is_sparse, ignore)))

    def _narrowed(self, X: Any) -> Any:
        """Checked rows in the type that the classifier takes. Every value must fit a float32."""
        if X.dtype != np.float64:
            return X
        values = X.data if sparse.issparse(X) else X
        if max(values.max(initial=0), -values.min(initial=0)) > _LARGEST_VALUE:
            row = (abs(X) > _LARGEST_VALUE).nonzero()[0].min()
            raise DospaError(
                f"row {row} holds a value beyond ±{_LARGEST_VALUE:.1e}, which is too large to"
                " compute with; correct it, or scale the features down"
            )
        return X.astype(self._float, copy=False)

    def _refuse_long_rows(self, X: Any) -> None:
        if self._normalize is False and type(self._fitted.features) is Raw:
            refuse_long_rows(row_lengths(X) ** 2)

    def _places(self, y: np.ndarray, classes: Any) -> np.ndarray:
        """The index of each label in `classes_`."""
        order = np.argsort(self.classes_)  # a run's classes need not be sorted
        if classes is not None and not np.array_equal(unique_labels(classes), self.classes_[order]):
            raise DospaError(
                f"classes={classes!r} is not the same as on the first call, {self.classes_!r}"
            )
        if len(unknown := y[~np.isin(y, self.classes_)]):
            raise DospaError(f"y holds the label {unknown[0]}, which is not among the classes")
        return order[np.searchsorted(self.classes_, y, sorter=order)]

    def _row_weights(self, places: np.ndarray, sample_weight: Any, is_fit: bool) -> Any:
        """None if no weights are given."""
        self._class_weights = np.ones(len(self.classes_))
        if sample_weight is None and self.class_weight is None:
            return None
        weights = np.ones(len(places))
        if sample_weight is not None:
            form = {"ensure_2d": False, "ensure_min_samples": 0, "dtype": np.float64}
            given = check_array(sample_weight, input_name="sample_weight", **form)
            if given.shape not in ((), weights.shape):
                raise DospaError(f"sample_weight has the shape {given.shape}, not {weights.shape}")
            weights *= given
        if self.class_weight == "balanced" and not is_fit:
            raise DospaError("class_weight='balanced' needs all of y; give partial_fit a dict")
        self._class_weights = compute_class_weight(
            self.class_weight, classes=self.classes_, y=self.classes_[places]
        )
        weights *= self._class_weights[places]
        if not (np.isfinite(weights) & (weights >= 0)).all() or (is_fit and not weights.any()):
            raise DospaError("weights must be finite, none below zero, and not all zero")
        return weights

    def _train(self, X: Any, y: Any, classes: Any, sample_weight: Any, is_fit: bool) -> Self:
        """A call that is refused leaves the classifier as it was."""
        before, is_first = dict(vars(self)), is_fit or not hasattr(self, "classes_")
        if is_first and not is_fit and classes is None:
            raise DospaError("classes must be passed on the first call to partial_fit")
        try:
            X, y = self._checked(X, y, is_first)
            X = kept = self._narrowed(X)
            if is_first:
                check_classification_targets(y)
                self._reset(unique_labels(y if classes is None else classes))
            places = self._places(y, None if is_first else classes)
            weights = self._row_weights(places, sample_weight, is_fit)
            if weights is not None and not weights.all():
                rows = np.flatnonzero(weights)
                kept, places, weights = X[rows], places[rows], weights[rows]
            (self._begin if is_first else self._go_on)(kept)
            self._refuse_long_rows(X)  # before `_learn` changes any array in place
            self._learn(kept, self._problem.classes[places].astype(np.int16), weights, is_fit)
        except Exception:
            self.__dict__ = before
            raise
        return self

    def _record(self, labels: np.ndarray, mistakes: ArrayLike = 0) -> None:
        """Add rows with these labels to the history, which keeps only its last counts."""
        history, counts = self._fitted.history, np.zeros((1, len(self._problem), 3), np.int64)
        counts[0, :, SEEN], counts[0, :, MISTAKES] = self._problem.sizes(labels), mistakes
        counts += history.counts[-1] if history.position else 0
        position, seen = history.position + len(labels), history.seen_labels.copy()
        seen[labels] = True
        point = {"count_at": np.array([position]), "counts": counts, "seen_classes": seen}
        self._update(history=replace(History.empty(0, 0, 0, 0), **point))

    def _warn_of_changes(self, fixed: dict[str, Any]) -> None:
        """Warn of each parameter that differs from the value that training keeps."""
        multiclass = self._problem.kind if len(self.classes_) > 2 else self.multiclass
        for key, value in (
            fixed | {"normalize": self._normalize, "multiclass": multiclass}
        ).items():
            if getattr(self, key) not in (value, None):
                warn(f"partial_fit keeps {key}={value!r}; only fit can change it")

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and train on all the rows.

        Args:
            X: The examples, as an array or a sparse matrix of shape (row, feature).
            y: The class of each row.
            sample_weight: A weight for each row, which is multiplied by its `class_weight`.

        Returns:
            The classifier itself.
        """
        return self._train(X, y, None, sample_weight, is_fit=True)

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
        return self._train(X, y, classes, sample_weight, is_fit=False)

    @staticmethod
    def _pieces(X: Any, parts_per_row: int) -> Iterator[slice]:
        size = rows_at_once(X.shape[1], sparse.issparse(X))
        size = min(size, _MAX_SCORES_AT_ONCE // parts_per_row)
        return (slice(start, min(start + size, X.shape[0])) for start in range(0, X.shape[0], size))

    def _decisions(self, X: Any) -> Iterator[np.ndarray]:
        """`decision_function`, for so few rows at a time that the parts' scores fit in memory."""
        check_is_fitted(self)
        X, problem = self._narrowed(self._checked(X)), self._problem
        seen = self._fitted.history.seen_labels
        for piece in self._pieces(X, len(problem)):
            with numbered(range(piece.start, piece.stop)):
                scores = self._part_scores(X[piece])
            if len(problem) > 1:
                yield problem.class_scores(scores, seen)
            elif seen[problem.classes].all():
                yield -scores[:, 0]
            else:
                yield np.full(len(scores), 1 if seen[problem.classes[1]] else -1)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Score the rows of `X`, an array or a sparse matrix of shape (row, feature).

        Returns:
            With two classes, one score for each row, which is positive for `classes_[1]`. With
            more, an array (row, class). One-vs-one gives each class's votes plus a fraction that
            breaks ties, and one-vs-rest the score of each class's part.
        """
        return np.concatenate(list(self._decisions(X)), dtype=np.float64)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class of each row of `X`, among those that training has seen."""
        best = [d > 0 if d.ndim == 1 else d.argmax(axis=1) for d in self._decisions(X)]
        return self.classes_[np.concatenate(best, dtype=int)]

    def save(self, path: PathLike) -> None:
        """Write a model file, as a run does. `dospa.load_estimator` reads it.

        Args:
            path: The file's path or URL. An existing file is replaced only if it is a saved
                estimator too.
        """
        check_is_fitted(self)
        parent, name = folder_and_name(path)
        if parent.exists(name) and not tensor_file.is_from_estimator(parent.read(name)):
            raise DospaError(f"{path} exists and is not a dospa estimator")
        fitted, names = self._to_file(), list(getattr(self, "feature_names_in_", ()))
        if names:  # so that `dospa.predict` finds the columns by name
            schema = Schema(columns=tuple(Column(name=name) for name in names), has_names=True)
            fitted = replace(fitted, info=fitted.info.model_copy(update={"input_schema": schema}))
        header = {
            "class": type(self).__name__,
            "parameters": {key: _plain(value) for key, value in self.get_params().items()},
            "classes": self.classes_.tolist(),
            "feature_names": names,
        }
        parent.write(name, replace(fitted, estimator=header).encode(), durable=True)

    @classmethod
    def _from_file(cls, fitted: FittedModel, header: dict[str, Any]) -> Self:
        estimator = cls(**header["parameters"])
        if isinstance(estimator.class_weight, list):
            estimator.class_weight = dict(estimator.class_weight)
        estimator.classes_ = np.array(header["classes"])
        estimator.n_features_in_ = fitted.info.n_features
        if header.get("feature_names"):
            estimator.feature_names_in_ = np.array(header["feature_names"], object)
        estimator._fitted = replace(fitted, estimator_state={})
        estimator._restore(fitted.estimator_state)
        return estimator


def _plain(value: Any) -> Any:
    if isinstance(value, np.random.RandomState):
        return None  # JSON cannot hold a generator, and the fitted model does not need it
    if isinstance(value, dict):  # JSON would turn the keys into text
        return [[_plain(key), _plain(item)] for key, item in value.items()]
    return value.item() if isinstance(value, np.generic) else value
