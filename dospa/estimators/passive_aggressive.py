"""Linear and difference-of-squares PA as scikit-learn classifiers."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from dospa.data.source import Sparsity
from dospa.data.store.shards import crc
from dospa.errors import DospaError
from dospa.estimators.lengths import LENGTHS
from dospa.estimators.online import OnlineClassifier
from dospa.features.base import USED
from dospa.features.raw import Raw
from dospa.kernels.rows import aligned_copy
from dospa.kernels.steps import Importance
from dospa.learners.pa.base import SOFT_MARGINS
from dospa.learners.pa.dos_model import DoSModel
from dospa.learners.registry import join_name, make_entry
from dospa.progress import warn
from dospa.settings import suggest

_DEFAULT_SCALE = 0.3  # chosen on validation
_SIGNS = {"ovo": -1, "ovr": 1}  # of `coef_`, against `weights_`
_REQUIRED = ("rank", "variant")  # None stands for a default in the other options
_LARGEST_WEIGHT = "estimator.largest_weight"  # its key in a state: among each part's rows so far


def _seed_of(random_state: Any) -> int:
    """A whole number stays as it is, so that it means what a run's `seed` does."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def _used_columns(X: Any) -> np.ndarray:
    X = sparse.csr_array(X)
    return np.unique(X.indices[X.data != 0])


def _spread(weights: np.ndarray, places: np.ndarray, n_features: int) -> np.ndarray:
    """Weights for more features, where the others' are zero. The bias stays last."""
    spread = np.zeros((*weights.shape[:-1], n_features + 1), weights.dtype)
    spread[..., np.append(places, n_features)] = weights
    return spread


@dataclass(eq=False, repr=False, kw_only=True)
class _PAClassifier(OnlineClassifier):
    """Turns its parameters into a run's learner and features."""

    _kind: ClassVar[str]
    variant: str = "pa"
    c: float | None = None
    normalize: bool | None = None
    bias: float | None = None
    average: bool | str = True
    passes: int | None = None
    shuffle: bool = True
    random_state: Any = 0
    class_weight: Any = None
    multiclass: str = "ovo"

    def _rule(self) -> dict[str, Any]:
        """The learner's options that may change as it trains."""
        if self.c is not None and self.variant not in SOFT_MARGINS:
            warn(f"c has no effect on variant {self.variant!r}; choose 'pa1' or 'pa2'")
        return {"variant": self.variant, "c": self.c if self.variant in SOFT_MARGINS else None}

    def _start(self) -> dict[str, Any]:
        """The learner's options that are fixed when training starts."""
        return {}

    def _set_learner(self, options: dict[str, Any]) -> None:
        """The learner's name spells out every option, so it changes only if they do."""
        given = (options | self._rule()).items()
        name = join_name(self._kind, {k: v for k, v in given if v is not None or k in _REQUIRED})
        self._setup = self._fitted.setup
        if name != self._fitted.name:
            self._update(entry=make_entry(name, options.get("seed", 0), self._setup))
        self._model_name()

    def _set_used(self, used: np.ndarray) -> None:
        """Only these columns have weights, as on a sparse store."""
        checksum = crc(used.astype("<i4").tobytes())
        sparsity = Sparsity(used_features=len(used), used_crc32c=checksum, block_entries=0)
        info = self._fitted.info.model_copy(update={"sparsity": sparsity})
        self._update(info=info, fitted={USED: used})

    def _model_name(self) -> str:
        names = {True: "average", False: "last"} | {m: m for m in self._fitted.entry.models}
        if self.average not in names:
            known = [str(name) for name in names]
            raise DospaError(f"unknown average {self.average!r}{suggest(str(self.average), known)}")
        return names[self.average]

    def _begin(self, X: Any) -> None:
        self._update(features=Raw.load(normalize=self.normalize or False, bias=self.bias))
        if (options := self._start()).get("init") == "sparse":
            self._set_used(_used_columns(X))
        self._set_learner(options)
        self._state = self._fitted.entry.trainer.start(self._setup, self._problem)
        of_sides = np.append(self._class_weights, self._class_weights.max())  # last is "the rest"
        largest = of_sides[self._problem.array].max(axis=1)
        self._state[_LARGEST_WEIGHT] = largest * (self.class_weight is not None)
        if self.normalize is None:
            self._state[LENGTHS] = np.empty(0)

    def _go_on(self, X: Any) -> None:
        super()._go_on(X)
        learner, known = self._fitted.entry.learner, self._fitted.fitted.get(USED)
        fixed = learner.model_dump(include={"rank", "init"})
        self._warn_of_changes(fixed | {"bias": self._setup.bias})
        if known is not None and not np.isin(new := _used_columns(X), known).all():
            self._set_used(used := np.union1d(known, new))
            state = learner.export_state(self._setup, self._state)
            for key, array in state.items():
                if array.dtype == np.float32:  # the rest are counts and totals
                    state[key] = _spread(array, used.searchsorted(known), len(used))
            self._state = learner.import_state(self._fitted.setup, state)
        self._set_learner(self._fitted.entry.options)

    def _orders(self, n_rows: int) -> Iterator[np.ndarray]:
        passes = self.passes
        if passes is None:  # chosen on validation
            passes = min(50, max(5, -(-20_000 // n_rows)))
        if not (isinstance(passes, int | np.integer) and passes >= 1):
            raise DospaError(f"passes must be a whole number from 1 up, not {passes!r}")
        random = np.random.RandomState(_seed_of(self.random_state))
        for _ in range(passes):
            yield random.permutation(n_rows) if self.shuffle else np.arange(n_rows)

    def _learn(self, X: Any, labels: np.ndarray, weights: Any, is_fit: bool) -> None:
        for key, array in self._state.items():
            if array.ctypes.data % 64 or not array.flags.writeable:  # after unpickling
                self._state[key] = aligned_copy(array)
        largest = self._state.setdefault(_LARGEST_WEIGHT, np.ones(len(self._problem)))
        if weights is None and (largest <= 1).all():  # the kernel is faster without weights
            largest[:], importance = 1, None
        else:
            importance = Importance(np.ones(len(labels)) if weights is None else weights, largest)
        orders = self._orders(len(labels)) if is_fit else [np.arange(len(labels))]
        self._make_passes(X, labels, orders, importance)

    @property
    def weights_(self) -> np.ndarray:
        """The model that `average` names, with the parts on its first axis.

        The last axis has a weight for each column of X, and then one for the bias. As in a run, a
        positive score speaks for the part's first class. The weights apply to X as it is, or with
        `normalize=True` to its unit rows.
        """
        weights = self._without_unit(self._models()[self._model_name()])
        used = self._fitted.fitted.get(USED)
        return weights if used is None else _spread(weights, used, self.n_features_in_)


class LinearPAClassifier(_PAClassifier):
    """A linear passive-aggressive classifier (Crammer et al., 2006).

    How a stream is cut into calls of `partial_fit` changes no bit of the model.

    Args:
        variant: `"pa"` has a hard margin. `"pa1"` and `"pa2"` have soft ones, for noisy labels.
        c: The cost of slack in `"pa1"` and `"pa2"`, by default 0.3.
        normalize: By default all rows are divided by one number, the median length of the first
            1,024. True scales each row to unit length, as a run does. False leaves them alone.
        bias: The constant that is appended to each row after that. By default it is 1, or 0.1 with
            `normalize=True`.
        average: The model that predicts, which is `"last"`, `"naive"`, `"average"` or `"tail"`.
            True means `"average"`, and False means `"last"`.
        passes: How often `fit` goes over the rows. By default that is enough to take 20,000
            rows, but from 5 to 50.
        shuffle: Whether `fit` takes the rows in a new random order in each pass.
        random_state: A seed, a `RandomState` or None, for that order.
        class_weight: A dict with a weight for each class, or `"balanced"`. With `"pa1"` and
            `"pa2"`, a row's weight multiplies its `c`. Other variants shorten the row's step to
            its share of the part's largest weight so far. A weight of 0 drops the row.
        multiclass: The binary classifiers, or *parts*. `"ovo"` has one for each pair of up to
            1,024 classes: (0, 1), (0, 2), … `"ovr"` has one for each of up to 10,000 classes,
            against the rest. Two classes always make one part.

    Attributes:
        classes_: The labels of the classes.
        n_features_in_: The number of columns of `X`.

    Examples:
        >>> X, y = [[1, 0], [0, 1]] * 5, ["x", "y"] * 5
        >>> LinearPAClassifier().fit(X, y).predict([[3, 1]]).tolist()
        ['x']
    """

    _kind = "linear"

    @property
    def coef_(self) -> np.ndarray:
        """The weights (part, feature), for X as it is, or with `normalize=True` for its unit rows.

        The signs are those of scikit-learn's linear classifiers and `OneVsOneClassifier`: a
        positive score speaks for a pair's second class, or for the one class against the rest.
        """
        return _SIGNS[self._problem.kind] * self.weights_[:, :-1]

    @property
    def intercept_(self) -> np.ndarray:
        """The constant term of each part's score, with the same sign convention as `coef_`."""
        return _SIGNS[self._problem.kind] * self.weights_[:, -1] * self._setup.bias


@dataclass(eq=False, repr=False)
class DoSClassifier(_PAClassifier):
    """A difference-of-squares passive-aggressive classifier (Saul, 2021).

    Each part scores a row `z` as `‖Uz‖² − ‖Vz‖²`. It has the attributes of `LinearPAClassifier`,
    with `models_` in place of `coef_` and `intercept_`. Its `normalize`, `bias`, `average`,
    `passes`, `shuffle`, `class_weight` and `multiclass` are the same too.

    Args:
        rank: The number of rows of `U`, and of `V`.
        random_state: A seed, a `RandomState` or None, for the starting factors and the order of
            `fit`. A whole number gives the factors of a run with that `seed`.
        scale: The approximate size of `‖Uz‖` and `‖Vz‖` at the start. By default it is 0.3, or 1
            if `normalize` is given.
        variant: `"pa"`, `"pa1"` or `"pa2"`, as in `LinearPAClassifier`, or one of dospa's own
            rules. `"sgd"` is a gradient step on the hinge loss, and `"polyak"` and `"flow"` are
            forms of it that need no rate.
        c: The cost of slack in `"pa1"` and `"pa2"`, by default 0.01.
        rate: The size of the `"sgd"` step, above 0 and at most 1. By default it is 0.15.
        init: `"dense"`, or `"sparse"` for data such as text, which starts as runs on sparse stores
            do. Only the columns that training uses then cost time and memory, and those that are
            new in a later call start at zero, so there the cuts of a stream matter.

    Examples:
        >>> X, same_sign = [[1, 1], [1, -1], [-1, -1], [-1, 1]] * 20, [True, False] * 40
        >>> DoSClassifier(rank=2).fit(X, same_sign).predict([[-2, -3], [2, -3]]).tolist()
        [True, False]
    """

    _kind = "dos"

    rank: int = 8
    _: KW_ONLY
    scale: float | None = None
    rate: float | None = None
    init: str = "dense"

    def _rule(self) -> dict[str, Any]:
        if self.rate is not None and self.variant != "sgd":
            warn(f"rate has no effect on variant {self.variant!r}; choose 'sgd'")
        return super()._rule() | {"rate": self.rate if self.variant == "sgd" else None}

    def _start(self) -> dict[str, Any]:
        seed = _seed_of(self.random_state)
        scale = _DEFAULT_SCALE if self.scale is None and self.normalize is None else self.scale
        return {"rank": self.rank, "seed": seed, "scale": scale, "init": self.init}

    @property
    def models_(self) -> list[DoSModel]:
        """The same model as `weights_`, as one `DoSModel` for each part."""
        return [DoSModel(*factors) for factors in self.weights_]
