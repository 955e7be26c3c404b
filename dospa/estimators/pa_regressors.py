"""Linear and difference-of-squares PA as scikit-learn regressors."""

from dataclasses import dataclass

import numpy as np

from dospa.estimators.passive_aggressive import DoSEstimator, PAEstimator
from dospa.estimators.regressor import Regressor
from dospa.learners.regression import mean_and_deviation


@dataclass(eq=False, repr=False, kw_only=True)
class _PARegressor(PAEstimator, Regressor):
    epsilon: float | None = None
    standardize: bool = True


class LinearPARegressor(_PARegressor):
    """Linear passive-aggressive regression (Crammer et al., 2006).

    It has the parameters of `LinearPAClassifier` that are not about classes, and these.

    Args:
        epsilon: An error of up to this many standard deviations of the target changes nothing.
            By default it is 0.05.
        standardize: Whether each target is standardised, by the targets up to it. If not, `epsilon`
            and `c` are in the targets' own unit.

    Examples:
        >>> X, y = [[0], [1], [2], [3]], [10, 12, 14, 16]
        >>> LinearPARegressor(epsilon=0).fit(X, y).predict([[2.5]]).round().tolist()
        [15.0]
    """

    @property
    def coef_(self) -> np.ndarray:
        """The weight of each feature, for X as it is, or with `normalize=True` for unit rows."""
        return self.weights_[0, :-1] * mean_and_deviation(self._fitted.history.seen_labels)[1]

    @property
    def intercept_(self) -> float:
        """The constant term."""
        bias_term = self.weights_[0, -1] * self._setup.bias
        mean, deviation = mean_and_deviation(self._fitted.history.seen_labels)
        return float(mean + deviation * bias_term)


@dataclass(eq=False, repr=False)
class DoSRegressor(DoSEstimator, _PARegressor):
    """Difference-of-squares regression, which is dospa's own.

    The standardised target is modelled as `‖Uz‖² − ‖Vz‖²`. It has the parameters of `DoSClassifier`
    that are not about classes, and the `epsilon` and `standardize` of `LinearPARegressor`.

    Examples:
        >>> X = np.random.RandomState(0).normal(size=(200, 2))
        >>> DoSRegressor(rank=2).fit(X, X[:, 0] * X[:, 1]).predict([[1, -2]]).round().tolist()
        [-2.0]
    """
