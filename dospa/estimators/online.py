"""What the passive-aggressive classifiers share: a run's learner, trained on arrays."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from dospa.errors import DospaError
from dospa.estimators.base import PairwiseClassifier
from dospa.features.base import USED
from dospa.features.raw import Pixels
from dospa.kernels.rows import Rows, aligned_copy
from dospa.learners.averaging import restore_state, trainer_of
from dospa.learners.base import Arrays, Setup
from dospa.learners.batch import Batch
from dospa.learners.pa.base import SOFT_MARGINS, PassiveAggressive
from dospa.learners.rows import SparsePacker, UsedFeaturePacker
from dospa.progress import warn
from dospa.settings import suggest


def used_columns(X: Any) -> np.ndarray:
    X = sparse.csr_array(X)
    return np.unique(X.indices[X.data != 0])


def spread_weights(weights: np.ndarray, places: np.ndarray, n_features: int) -> np.ndarray:
    """Weights for more features, where the others' are zero. The bias stays last."""
    spread = np.zeros((*weights.shape[:-1], n_features + 1), weights.dtype)
    spread[..., np.append(places, n_features)] = weights
    return spread


class OnlineClassifier(PairwiseClassifier):
    _dtypes = (np.float32, np.uint8)
    _learner_class: ClassVar[type[PassiveAggressive]]
    variant: str
    c: float | None
    normalize: bool
    bias: float | None
    average: bool | str
    passes: int
    _models: Arrays  # the snapshot of the state, once something has asked for it
    _used: np.ndarray | None = None  # the only columns that have weights, after a sparse start
    _largest_weight = 1.0  # of the rows so far

    def _rule(self) -> dict[str, Any]:
        """The learner's options that may change as it trains, from the parameters."""
        if self.c is not None and self.variant not in SOFT_MARGINS:
            warn(f"c has no effect on variant {self.variant!r}; choose 'pa1' or 'pa2'")
        return {"variant": self.variant, "c": self.c if self.variant in SOFT_MARGINS else None}

    def _start(self) -> dict[str, Any]:
        """The learner's options that are fixed when training starts, from the parameters."""
        return {}

    def _configure(self, options: dict[str, Any], features: Pixels) -> None:
        width = self.n_features_in_ if self._used is None else len(self._used)
        self._setup = Setup(
            width + 1, features.bias, len(self.classes_), sparse=self._used is not None
        )
        self._learner = self._learner_class.parse(options).resolved(self._setup)
        self._trainer, self._features = trainer_of(self._learner), features
        self._model_name()

    def _model_name(self) -> str:
        names = {True: "average", False: "last"} | {name: name for name in self._trainer.models}
        if self.average not in names:
            known = [str(name) for name in names]
            raise DospaError(f"unknown average {self.average!r}{suggest(str(self.average), known)}")
        return names[self.average]

    def _begin(self, X: Any) -> None:
        options = self._rule() | self._start()
        self._used = used_columns(X) if options.get("init") == "sparse" else None
        self._configure(options, Pixels.load(normalize=self.normalize, bias=self.bias))
        self._state = self._trainer.start_from(self._setup, self._pairs, self._first_weights())
        self._models = {}
        self.n_samples_seen_ = self.n_mistakes_ = 0
        self._largest_weight = 0.0 if self.class_weight is None else self._class_weights.max()

    def _first_weights(self) -> np.ndarray:
        return self._learner.first_weights(self._setup, self._pairs)

    def _go_on(self, X: Any) -> None:
        """Follow the parameters as they are now, and make room for any new columns."""
        options = self._learner.model_dump()
        fixed = {key: options[key] for key in ("rank", "init") if key in options}
        self._warn_of_changes(fixed | self._features.model_dump(exclude={"kind"}))
        if not self._state:  # a run's final models
            reached = self._models, self._seen, self.n_samples_seen_
            self._state = restore_state(self._learner, self._setup, self._pairs, *reached)
        if self._used is None or np.isin(new := used_columns(X), self._used).all():
            return self._configure(options | self._rule(), self._features)
        state, known = self._learner.export_state(self._setup, self._state), self._used
        self._used = np.union1d(known, new)
        self._configure(options | self._rule(), self._features)
        for key, array in state.items():
            if array.dtype == np.float32:  # the rest are counts and totals
                state[key] = spread_weights(array, self._used.searchsorted(known), len(self._used))
        self._state = self._learner.import_state(self._setup, state)

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and make `passes` passes over the rows in their order.

        Args:
            X: The examples, as an array or a sparse matrix of shape (row, feature).
            y: The class of each row. There may be 2 to 256 classes.
            sample_weight: A weight for each row, which is multiplied by its `class_weight`.

        Returns:
            The classifier itself.
        """
        if not (isinstance(self.passes, int | np.integer) and self.passes >= 1):
            raise DospaError(f"passes must be a whole number from 1 up, not {self.passes!r}")
        with self._unchanged_if_refused():
            data = self._weighted(*self._labelled(X, y, None, reset=True), sample_weight, True)
            self._begin(data[0])
        for _ in range(self.passes):
            self._learn(*data)
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one pass over more rows, with any new `variant`, `c`, `rate` or `class_weight`.

        How a stream is cut into calls changes no bit of the model, except with `init="sparse"`.

        Args:
            X: The examples, as an array or a sparse matrix of shape (row, feature).
            y: The class of each row.
            classes: All the classes that will ever occur. The first call needs them.
            sample_weight: A weight for each row, which is multiplied by its `class_weight`.

        Returns:
            The classifier itself.
        """
        is_first = self._is_first_call(classes)
        with self._unchanged_if_refused():
            data = self._weighted(*self._labelled(X, y, classes, is_first), sample_weight, False)
            (self._begin if is_first else self._go_on)(data[0])
        self._learn(*data)
        return self

    def _packer(self) -> Any:
        options = self._features.normalize, self._setup.bias
        if self._used is None:
            return SparsePacker(*options)
        return UsedFeaturePacker(*options, self._used, self.n_features_in_)

    def _rows(self, X: Any, packer: Any) -> Rows:
        if sparse.issparse(X) or self._used is not None:
            X = sparse.csr_array(X).astype(np.float32)
            X.sum_duplicates()
            if self._used is None:
                return packer.from_csr(X)
            X.eliminate_zeros()
        return packer(X, np.arange(X.shape[0]))

    def _importance(self, weights: np.ndarray | None, count: int) -> np.ndarray | None:
        """The rows' weights as the kernel takes them, or None if all are 1.

        A hard-margin step can only be shortened, so there a weight is divided by the largest
        so far.
        """
        if weights is None:
            if self._largest_weight <= 1:
                self._largest_weight = 1.0
                return None
            weights = np.ones(count)
        largest = np.maximum(np.maximum.accumulate(weights), self._largest_weight)
        self._largest_weight = float(largest.max(initial=self._largest_weight))
        return weights if self._learner.variant in SOFT_MARGINS else weights / largest

    def _learn(self, X: Any, labels: np.ndarray, weights: np.ndarray | None) -> None:
        for name, array in self._state.items():
            if array.ctypes.data % 64 or not array.flags.writeable:  # after unpickling
                self._state[name] = aligned_copy(array)
        self._models, packer = {}, self._packer()
        importance = self._importance(weights, len(labels))
        for piece in self._pieces(X):
            start, stop = self.n_samples_seen_, self.n_samples_seen_ + len(labels[piece])
            rows = self._rows(X[piece], packer)
            own = None if importance is None else importance[piece]
            batch = Batch(
                rows, labels[piece], np.arange(start, stop), self._pairs, start, stop, 0, own
            )
            self.n_mistakes_ += int(
                self._trainer.train(self._setup, self._state, batch)[:, 0].sum()
            )
            self.n_samples_seen_ = stop

    def _model(self) -> np.ndarray:
        check_is_fitted(self)
        if not self._models:
            snapshot = self._trainer.snapshot(
                self._setup, self._state, self._pairs, self.n_samples_seen_
            )
            self._models.update(snapshot)
        return self._models[self._model_name()]

    @property
    def weights_(self) -> np.ndarray:
        """The model that `average` names, for the pairs (0, 1), (0, 2), … of `classes_`.

        The last axis has a weight for each column of X, and then one for the bias. As in a run, a
        positive score speaks for the pair's first class.
        """
        model = self._model()
        return (
            model if self._used is None else spread_weights(model, self._used, self.n_features_in_)
        )

    def _pair_scores(self, X: Any) -> np.ndarray:
        return self._learner.score(
            self._setup, self._model(), self._pairs, self._rows(X, self._packer())
        )

    def _arrays(self) -> Arrays:
        counts = {"counts": np.array([self.n_samples_seen_, self.n_mistakes_])}
        counts |= {"largest_weight": np.array([self._largest_weight])}
        counts |= {} if self._used is None else {USED: self._used}
        if not self._state:
            return counts | self._models | {"seen": self._seen}
        return counts | self._learner.export_state(self._setup, self._state)

    def _resolved(self) -> dict[str, Any]:
        return {"learner": self._learner.model_dump(), "features": self._features.model_dump()}

    def _restore(self, arrays: Arrays, resolved: dict[str, Any]) -> None:
        self._used = arrays.pop(USED, None)
        self._largest_weight = float(arrays.pop("largest_weight", [1])[0])
        self._configure(resolved["learner"], Pixels.parse(resolved["features"]))
        self.n_samples_seen_, self.n_mistakes_ = arrays.pop("counts").tolist()
        if "last" in arrays:
            self._seen, self._state, self._models = arrays.pop("seen"), {}, arrays
        else:
            self._state, self._models = self._learner.import_state(self._setup, arrays), {}
