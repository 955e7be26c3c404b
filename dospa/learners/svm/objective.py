"""The regularised risk that every solver minimises.

    J(σ) = c/2·σᵀKσ + Σᵢ l(yᵢ·Kᵢᵀσ)        ∇J(σ) = cKσ + Kξ,  ξᵢ = ∂l/∂(Kᵢᵀσ)

With the preconditioned coordinates w = Lᵀσ, where LLᵀ = K, the first term is c/2·‖w‖².
"""

from dataclasses import dataclass, replace

import numpy as np

from dospa.learners.svm.kernel import solve_lower
from dospa.learners.svm.losses import Loss


@dataclass(frozen=True)
class Objective:
    """J in either coordinates `w`. The scores of the examples are `design·w`, or `design·L⁻ᵀw`."""

    design: np.ndarray  # (example, basis)
    y: np.ndarray
    c: float
    loss: Loss
    gram: np.ndarray | None = None  # K in raw coordinates, and None in preconditioned ones
    # L, if `design` holds plain kernel rows: for one mini-batch, solving beats transforming them.
    factor: np.ndarray | None = None
    importance: np.ndarray | None = None  # a factor for each example's loss

    def weighted(self, losses: np.ndarray) -> np.ndarray:
        return losses if self.importance is None else self.importance * losses

    def margins(self, w: np.ndarray) -> np.ndarray:
        return self.y * (
            self.design @ (w if self.factor is None else solve_lower(self.factor, w, True))
        )

    def _penalty_gradient(self, w: np.ndarray) -> np.ndarray:
        return self.c * (w if self.gram is None else self.gram @ w)

    def value(self, w: np.ndarray) -> float:
        return float(
            w @ self._penalty_gradient(w) / 2
            + self.weighted(self.loss.value(self.margins(w))).sum()
        )

    def value_and_gradient(self, w: np.ndarray) -> tuple[float, np.ndarray]:
        margins, penalty = self.margins(w), self._penalty_gradient(w)
        of_loss = (self.y * self.weighted(self.loss.slope(margins))) @ self.design
        if self.factor is not None:
            of_loss = solve_lower(self.factor, of_loss)
        return float(
            w @ penalty / 2 + self.weighted(self.loss.value(margins)).sum()
        ), penalty + of_loss

    def batch(self, chosen: np.ndarray) -> "Objective":
        """The chosen examples' share of J."""
        share = len(chosen) / len(self.y)
        batch = replace(self, design=self.design[chosen], y=self.y[chosen], c=self.c * share)
        return (
            batch if self.importance is None else replace(batch, importance=self.importance[chosen])
        )
