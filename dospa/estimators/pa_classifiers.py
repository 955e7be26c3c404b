"""Linear and difference-of-squares PA as scikit-learn classifiers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dospa.estimators.classifier import Classifier
from dospa.estimators.passive_aggressive import DoSEstimator, PAEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class _PAClassifier(PAEstimator, Classifier):
    class_weight: Any = None
    multiclass: str = "ovo"
    probability: bool = True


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
        multiclass: The models, or *parts*. `"ovo"` has one for each pair of up to
            1,024 classes: (0, 1), (0, 2), … `"ovr"` has one for each of up to 10,000 classes,
            against the rest. With either, two classes make one part. `"joint"` has one part with a
            score for each class.
        probability: Whether to calibrate `predict_proba`, on rows that the model has not trained
            on. For that, the first call also trains a twin on four fifths of its rows.

    Attributes:
        classes_: The labels of the classes.
        n_features_in_: The number of columns of `X`.

    Examples:
        >>> X, y = [[1, 0], [0, 1]] * 5, ["x", "y"] * 5
        >>> LinearPAClassifier().fit(X, y).predict([[3, 1]]).tolist()
        ['x']
    """

    def _signed_weights(self) -> np.ndarray:
        weights = self.weights_
        return weights.reshape(-1, weights.shape[-1]) * (-1 if self._problem.kind == "ovo" else 1)

    @property
    def coef_(self) -> np.ndarray:
        """The weights (score, feature), for X as it is, or with `normalize=True` for its unit rows.

        The signs are those of scikit-learn's linear classifiers and `OneVsOneClassifier`: a
        positive score speaks for a pair's second class, or else for the score's own class.
        """
        return self._signed_weights()[:, :-1]

    @property
    def intercept_(self) -> np.ndarray:
        """The constant term of each score, with the same sign convention as `coef_`."""
        return self._signed_weights()[:, -1] * self._setup.bias


@dataclass(eq=False, repr=False)
class DoSClassifier(DoSEstimator, _PAClassifier):
    """A difference-of-squares passive-aggressive classifier (Saul, 2021).

    Each part scores a row `z` as `‖Uz‖² − ‖Vz‖²`. It has the attributes of `LinearPAClassifier`,
    with `models_` in place of `coef_` and `intercept_`. Its `normalize`, `bias`, `average`,
    `passes`, `shuffle`, `class_weight`, `multiclass` and `probability` are the same too.

    Args:
        rank: The number of rows of `U`, and of `V`.
        random_state: A seed, a `RandomState` or None, for the starting factors and the order of
            `fit`. A whole number gives the factors of a run with that `seed`.
        scale: The approximate size of `‖Uz‖` and `‖Vz‖` at the start. By default it is 0.3, or 1
            if `normalize` is given.
        variant: `"pa"`, `"pa1"` or `"pa2"`, as in `LinearPAClassifier`, or one of dospa's own
            rules. `"sgd"` is a gradient step on the hinge loss, and `"polyak"` and `"flow"` are
            forms of it that need no rate. `"softmax"` is one on the log loss, for joint models.
        c: The cost of slack in `"pa1"` and `"pa2"`, by default 0.01.
        rate: The size of a gradient step, above 0 and at most 1. By default it is 0.15 for
            `"sgd"`, 1 for `"polyak"` and 0.2 for `"softmax"`.
        init: `"dense"`, or `"sparse"` for data such as text, which starts as runs on sparse stores
            do. Only the columns that training uses then cost time and memory, and those that are
            new in a later call start at zero, so there the cuts of a stream matter.

    Examples:
        >>> X, same_sign = [[1, 1], [1, -1], [-1, -1], [-1, 1]] * 20, [True, False] * 40
        >>> DoSClassifier(rank=2).fit(X, same_sign).predict([[-2, -3], [2, -3]]).tolist()
        [True, False]
    """
