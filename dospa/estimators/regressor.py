"""What the regressors share."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from dospa.data.source import LARGEST_TARGET
from dospa.errors import DospaError
from dospa.estimators.base import Estimator
from dospa.learners.regression import REGRESSION, unscaled


class Regressor(RegressorMixin, Estimator):
    standardize: bool = True

    def _labels(self, y: np.ndarray, classes: Any, is_first: bool) -> np.ndarray:
        try:
            targets = np.ascontiguousarray(y, np.float64)
        except ValueError as error:
            raise DospaError(f"y must hold numbers: {error}") from None
        if not (np.abs(targets) <= LARGEST_TARGET).all():
            raise DospaError(f"y must hold numbers within ±{LARGEST_TARGET:.0e}, and no gaps")
        if is_first:
            self._reset(REGRESSION, ())
        if is_first and not self.standardize:
            self._update(history=replace(self._fitted.history, seen_labels=unscaled()))
        return targets

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Make one pass over more rows, in their order. The arguments are those of `fit`."""
        return self._train(X, y, None, sample_weight, is_fit=False)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the number for each row of `X`, an array or a sparse matrix."""
        scores = np.concatenate(list(self._scores(self._new_rows(X))))
        return self._problem.tally(scores, self._fitted.history.seen_labels)
