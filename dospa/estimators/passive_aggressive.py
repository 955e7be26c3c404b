"""Linear and difference-of-squares PA as scikit-learn classifiers."""

from typing import Any

import numpy as np

from dospa.estimators.base import seed_of
from dospa.estimators.online import OnlineClassifier
from dospa.learners.pa.dos import DoS
from dospa.learners.pa.dos_model import DoSModel
from dospa.learners.pa.linear import Linear
from dospa.progress import warn


class LinearPAClassifier(OnlineClassifier):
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
    class_weight : dict, "balanced" or None
        Multiplies `sample_weight`. With "pa1" and "pa2", a row's weight multiplies its `c`. Other
        variants shorten its step to its share of the largest weight so far. A weight of 0 drops it.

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
        class_weight: Any = None,
    ) -> None:
        self.variant, self.c, self.class_weight = variant, c, class_weight
        self.normalize, self.bias, self.average, self.passes = normalize, bias, average, passes

    def _first_weights(self) -> np.ndarray:
        """The bias moves slowly, so it starts on the side of the class with more weight."""
        weights = super()._first_weights()
        first, second = self._class_weights[self._pairs.array.T]
        if self._setup.bias:
            score = (first - second) / np.maximum(first + second, 1e-300)
            weights[:, -1] = score / self._setup.bias
        return weights

    @property
    def coef_(self) -> np.ndarray:
        """For each pair, weights for the rows after `normalize` has scaled them to unit length.

        Positive speaks for the pair's second class, as in scikit-learn's binary classifiers and in
        the estimators of its `OneVsOneClassifier`. Past two classes, `SVC` has the opposite sign.
        """
        return -self.weights_[:, :-1]

    @property
    def intercept_(self) -> np.ndarray:
        return -self.weights_[:, -1] * self._setup.bias


class DoSClassifier(OnlineClassifier):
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
    init : "dense" or "sparse"
        "sparse" is the start of runs on sparse stores, for data such as text. Only columns that
        training uses then cost time and memory. Those that are new in a later call start at zero.
    c, normalize, bias, average, passes, class_weight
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
        init: str = "dense",
        class_weight: Any = None,
    ) -> None:
        self.init, self.class_weight = init, class_weight
        self.rank, self.random_state, self.scale = rank, random_state, scale
        self.variant, self.c, self.rate = variant, c, rate
        self.normalize, self.bias, self.average, self.passes = normalize, bias, average, passes

    def _rule(self) -> dict[str, Any]:
        if self.rate is not None and self.variant != "sgd":
            warn(f"rate has no effect on variant {self.variant!r}; choose 'sgd'")
        return super()._rule() | {"rate": self.rate if self.variant == "sgd" else None}

    def _start(self) -> dict[str, Any]:
        seed = seed_of(self.random_state)
        return {"rank": self.rank, "seed": seed, "scale": self.scale, "init": self.init}

    @property
    def models_(self) -> list[DoSModel]:
        """`weights_` as one `DoSModel` for each pair."""
        return [DoSModel(*factors) for factors in self.weights_]
