"""Kernel functions, and the kernel matrix of a basis."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import linalg, sparse

KernelName = Literal["rbf", "poly", "linear"]


@dataclass(frozen=True)
class Kernel:
    """`exp(−γ‖x − x′‖²)`, `(γ x·x′ + 1)^degree` or `x·x′`."""

    name: KernelName = "rbf"
    gamma: float = 2.0
    degree: int = 3

    def of_products(self, products: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Turn inner products into kernel values in place, given both sides' squared norms."""
        if self.name == "rbf":
            products -= left[:, None] / 2
            products -= right / 2
            products *= 2 * self.gamma
            np.exp(np.minimum(products, 0, out=products), out=products)
        elif self.name == "poly":
            products *= self.gamma
            products += 1
            products **= self.degree
        return products

    def __call__(self, left: Any, right: np.ndarray) -> np.ndarray:
        """The matrix between the rows of the two. `left` may be sparse."""
        squares = (
            left.multiply(left).sum(axis=1) if sparse.issparse(left) else np.vecdot(left, left)
        )
        return self.of_products(left @ right.T, np.ravel(squares), np.vecdot(right, right))

    def gram(self, basis: np.ndarray, jitter: float) -> np.ndarray:
        """The basis against itself. Duplicates make that singular, so its diagonal is raised by
        `jitter` times its mean."""
        matrix = self(basis, basis)
        matrix.flat[:: len(matrix) + 1] += jitter * (np.mean(np.diag(matrix)) or 1)
        return matrix


def cholesky(gram: np.ndarray) -> np.ndarray:
    """`L` with `LLᵀ = gram`, row by row in memory. It overwrites `gram`."""
    return linalg.cholesky(gram.T, overwrite_a=True, check_finite=False).T


def solve_lower(factor: np.ndarray, vector: np.ndarray, transposed: bool = False) -> np.ndarray:
    """`L⁻¹·vector` or `L⁻ᵀ·vector`, in the precision of `L`."""
    solve = linalg.get_blas_funcs("trsv", (factor,))
    return solve(factor.T, vector, trans=not transposed)
