"""Linear and difference-of-squares PA as scikit-learn classifiers."""

from typing import Any

import numpy as np

from dospa.estimators.base import seed_of
from dospa.estimators.online import OnlineClassifier
from dospa.learners.pa.dos import DoS
from dospa.learners.pa.dos_model import DoSModel
from dospa.learners.pa.linear import Linear
from dospa.progress import warn

_DEFAULT_SCALE = 0.3  # chosen on validation


class LinearPAClassifier(OnlineClassifier):
    """A linear passive-aggressive classifier (Crammer et al., 2006) for each pair of classes.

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
            its share of the pair's largest weight so far. A weight of 0 drops the row.

    Attributes:
        classes_: The labels of the classes.
        n_features_in_: The number of columns of `X`.
        n_samples_seen_: How many rows it has trained on, counting every pass.
        n_mistakes_: The mistakes made in training, summed over the pairs of classes.

    Examples:
        >>> X, y = [[1, 0], [0, 1]] * 5, ["x", "y"] * 5
        >>> LinearPAClassifier().fit(X, y).predict([[3, 1]]).tolist()
        ['x']
    """

    _learner_class = Linear

    def __init__(
        self,
        *,
        variant: str = "pa",
        c: float | None = None,
        normalize: bool | None = None,
        bias: float | None = None,
        average: bool | str = True,
        passes: int | None = None,
        shuffle: bool = True,
        random_state: Any = 0,
        class_weight: Any = None,
    ) -> None:
        self.variant, self.c, self.class_weight = variant, c, class_weight
        self.shuffle, self.random_state = shuffle, random_state
        self.normalize, self.bias, self.average, self.passes = normalize, bias, average, passes

    @property
    def coef_(self) -> np.ndarray:
        """The weights (pair, feature), for X as it is, or with `normalize=True` for its unit rows.

        A positive score speaks for the pair's second class, as in scikit-learn's binary classifiers
        and its `OneVsOneClassifier`. With more than two classes, `SVC` has the opposite sign.
        """
        return -self.weights_[:, :-1]

    @property
    def intercept_(self) -> np.ndarray:
        """The constant term of each pair's score, with the same sign convention as `coef_`."""
        return -self.weights_[:, -1] * self._setup.bias


class DoSClassifier(OnlineClassifier):
    """A difference-of-squares passive-aggressive classifier (Saul, 2021) for each pair of classes.

    It scores a row `z` as `‖Uz‖² − ‖Vz‖²`.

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
        normalize: How rows are scaled, as in `LinearPAClassifier`.
        bias: The constant that is appended to each row after that. By default it is 1, or 0.1 with
            `normalize=True`.
        average: The model that predicts, which is `"last"`, `"naive"`, `"average"` or `"tail"`.
            True means `"average"`, and False means `"last"`.
        passes: How often `fit` goes over the rows. By default that is enough to take 20,000
            rows, but from 5 to 50.
        shuffle: Whether `fit` takes the rows in a new random order in each pass.
        rate: The size of the `"sgd"` step, above 0 and at most 1. By default it is 0.15.
        init: `"dense"`, or `"sparse"` for data such as text, which starts as runs on sparse stores
            do. Only the columns that training uses then cost time and memory, and those that are
            new in a later call start at zero.
        class_weight: A dict with a weight for each class, or `"balanced"`. It acts as in
            `LinearPAClassifier`.

    Attributes:
        classes_: The labels of the classes.
        n_features_in_: The number of columns of `X`.
        n_samples_seen_: How many rows it has trained on, counting every pass.
        n_mistakes_: The mistakes made in training, summed over the pairs of classes.

    Examples:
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
        scale: float | None = None,
        variant: str = "pa",
        c: float | None = None,
        normalize: bool | None = None,
        bias: float | None = None,
        average: bool | str = True,
        passes: int | None = None,
        shuffle: bool = True,
        rate: float | None = None,
        init: str = "dense",
        class_weight: Any = None,
    ) -> None:
        self.init, self.shuffle, self.class_weight = init, shuffle, class_weight
        self.rank, self.random_state, self.scale = rank, random_state, scale
        self.variant, self.c, self.rate = variant, c, rate
        self.normalize, self.bias, self.average, self.passes = normalize, bias, average, passes

    def _rule(self) -> dict[str, Any]:
        if self.rate is not None and self.variant != "sgd":
            warn(f"rate has no effect on variant {self.variant!r}; choose 'sgd'")
        return super()._rule() | {"rate": self.rate if self.variant == "sgd" else None}

    def _start(self) -> dict[str, Any]:
        seed = seed_of(self.random_state)
        scale = _DEFAULT_SCALE if self.scale is None and self.normalize is None else self.scale
        return {"rank": self.rank, "seed": seed, "scale": scale, "init": self.init}

    @property
    def models_(self) -> list[DoSModel]:
        """The same model as `weights_`, as one `DoSModel` for each pair."""
        return [DoSModel(*factors) for factors in self.weights_]
