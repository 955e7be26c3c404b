"""What the classifiers share: checking input, one-vs-one voting, and files without pickle."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from dospa.data.matrices import stack
from dospa.data.schema.columns import Schema
from dospa.data.source import MAX_FEATURES
from dospa.errors import DospaError
from dospa.kernels.votes import MAX_CLASSES, VOTE
from dospa.learners.base import Arrays
from dospa.learners.one_vs_one import Pairs
from dospa.learners.rows import MAX_ROWS_AT_ONCE, numbered, rows_at_once
from dospa.progress import ignore, warn
from dospa.settings import PathLike
from dospa.storage import tensor_file
from dospa.storage.folder import folder_and_name

_MAX_SCORES_AT_ONCE = 2**23  # 256 classes make 32,640 scores for each row
_LARGEST_VALUE = float(np.finfo(np.float32).max)


class PairwiseClassifier(ClassifierMixin, BaseEstimator, ABC):
    """One binary model for each pair of classes."""

    _float: type = np.float32  # the widest type that X keeps
    _schema: Schema | None = None  # if it is the model of a run on imported data
    class_weight: Any = None
    classes_: np.ndarray
    n_features_in_: int
    _seen_classes: np.ndarray  # whether training has had a row of each class

    @abstractmethod
    def _pair_scores(self, X: Any) -> np.ndarray:
        """Scores (row, pair), where a positive one speaks for the pair's first class."""

    @abstractmethod
    def _arrays(self) -> Arrays:
        """What has been learned."""

    @abstractmethod
    def _restore(self, arrays: Arrays, resolved: dict[str, Any]) -> None:
        """The inverse of `_arrays` and `_resolved`."""

    def _resolved(self) -> dict[str, Any]:
        """The settings that the model was trained with, where the parameters leave them open."""
        return {}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _set_classes(self, classes: np.ndarray) -> None:
        if not 2 <= len(classes) <= MAX_CLASSES:
            plural = "es" * (len(classes) != 1)
            raise DospaError(
                f"y needs 2 to {MAX_CLASSES} classes, and has {len(classes)} class{plural}"
            )
        self.classes_, self._pairs = classes, Pairs.of(len(classes))
        self._seen_classes = np.zeros(len(classes), bool)

    @property
    def _row_form(self) -> dict[str, Any]:
        dtypes = self._float, np.float32, np.float64, np.uint8  # any other becomes the first
        return {"accept_sparse": "csr", "dtype": dtypes, "order": "C"}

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

    def _labelled(self, X: Any, y: Any, classes: Any, reset: bool) -> tuple[Any, np.ndarray]:
        """Check training data, and number its labels. On a reset, `classes` replaces y's own."""
        X, y = validate_data(
            self, X if reset else self._features_of(X), y, reset=reset, **self._row_form
        )
        X = self._narrowed(X)
        check_classification_targets(y)
        if reset:
            self._schema = None
            self._set_classes(unique_labels(y if classes is None else classes))
        elif classes is not None and not np.array_equal(
            unique_labels(classes), np.sort(self.classes_)
        ):
            raise DospaError(
                f"classes={classes!r} is not the same as on the first call, {self.classes_!r}"
            )
        if len(unknown := y[~np.isin(y, self.classes_)]):
            raise DospaError(f"y holds the label {unknown[0]}, which is not among the classes")
        order = np.argsort(self.classes_)  # a run's classes need not be sorted
        return X, order[np.searchsorted(self.classes_, y, sorter=order)].astype(np.int16)

    def _features_of(self, X: Any) -> Any:
        """As the import of the run's data made them."""
        if self._schema is None:
            return X
        import pandas as pd

        from dospa.data.ingest.new_rows import ReadOptions, features_of  # Arrow is slow to import

        X = X.to_numpy() if isinstance(getattr(X, "columns", None), pd.RangeIndex) else X
        if not (sparse.issparse(X) or hasattr(X, "iloc")) and np.asarray(X).dtype.kind in "OU":
            X = pd.DataFrame(X)
        is_sparse = sparse.issparse(X) or self._schema.n_features > MAX_FEATURES
        return stack(list(features_of(X, ReadOptions(), self._schema, (), is_sparse, ignore)))

    def _weighted(
        self, X: Any, labels: np.ndarray, sample_weight: Any, is_whole: bool
    ) -> tuple[Any, np.ndarray, Any]:
        """The rows whose weight is above 0, with their labels and weights, if any are given."""
        self._class_weights = np.ones(len(self.classes_))
        if sample_weight is None and self.class_weight is None:
            return X, labels, None
        weights = np.ones(len(labels))
        if sample_weight is not None:
            given = check_array(
                sample_weight,
                ensure_2d=False,
                dtype=np.float64,
                ensure_min_samples=0,
                input_name="sample_weight",
            )
            if given.shape not in ((), weights.shape):
                raise DospaError(f"sample_weight has the shape {given.shape}, not {weights.shape}")
            weights *= given
        if self.class_weight == "balanced" and not is_whole:
            raise DospaError("class_weight='balanced' needs all of y; give partial_fit a dict")
        self._class_weights = compute_class_weight(
            self.class_weight, classes=self.classes_, y=self.classes_[labels]
        )
        weights *= self._class_weights[labels]
        if not (np.isfinite(weights) & (weights >= 0)).all() or (is_whole and not weights.any()):
            raise DospaError("weights must be finite, none below zero, and not all zero")
        kept = np.flatnonzero(weights)
        return (X, labels, weights) if weights.all() else (X[kept], labels[kept], weights[kept])

    @contextlib.contextmanager
    def _unchanged_if_refused(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except Exception:
            self.__dict__ = before
            raise

    def _note_classes(self, labels: np.ndarray) -> None:
        self._seen_classes = self._seen_classes | np.isin(np.arange(len(self.classes_)), labels)

    def _warn_of_changes(self, fixed: dict[str, Any]) -> None:
        """Warn of each parameter that differs from its value in `fixed`, which training keeps."""
        for key, value in fixed.items():
            if getattr(self, key) not in (value, None):
                warn(f"partial_fit keeps {key}={value!r}; only fit can change it")

    def _is_first_call(self, classes: Any) -> bool:
        is_first = not hasattr(self, "classes_")
        if is_first and classes is None:
            raise DospaError("classes must be passed on the first call to partial_fit")
        return is_first

    @staticmethod
    def _pieces(X: Any, most: int = MAX_ROWS_AT_ONCE) -> Iterator[slice]:
        size = most if sparse.issparse(X) else min(most, rows_at_once(X.shape[1]))
        return (slice(start, min(start + size, X.shape[0])) for start in range(0, X.shape[0], size))

    def _votable_scores(self, X: Any, piece: slice) -> np.ndarray:
        with numbered(range(piece.start, piece.stop)):
            return self._pair_scores(X[piece])

    def _decide(self, X: Any) -> np.ndarray:
        """The one pair's score with two classes, and otherwise the tallies."""
        check_is_fitted(self)
        X = self._narrowed(validate_data(self, self._features_of(X), reset=False, **self._row_form))
        most = min(MAX_ROWS_AT_ONCE, _MAX_SCORES_AT_ONCE // len(self._pairs))
        scores = (self._votable_scores(X, piece) for piece in self._pieces(X, most))
        if len(self.classes_) == 2:
            margins = np.concatenate([-score[:, 0] for score in scores])
            is_sure = not self._seen_classes.all()
            return np.full_like(margins, 2 * self._seen_classes[1] - 1) if is_sure else margins
        return np.concatenate([self._pairs.tally(score, self._seen_classes).T for score in scores])

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Score the rows of `X`, an array or a sparse matrix of shape (row, feature).

        Returns:
            With two classes, one score for each row, which is positive for `classes_[1]`. With
            more, an array (row, class) of each class's votes plus a fraction that breaks ties.
        """
        decision = self._decide(X)
        return decision.astype(np.float64) if decision.ndim == 1 else decision / VOTE

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class of each row of `X`, by the vote of all pairs of classes.

        A class that training has not seen is never predicted.
        """
        decision = self._decide(X)
        return self.classes_[
            (decision > 0).astype(int) if decision.ndim == 1 else decision.argmax(axis=1)
        ]

    def save(self, path: PathLike) -> None:
        """Write the fitted model as a safetensors file, which `dospa.load_estimator` reads.

        Args:
            path: The file's path or URL. An existing file is replaced only if it is a saved
                estimator too.
        """
        check_is_fitted(self)
        parent, name = folder_and_name(path)
        if parent.exists(name) and tensor_file.kind_of(parent.read(name)) != "estimator":
            raise DospaError(f"{path} exists and is not a dospa estimator")
        parameters = {key: _plain(value) for key, value in self.get_params().items()}
        header = {
            "class": type(self).__name__,
            "parameters": parameters,
            "classes": self.classes_.tolist(),
            "seen_classes": self._seen_classes.tolist(),
            "n_features": self.n_features_in_,
            "feature_names": list(getattr(self, "feature_names_in_", ())),
            "schema": self._schema and self._schema.model_dump(mode="json"),
            "resolved": self._resolved(),
        }
        content = tensor_file.encode("estimator", header, {"fitted": self._arrays()})
        parent.write(name, content, durable=True)

    @classmethod
    def _from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        estimator = cls(**header["parameters"])
        if isinstance(estimator.class_weight, list):
            estimator.class_weight = dict(estimator.class_weight)
        estimator._schema = header["schema"] and Schema.parse(header["schema"])
        estimator._set_classes(np.array(header["classes"]))
        estimator._seen_classes = np.array(header["seen_classes"])
        estimator.n_features_in_ = header["n_features"]
        if header["feature_names"]:
            estimator.feature_names_in_ = np.array(header["feature_names"], object)
        estimator._restore(arrays, header["resolved"])
        return estimator


def _plain(value: Any) -> Any:
    if isinstance(value, np.random.RandomState):
        return None  # JSON cannot hold a generator, and the fitted model does not need it
    if isinstance(value, dict):  # JSON would turn the keys into text
        return [[_plain(key), _plain(own)] for key, own in value.items()]
    return value.item() if isinstance(value, np.generic) else value


def seed_of(random_state: Any) -> int:
    """A whole number stays as it is, so that it means what a run's `seed` does."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
