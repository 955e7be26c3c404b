"""One difference-of-squares classifier, as a value to compute with."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from dospa.errors import DospaError
from dospa.learners.pa import symmetry


class DoSModel:
    """The classifier `‖Uz‖² − ‖Vz‖²`, with `U` and `V` of shape (rank, width).

    >>> DoSModel([[2.0, 0.0]], [[0.0, 1.0]]).score([[1.0, 1.0]])
    array([3.])
    """

    def __init__(self, U: ArrayLike, V: ArrayLike) -> None:
        self.U, self.V = np.array(U, np.float64), np.array(V, np.float64)
        if self.U.ndim != 2 or self.U.shape != self.V.shape or self.U.size == 0:
            shapes = f"{self.U.shape} and {self.V.shape}"
            raise DospaError(f"U and V must share one shape (rank, width), not {shapes}")

    def __repr__(self) -> str:
        return f"DoSModel(rank={self.U.shape[0]}, width={self.U.shape[1]})"

    @property
    def factors(self) -> np.ndarray:
        return np.stack([self.U, self.V])

    @property
    def form(self) -> np.ndarray:
        """`M = UᵀU − VᵀV`. Models with the same form are the same classifier."""
        return self.U.T @ self.U - self.V.T @ self.V

    def score(self, Z: ArrayLike) -> np.ndarray:
        """The score of each row of `Z`. The rows already end in the bias."""
        Z = np.asarray(Z, np.float64)
        return np.sum((Z @ self.U.T) ** 2, axis=-1) - np.sum((Z @ self.V.T) ** 2, axis=-1)

    def rotated(self, u_rotation: ArrayLike, v_rotation: ArrayLike) -> "DoSModel":
        """The same classifier as `(ΩU, ΛV)`, for orthogonal `Ω` and `Λ`."""
        return DoSModel(np.matmul(u_rotation, self.U), np.matmul(v_rotation, self.V))

    def boosted(self, angle: float | None = None) -> "DoSModel":
        """The same classifier after a Lorentz boost: by default the one of least norm."""
        angle = symmetry.least_norm_angle(self.U, self.V) if angle is None else angle
        return DoSModel(*symmetry.boost(self.factors, angle))

    def canonical(self, rank: int | None = None) -> "DoSModel":
        """The same classifier with orthogonal rows, largest first; cut to `rank` if given."""
        return DoSModel(*symmetry.canonical(self.factors, rank))


def average(models: Iterable[DoSModel], weights: Sequence[float] | None = None) -> DoSModel:
    """The invariant average: it depends on the classifiers, not on their factors.

    >>> model = DoSModel([[2.0, 0.0]], [[0.0, 1.0]])
    >>> average([model, DoSModel(-model.U, -model.V)]).score([[1.0, 1.0]]).round(9)
    array([3.])
    """
    return DoSModel(*symmetry.invariant_average(*_checked(list(models), weights)))


def mean_form(models: Iterable[DoSModel], weights: Sequence[float] | None = None) -> DoSModel:
    """The model whose score is the exact mean of the scores. Its rank is the sum of the ranks."""
    return DoSModel(*symmetry.mean_form(*_checked(list(models), weights)))


def _checked(
    models: list[DoSModel], weights: Sequence[float] | None
) -> tuple[list[np.ndarray], list[float]]:
    shares = np.ones(len(models)) if weights is None else np.asarray(weights, np.float64)
    factors = [model.factors for model in models]
    if len({f.shape[-1] for f in factors}) != 1:
        raise DospaError("averaging needs one or more models, all of the same width")
    if shares.shape != (len(models),) or not (shares.min() >= 0 and 0 < shares.sum() < np.inf):
        raise DospaError(
            "averaging needs one finite weight for each model: none negative, not all 0"
        )
    if not all(np.isfinite(f).all() for f in factors):
        raise DospaError("a model that is not finite cannot be averaged")
    return factors, shares.tolist()
