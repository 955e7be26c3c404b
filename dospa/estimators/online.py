"""What the passive-aggressive classifiers share: a run's learner, trained on arrays."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from dospa.errors import DospaError
from dospa.estimators.base import PairwiseClassifier, seed_of
from dospa.estimators.lengths import RunningUnit, in_units, row_lengths
from dospa.features.base import USED
from dospa.features.raw import Raw
from dospa.kernels.rows import Rows, aligned_copy
from dospa.kernels.steps import Importance
from dospa.learners.averaging import restore_state, trainer_of
from dospa.learners.base import Arrays, Setup
from dospa.learners.batch import Batch
from dospa.learners.pa.base import SOFT_MARGINS, PassiveAggressive
from dospa.learners.rows import SparsePacker, UsedFeaturePacker, refuse_long_rows, with_lengths
from dospa.progress import warn
from dospa.settings import suggest


def default_passes(n_rows: int) -> int:
    """Enough to take 20,000 rows, but from 5 to 50. Chosen on validation."""
    return min(50, max(5, -(-20_000 // n_rows)))


def used_columns(X: Any) -> np.ndarray:
    X = sparse.csr_array(X)
    return np.unique(X.indices[X.data != 0])


def spread_weights(weights: np.ndarray, places: np.ndarray, n_features: int) -> np.ndarray:
    """Weights for more features, where the others' are zero. The bias stays last."""
    spread = np.zeros((*weights.shape[:-1], n_features + 1), weights.dtype)
    spread[..., np.append(places, n_features)] = weights
    return spread


class OnlineClassifier(PairwiseClassifier):
    _learner_class: ClassVar[type[PassiveAggressive]]
    variant: str
    c: float | None
    normalize: bool | None
    bias: float | None
    average: bool | str
    passes: int | None
    shuffle: bool
    random_state: Any
    _models: Arrays  # the snapshot of the state, once something has asked for it
    _used: np.ndarray | None = None  # the only columns that have weights, after a sparse start
    _unit: RunningUnit | None = None  # with `normalize=None`
    _largest_weight: np.ndarray  # among each pair's rows so far

    def _rule(self) -> dict[str, Any]:
        """The learner's options that may change as it trains, from the parameters."""
        if self.c is not None and self.variant not in SOFT_MARGINS:
            warn(f"c has no effect on variant {self.variant!r}; choose 'pa1' or 'pa2'")
        return {"variant": self.variant, "c": self.c if self.variant in SOFT_MARGINS else None}

    def _start(self) -> dict[str, Any]:
        """The learner's options that are fixed when training starts, from the parameters."""
        return {}

    def _configure(self, options: dict[str, Any], features: Raw) -> None:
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
        self._unit = RunningUnit(np.empty(0)) if self.normalize is None else None
        self._configure(options, Raw.load(normalize=self.normalize or False, bias=self.bias))
        self._state = self._trainer.start(self._setup, self._pairs)
        self._models = {}
        self.n_samples_seen_ = self.n_mistakes_ = 0
        of_pairs = self._class_weights[self._pairs.array].max(axis=1)
        self._largest_weight = np.zeros(len(of_pairs)) if self.class_weight is None else of_pairs

    def _go_on(self, X: Any) -> None:
        """Follow the parameters as they are now, and make room for any new columns."""
        options = self._learner.model_dump()
        fixed: dict[str, Any] = {key: options[key] for key in ("rank", "init") if key in options}
        fixed["normalize"] = None if self._unit else self._features.normalize
        self._warn_of_changes(fixed | {"bias": self._features.bias})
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
        """Start afresh, and make `passes` passes over the rows, each in a new order if `shuffle`.

        Args:
            X: The examples, as an array or a sparse matrix of shape (row, feature).
            y: The class of each row. There may be 2 to 256 classes.
            sample_weight: A weight for each row, which is multiplied by its `class_weight`.

        Returns:
            The classifier itself.
        """
        passes = self.passes
        if not (passes is None or (isinstance(passes, int | np.integer) and passes >= 1)):
            raise DospaError(f"passes must be a whole number from 1 up, not {passes!r}")
        with self._unchanged_if_refused():
            given, labels = self._labelled(X, y, None, reset=True)
            data, labels, weights = self._weighted(given, labels, sample_weight, True)
            self._begin(data)
            self._refuse_long_rows(given)
            random = np.random.RandomState(seed_of(self.random_state))
        count, lengths = len(labels), self._lengths(data)
        for _ in range(passes or default_passes(count)):
            order = random.permutation(count) if self.shuffle else np.arange(count)
            self._learn(data, labels, weights, lengths, order)
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one pass over more rows, in their order.

        A new `variant`, `c`, `rate` or `class_weight` takes effect.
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
            given, labels = self._labelled(X, y, classes, is_first)
            data, labels, weights = self._weighted(given, labels, sample_weight, False)
            (self._begin if is_first else self._go_on)(data)
            self._refuse_long_rows(given)
        self._learn(data, labels, weights, self._lengths(data), np.arange(len(labels)))
        return self

    def _refuse_long_rows(self, X: Any) -> None:
        """Before any training, so that a refused call changes nothing."""
        if not (self._unit or self._features.normalize):
            refuse_long_rows(row_lengths(X) ** 2)

    def _lengths(self, X: Any) -> np.ndarray | None:
        return row_lengths(X) if self._unit else None

    def _packer(self) -> Any:
        options = bool(self._unit) or self._features.normalize, self._setup.bias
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

    def _importance(self, weights: np.ndarray | None, count: int) -> Importance | None:
        """The rows' weights as the kernel takes them, or None if all are 1.

        A hard-margin step can only be shortened, so there the kernel divides a weight by the pair's
        largest so far.
        """
        largest = self._largest_weight = self._largest_weight.copy()  # it may be read-only
        if weights is None:
            if (largest <= 1).all():
                largest[:] = 1
                return None
            weights = np.ones(count)
        if len(largest) == len(self._pairs):
            return Importance(weights, largest)
        # A file of format 2 has one largest weight, which its pairs go on sharing.
        shared = np.maximum(np.maximum.accumulate(weights), largest)
        largest[:] = shared[-1]
        own = weights if self._learner.variant in SOFT_MARGINS else weights / shared
        return Importance(own, np.ones(len(self._pairs)))

    def _learn(
        self, X: Any, labels: np.ndarray, weights: Any, lengths: Any, order: np.ndarray
    ) -> None:
        """One pass over the rows in this order. `weights` and `lengths` may be None."""
        for name, array in self._state.items():
            if array.ctypes.data % 64 or not array.flags.writeable:  # after unpickling
                self._state[name] = aligned_copy(array)
        self._models, packer = {}, self._packer()
        self._note_classes(labels)
        for piece in self._pieces(X):
            chosen = order[piece]
            start, stop = self.n_samples_seen_, self.n_samples_seen_ + len(chosen)
            rows = self._rows(X[chosen], packer)
            if self._unit:
                rows = with_lengths(rows, self._unit.measure(lengths[chosen]))
            own = self._importance(None if weights is None else weights[chosen], len(chosen))
            batch = Batch(
                rows, labels[chosen], np.arange(start, stop), self._pairs, start, stop, 0, own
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
        positive score speaks for the pair's first class. The weights apply to X as it is, or with
        `normalize=True` to its unit rows.
        """
        model = self._model()
        if self._unit:
            model = model / np.append(np.full(self._setup.width - 1, self._unit.value), 1)
        return (
            model if self._used is None else spread_weights(model, self._used, self.n_features_in_)
        )

    def _pair_scores(self, X: Any) -> np.ndarray:
        rows = self._rows(X, self._packer())
        if self._unit:
            rows = with_lengths(rows, in_units(row_lengths(X), self._unit.value))
        return self._learner.score(self._setup, self._model(), self._pairs, rows)

    def _arrays(self) -> Arrays:
        counts = {"counts": np.array([self.n_samples_seen_, self.n_mistakes_])}
        counts |= {"largest_weight": self._largest_weight}
        counts |= {} if self._used is None else {USED: self._used}
        counts |= {"lengths": self._unit.sample} if self._unit else {}
        if not self._state:
            return counts | self._models | {"seen": self._seen}
        return counts | self._learner.export_state(self._setup, self._state)

    def _resolved(self) -> dict[str, Any]:
        return {"learner": self._learner.model_dump(), "features": self._features.model_dump()}

    def _restore(self, arrays: Arrays, resolved: dict[str, Any]) -> None:
        self._used = arrays.pop(USED, None)
        self._unit = RunningUnit(arrays.pop("lengths")) if "lengths" in arrays else None
        self._largest_weight = arrays.pop("largest_weight")
        self._configure(resolved["learner"], Raw.parse(resolved["features"]))
        self.n_samples_seen_, self.n_mistakes_ = arrays.pop("counts").tolist()
        if "last" in arrays:
            self._seen, self._state, self._models = arrays.pop("seen"), {}, arrays
        else:
            self._state, self._models = self._learner.import_state(self._setup, arrays), {}
