"""What the estimators share: scikit-learn's interface around a run's `FittedModel`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from dospa.data.matrices import stack
from dospa.data.schema.columns import Column, Schema
from dospa.data.source import MAX_FEATURES, DataInfo
from dospa.errors import DospaError
from dospa.estimators.lengths import LENGTHS, row_lengths
from dospa.features.raw import Raw
from dospa.learners.base import Arrays
from dospa.learners.problem import Problem
from dospa.learners.registry import Entry
from dospa.learners.rows import numbered, refuse_long_rows, rows_at_once
from dospa.progress import ignore, warn
from dospa.runs.output.history import MISTAKES, SEEN, History
from dospa.runs.output.learner_files import FittedModel
from dospa.settings import PathLike
from dospa.storage import tensor_file
from dospa.storage.folder import folder_and_name

_MAX_SCORES_AT_ONCE = 2**23  # 256 classes can make 32,640 scores for each row
_LARGEST_VALUE = float(np.finfo(np.float32).max)


class Estimator(BaseEstimator, ABC):
    """One model for each part of a `Problem`."""

    _float: type = np.float32  # the widest type that X keeps
    _class_weights: np.ndarray | None = None
    _fitted: FittedModel
    _state: Arrays

    @abstractmethod
    def _labels(self, y: np.ndarray, classes: Any, is_first: bool) -> np.ndarray:
        """As a run has them. The first call also makes the problem, by `_reset`."""

    def _weigh_classes(self, labels: np.ndarray, is_fit: bool) -> np.ndarray | None:
        """The weight of each example's class, if classes have weights."""
        return None

    def _before_learning(self, X: Any, labels: np.ndarray, weights: Any, is_fit: bool) -> None:
        """The model has not yet seen these rows."""

    def _model_name(self) -> str:
        return "last"

    def _begin(self, X: Any) -> None:
        """Set the features and the first state, from the parameters and the first rows."""

    @abstractmethod
    def _go_on(self, X: Any) -> None:
        """Get ready for more rows, and follow the parameters that may change."""

    @abstractmethod
    def _learn(self, X: Any, labels: np.ndarray, weights: Any, is_fit: bool) -> None: ...

    @abstractmethod
    def _part_scores(self, X: Any) -> np.ndarray:
        """As `Learner.score` gives them."""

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

    def _reset(self, problem: Problem, classes: tuple[str, ...]) -> None:
        name, data = type(self).__name__, {"classes": classes, "n_features": self.n_features_in_}
        info = DataInfo(identity="", description=f"the rows of a {name}", dtype="float32", **data)
        entry, history = (
            Entry(name=name, kind=name, options={}),
            History.empty(problem, len(classes), 0, 0),
        )
        self._fitted, self._state = FittedModel(entry, info, problem, Raw(), history), {}
        self._record(np.zeros(0, info.label_type), history.seen_labels)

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
        """Checked rows in the type that the estimator takes. Every value must fit a float32."""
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

    def _row_weights(self, labels: np.ndarray, sample_weight: Any, is_fit: bool) -> Any:
        """None if no weights are given."""
        weights = self._weigh_classes(labels, is_fit)
        if sample_weight is not None:
            form = {"ensure_2d": False, "ensure_min_samples": 0, "dtype": np.float64}
            given = check_array(sample_weight, input_name="sample_weight", **form)
            if given.shape not in ((), labels.shape):
                raise DospaError(f"sample_weight has the shape {given.shape}, not {labels.shape}")
            weights = given * (np.ones(len(labels)) if weights is None else weights)
        if weights is None:
            return None
        if not (np.isfinite(weights) & (weights >= 0)).all() or (is_fit and not weights.any()):
            raise DospaError("weights must be finite, none below zero, and not all zero")
        return weights

    def _train(self, X: Any, y: Any, classes: Any, sample_weight: Any, is_fit: bool) -> Self:
        """A call that is refused leaves the estimator as it was."""
        before, is_first = dict(vars(self)), is_fit or not hasattr(self, "_fitted")
        try:
            X, y = self._checked(X, y, is_first)
            X = kept = self._narrowed(X)
            labels = self._labels(y, classes, is_first)
            weights = self._row_weights(labels, sample_weight, is_fit)
            if weights is not None and not weights.all():
                rows = np.flatnonzero(weights)
                kept, labels, weights = X[rows], labels[rows], weights[rows]
            (self._begin if is_first else self._go_on)(kept)
            self._refuse_long_rows(X)  # before `_learn` changes any array in place
            self._before_learning(kept, labels, weights, is_fit)
            self._learn(kept, labels, weights, is_fit)
        except Exception:
            self.__dict__ = before
            raise
        return self

    def _record(self, labels: np.ndarray, seen: np.ndarray, mistakes: ArrayLike = 0) -> None:
        """Add rows with these labels to the history, which keeps only its last counts."""
        history, counts = self._fitted.history, np.zeros((1, len(self._problem), 3), np.int64)
        counts[0, :, SEEN], counts[0, :, MISTAKES] = self._problem.sizes(labels), mistakes
        counts += history.counts[-1] if history.position else 0
        point = {"count_at": np.array([history.position + len(labels)]), "counts": counts}
        self._update(
            history=replace(History.empty(self._problem, 0, 0, 0), seen_labels=seen, **point)
        )

    def _warn_of_changes(self, fixed: dict[str, Any]) -> None:
        """Warn of each parameter that differs from the value that training keeps."""
        for key, value in (fixed | {"normalize": self._normalize}).items():
            if getattr(self, key) not in (value, None):
                warn(f"partial_fit keeps {key}={value!r}; only fit can change it")

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and train on all the rows.

        Args:
            X: The examples, as an array or a sparse matrix of shape (row, feature).
            y: The label of each row.
            sample_weight: A weight for each row, which is multiplied by any `class_weight`.

        Returns:
            The estimator itself.
        """
        return self._train(X, y, None, sample_weight, is_fit=True)

    @staticmethod
    def _pieces(X: Any, scores_per_row: int) -> Iterator[slice]:
        size = rows_at_once(X.shape[1], sparse.issparse(X))
        size = min(size, _MAX_SCORES_AT_ONCE // scores_per_row)
        return (slice(start, min(start + size, X.shape[0])) for start in range(0, X.shape[0], size))

    def _scores(self, X: Any) -> Iterator[np.ndarray]:
        """Of checked rows, so few at a time that the scores fit in memory."""
        for piece in self._pieces(X, self._problem.n_scores):
            with numbered(range(piece.start, piece.stop)):
                scores = self._part_scores(X[piece])
            yield scores

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._narrowed(self._checked(X))

    def _saved(self) -> FittedModel:
        """With an `estimator` header that has what this kind of estimator needs."""
        return replace(self._to_file(), estimator={})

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
        fitted, names = self._saved(), list(getattr(self, "feature_names_in_", ()))
        if names:  # so that `dospa.predict` finds the columns by name
            schema = Schema(columns=tuple(Column(name=name) for name in names), has_names=True)
            fitted = replace(fitted, info=fitted.info.model_copy(update={"input_schema": schema}))
        header = {
            "class": type(self).__name__,
            "parameters": {key: _plain(value) for key, value in self.get_params().items()},
            "feature_names": names,
        }
        parent.write(
            name, replace(fitted, estimator=fitted.estimator | header).encode(), durable=True
        )

    @classmethod
    def _from_file(cls, fitted: FittedModel, header: dict[str, Any]) -> Self:
        estimator = cls(**header["parameters"])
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
