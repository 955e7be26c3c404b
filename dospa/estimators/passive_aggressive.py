"""Linear and difference-of-squares PA as scikit-learn classifiers."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from dospa.errors import DospaError
from dospa.estimators.base import PairwiseClassifier, seed_of
from dospa.features.raw import Pixels
from dospa.kernels.rows import Rows, aligned_copy
from dospa.learners.averaging import restore_state, trainer_of
from dospa.learners.base import Arrays, Setup
from dospa.learners.batch import Batch
from dospa.learners.pa.base import SOFT_MARGINS, PassiveAggressive
from dospa.learners.pa.dos import DoS
from dospa.learners.pa.dos_model import DoSModel
from dospa.learners.pa.linear import Linear
from dospa.learners.rows import SparsePacker
from dospa.settings import suggest


class _PassiveAggressiveClassifier(PairwiseClassifier):
    _dtypes = (np.float32, np.uint8)
    _learner_class: ClassVar[type[PassiveAggressive]]
    variant: str
    c: float | None
    normalize: bool
    bias: float | None
    average: bool | str
    passes: int
    _models: Arrays  # the snapshot of the state, once something has asked for it

    def _options(self) -> dict[str, Any]:
        """The learner's options, from the parameters."""
        return {"variant": self.variant, "c": self.c if self.variant in SOFT_MARGINS else None}

    def _configure(self, options: dict[str, Any], features: Pixels) -> None:
        self._setup = Setup(self.n_features_in_ + 1, features.bias, len(self.classes_))
        self._learner = self._learner_class.parse(options).resolved(self._setup)
        self._trainer, self._features = trainer_of(self._learner), features
        self._model_name()

    def _model_name(self) -> str:
        names = {True: "average", False: "last"} | {name: name for name in self._trainer.models}
        if self.average not in names:
            known = [str(name) for name in names]
            raise DospaError(f"unknown average {self.average!r}{suggest(str(self.average), known)}")
        return names[self.average]

    def _begin(self) -> None:
        self._configure(self._options(), Pixels.load(normalize=self.normalize, bias=self.bias))
        self._state, self._models = self._trainer.start(self._setup, self._pairs), {}
        self.n_samples_seen_ = self.n_mistakes_ = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh, and make `passes` passes over the rows in their order."""
        if not (isinstance(self.passes, int | np.integer) and self.passes >= 1):
            raise DospaError(f"passes must be a whole number from 1 up, not {self.passes!r}")
        X, labels = self._labelled(X, y, None, reset=True)
        self._begin()
        for _ in range(self.passes):
            self._learn(X, labels)
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Go on with more rows. How a stream is cut into calls changes no bit of the model."""
        is_first = self._is_first_call(classes)
        X, labels = self._labelled(X, y, classes, reset=is_first)
        if is_first:
            self._begin()
        elif not self._state:  # a run's final models
            reached = self._models, self._seen, self.n_samples_seen_
            self._state = restore_state(self._learner, self._setup, self._pairs, *reached)
        self._learn(X, labels)
        return self

    def _rows(self, X: Any, packer: SparsePacker | None = None) -> Rows:
        packer = packer or SparsePacker(self._features.normalize, self._setup.bias)
        if not sparse.issparse(X):
            return packer(X, np.arange(len(X)))
        X = X.astype(np.float32)
        X.sum_duplicates()
        return packer.from_csr(X)

    def _learn(self, X: Any, labels: np.ndarray) -> None:
        for name, array in self._state.items():
            if array.ctypes.data % 64 or not array.flags.writeable:  # after unpickling
                self._state[name] = aligned_copy(array)
        self._models, packer = {}, SparsePacker(self._features.normalize, self._setup.bias)
        for piece in self._pieces(X):
            start, stop = self.n_samples_seen_, self.n_samples_seen_ + len(labels[piece])
            rows = self._rows(X[piece], packer)
            batch = Batch(rows, labels[piece], np.arange(start, stop), self._pairs, start, stop)
            self.n_mistakes_ += int(
                self._trainer.train(self._setup, self._state, batch)[:, 0].sum()
            )
            self.n_samples_seen_ = stop

    @property
    def weights_(self) -> np.ndarray:
        """The model that `average` names, for the pairs (0, 1), (0, 2), … of `classes_`.

        It is laid out as in a run: a positive score speaks for the pair's first class.
        """
        check_is_fitted(self)
        if not self._models:
            snapshot = self._trainer.snapshot(
                self._setup, self._state, self._pairs, self.n_samples_seen_
            )
            self._models.update(snapshot)
        return self._models[self._model_name()]

    def _pair_scores(self, X: Any) -> np.ndarray:
        return self._learner.score(self._setup, self.weights_, self._pairs, self._rows(X))

    def _arrays(self) -> Arrays:
        counts = {"counts": np.array([self.n_samples_seen_, self.n_mistakes_])}
        if not self._state:
            return counts | self._models | {"seen": self._seen}
        return counts | self._learner.export_state(self._setup, self._state)

    def _resolved(self) -> dict[str, Any]:
        return {"learner": self._learner.model_dump(), "features": self._features.model_dump()}

    def _restore(self, arrays: Arrays, resolved: dict[str, Any]) -> None:
        self._configure(resolved["learner"], Pixels.parse(resolved["features"]))
        self.n_samples_seen_, self.n_mistakes_ = arrays.pop("counts").tolist()
        if "last" in arrays:
            self._seen, self._state, self._models = arrays.pop("seen"), {}, arrays
        else:
            self._state, self._models = self._learner.import_state(self._setup, arrays), {}


class LinearPAClassifier(_PassiveAggressiveClassifier):
    """Linear passive-aggressive learning (Crammer et al., 2006), one-vs-one.

    Parameters
    ----------
    variant : "pa", "pa1" or "pa2"
        The hard margin, or a soft one for noisy labels.
    c : float or None
        The cost of slack in "pa1" and "pa2": by default 0.3, and 0.01 for DoS.
    normalize : bool
        Scale each row to unit length. Turn it off where the length of a row carries its class.
    bias : float or None
        The constant that is appended to each row: by default 0.1 if they are normalized, else 1.
    average : bool, "last", "naive", "average" or "tail"
        The model that predicts. True is "average" and False is "last".
    passes : int
        How often `fit` goes over the rows. It does not shuffle them.

    Examples
    --------
    >>> LinearPAClassifier().fit([[1, 0], [0, 1]] * 5, ["x", "y"] * 5).predict([[3, 1]]).tolist()
    ['x']
    """

    _learner_class = Linear

    def __init__(
        self,
        *,
        variant: str = "pa",
        c: float | None = None,
        normalize: bool = True,
        bias: float | None = None,
        average: bool | str = True,
        passes: int = 1,
    ) -> None:
        self.variant, self.c = variant, c
        self.normalize, self.bias, self.average, self.passes = normalize, bias, average, passes

    @property
    def coef_(self) -> np.ndarray:
        """For each pair, with scikit-learn's sign: positive speaks for the second class."""
        return -self.weights_[:, :-1]

    @property
    def intercept_(self) -> np.ndarray:
        return -self.weights_[:, -1] * self._setup.bias


class DoSClassifier(_PassiveAggressiveClassifier):
    """Difference-of-squares passive-aggressive learning (Saul, 2021), one-vs-one.

    Parameters
    ----------
    rank : int
        The number of rows of `U`, and of `V`, in the score `‖Uz‖² − ‖Vz‖²`.
    random_state : int, RandomState or None
        For the starting factors. A whole number gives those of a run with that `seed`.
    scale : float
        About the starting size of `‖Uz‖` and `‖Vz‖`.
    variant : "pa", "pa1", "pa2", "sgd", "polyak" or "flow"
        The first three are as in `LinearPAClassifier`. The rest are not Saul's rule but dospa's
        own: a gradient step on the hinge loss, and two forms of it that need no rate.
    rate : float or None
        The size of the "sgd" step, above 0 and at most 1: by default 0.15.
    c, normalize, bias, average, passes
        As in `LinearPAClassifier`.

    Examples
    --------
    >>> X, same_sign = [[1, 1], [1, -1], [-1, -1], [-1, 1]] * 20, [True, False] * 40
    >>> DoSClassifier(rank=2).fit(X, same_sign).predict([[-2, -3], [2, -3]]).tolist()
    [True, False]
    """

    _learner_class = DoS

    def __init__(
        self,
        rank: int = 8,
        *,
        random_state: Any = 0,
        scale: float = 1.0,
        variant: str = "pa",
        c: float | None = None,
        normalize: bool = True,
        bias: float | None = None,
        average: bool | str = True,
        passes: int = 1,
        rate: float | None = None,
    ) -> None:
        self.rank, self.random_state, self.scale = rank, random_state, scale
        self.variant, self.c, self.rate = variant, c, rate
        self.normalize, self.bias, self.average, self.passes = normalize, bias, average, passes

    def _options(self) -> dict[str, Any]:
        own = {"rank": self.rank, "seed": seed_of(self.random_state), "scale": self.scale}
        return super()._options() | own | {"rate": self.rate if self.variant == "sgd" else None}

    @property
    def models_(self) -> list[DoSModel]:
        """`weights_` as one `DoSModel` for each pair."""
        return [DoSModel(*factors) for factors in self.weights_]
