"""The symmetries of a difference of squares, and averages that respect them.

The classifier is the form M = UᵀU − VᵀV, which many factors share. `factors` is always an array
(…, 2, rank, width) that holds U and V; leading axes run over independent models.
"""

from collections.abc import Sequence

import numpy as np

_NEGLIGIBLE = 1e-12
_COLUMNS_AT_ONCE = 2048


def boost(factors: np.ndarray, angle: float) -> np.ndarray:
    """The Lorentz boost U → U cosh φ − V sinh φ, V → V cosh φ − U sinh φ."""
    return factors * np.cosh(angle) - np.flip(factors, axis=-3) * np.sinh(angle)


def least_norm_angle(U: np.ndarray, V: np.ndarray) -> float:
    """φ = ½ atanh(2⟨U,V⟩ / (‖U‖² + ‖V‖²)), in a form that stays exact near U = ±V."""
    together, apart = np.sum((U + V) ** 2), np.sum((U - V) ** 2)
    if together == 0 or apart == 0:  # M = 0, and no finite boost has the least norm
        return 0.0
    return float(np.log(together / apart) / 4)


def canonical(factors: np.ndarray, rank: int | None = None) -> np.ndarray:
    """The factors of least norm: M's eigenvectors scaled by √|λ|, largest first, in float64.

    A smaller `rank` keeps the leading ones of each sign.
    """
    *models, _, given_rank, width = factors.shape
    rank = given_rank if rank is None else rank
    stacked = factors.reshape(*models, 2 * given_rank, width).astype(np.float64)
    Q, R = np.linalg.qr(stacked.mT)
    eigenvalues, eigenvectors = np.linalg.eigh(R * np.repeat([1.0, -1.0], given_rank) @ R.mT)
    directions = eigenvectors.mT @ Q.mT
    floor = _NEGLIGIBLE * np.sum(R**2, axis=(-2, -1))[..., None]

    result = np.zeros((*models, 2, rank, width))
    for side, sign in enumerate((1, -1)):
        sizes = (sign * eigenvalues)[..., ::-sign][..., :rank]
        rows = directions[..., ::-sign, :][..., :rank, :]
        lengths = np.sqrt(np.where(sizes > floor, sizes, 0))
        result[..., side, : rows.shape[-2], :] = lengths[..., None] * rows
    return result


def canonical_of_wide(factors: np.ndarray) -> np.ndarray:
    """`canonical` in the type of `factors`, with two passes over them in place of a QR.

    The Gram matrix gives the rows' coordinates in an orthonormal basis of their span. That problem
    is small, and the mixtures of rows that make it canonical do the same for `factors`.
    """
    *models, _, rank, width = factors.shape
    stacked = factors.reshape(*models, 2 * rank, width)
    gram = np.zeros((*models, 2 * rank, 2 * rank))
    for first in range(0, width, _COLUMNS_AT_ONCE):
        columns = stacked[..., first : first + _COLUMNS_AT_ONCE].astype(np.float64)
        gram += columns @ columns.mT
    squares, axes = np.linalg.eigh(gram)
    is_real = squares > _NEGLIGIBLE * squares[..., -1:]
    lengths = np.sqrt(np.where(is_real, squares, 1))[..., None, :]
    small = (axes * lengths * is_real[..., None, :]).reshape(*models, 2, rank, 2 * rank)
    mixtures = canonical(small).reshape(gram.shape) @ (axes / lengths * is_real[..., None, :]).mT
    return (mixtures.astype(factors.dtype) @ stacked).reshape(factors.shape)


def align(factors: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Turn U and V each to lie closest to the reference's: orthogonal Procrustes."""
    left, _, right = np.linalg.svd(reference @ factors.mT)
    return left @ right @ factors


def invariant_average(models: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """The weighted mean of the canonical forms, each aligned to the mean of those before it."""
    rank = max(factors.shape[-2] for factors in models)
    weighted = [(canonical(f, rank), w) for f, w in zip(models, weights, strict=True) if w > 0]
    mean, total = weighted[0]
    for factors, weight in weighted[1:]:
        total += weight
        mean = mean + weight / total * (align(factors, mean) - mean)
    return mean


def mean_form(models: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """Factors of the exact weighted mean of the forms M. Their rank is the sum of the ranks."""
    shares = np.asarray(weights) / np.sum(weights)
    return np.concatenate([np.sqrt(s) * f for f, s in zip(models, shares, strict=True)], axis=-2)
