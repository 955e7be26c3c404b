"""One difference-of-squares classifier, as a value to compute with."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from dospa.errors import DospaError
from dospa.learners.pa import symmetry


class DoSModel:
    """The binary classifier that scores a row `z` as `‖Uz‖² − ‖Vz‖²`.

    Args:
        U: The factor that speaks for the first class, of shape (rank, width).
        V: The factor that speaks for the second class, of the same shape.

    Attributes:
        U: A float64 copy of `U`.
        V: A float64 copy of `V`.

    Examples:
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
        """`U` and `V` as one array of shape (2, rank, width)."""
        return np.stack([self.U, self.V])

    @property
    def form(self) -> np.ndarray:
        """The matrix `M = UᵀU − VᵀV`. Models with the same form are the same classifier."""
        return self.U.T @ self.U - self.V.T @ self.V

    def score(self, Z: ArrayLike) -> np.ndarray:
        """Return the score of each row of `Z` (row, width). The rows must end in the bias."""
        Z = np.asarray(Z, np.float64)
        return np.sum((Z @ self.U.T) ** 2, axis=-1) - np.sum((Z @ self.V.T) ** 2, axis=-1)

    def rotated(self, u_rotation: ArrayLike, v_rotation: ArrayLike) -> "DoSModel":
        """Return the same classifier with the factors `ΩU` and `ΛV`.

        Args:
            u_rotation: An orthogonal matrix `Ω` of shape (rank, rank).
            v_rotation: An orthogonal matrix `Λ` of the same shape.
        """
        return DoSModel(np.matmul(u_rotation, self.U), np.matmul(v_rotation, self.V))

    def boosted(self, angle: float | None = None) -> "DoSModel":
        """Return the same classifier as `U cosh φ − V sinh φ` and `V cosh φ − U sinh φ`.

        Args:
            angle: The angle `φ` of this Lorentz boost. The default gives the least norm.
        """
        angle = symmetry.least_norm_angle(self.U, self.V) if angle is None else angle
        return DoSModel(*symmetry.boost(self.factors, angle))

    def canonical(self, rank: int | None = None) -> "DoSModel":
        """Return the same classifier with orthogonal rows, the largest first.

        Args:
            rank: How many rows of each factor to keep, by default all. With fewer, the result is
                only an approximation.
        """
        return DoSModel(*symmetry.canonical(self.factors, rank))


def average(models: Iterable[DoSModel], weights: Sequence[float] | None = None) -> DoSModel:
    """Average DoS models in a way that depends on the classifiers, and not on their factors.

    Each model is put in its canonical form, and is rotated to match the mean of those before it.

    Args:
        models: One or more models of the same width.
        weights: A weight of 0 or more for each model. By default they count equally.

    Returns:
        The invariant average. Its rank is the largest of the models' ranks.

    Examples:
        >>> model = DoSModel([[2.0, 0.0]], [[0.0, 1.0]])
        >>> average([model, DoSModel(-model.U, -model.V)]).score([[1.0, 1.0]]).round(9)
        array([3.])
    """
    return DoSModel(*symmetry.invariant_average(*_checked(list(models), weights)))


def mean_form(models: Iterable[DoSModel], weights: Sequence[float] | None = None) -> DoSModel:
    """Make the DoS model whose score is the exact mean of some models' scores.

    Args:
        models: One or more models of the same width.
        weights: A weight of 0 or more for each model. By default they count equally.

    Returns:
        The mean. Its rank is the sum of the models' ranks.
    """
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
