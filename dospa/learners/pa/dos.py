"""Difference-of-squares PA (Saul, 2021). A model is the factors (2, rank, width) of each score."""

from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from dospa.errors import DospaError
from dospa.kernels.dos import FLOW, PA, POLYAK, SGD, SOFTMAX, Rule, subtract_energies, train_dos
from dospa.kernels.joint import train_joint_dos
from dospa.kernels.quantized import quantized_for
from dospa.kernels.rows import Rows, aligned_empty, aligned_zeros, padded
from dospa.kernels.simd.llvm import HALF, LANES
from dospa.kernels.steps import KernelState
from dospa.learners.base import Arrays, Setup
from dospa.learners.batch import Batch
from dospa.learners.compiled import LinearLearner
from dospa.learners.pa import symmetry
from dospa.learners.pa.base import PassiveAggressive
from dospa.learners.problem import Problem
from dospa.learners.rows import as_tiles, products

MAX_RANK = 1024
_CACHED_FEATURES = 4096  # so many stay in the cache while they are transposed
WITH_RATE = "sgd", "polyak", "softmax"
_DEFAULT_RATES = {"sgd": 0.15, "softmax": 0.2}  # chosen on validation
# The sparse start, relative to the dense one: the features' weights, and the bias's share of ‖Uz‖.
_SPARSE_FEATURE_SIZE, _SPARSE_BIAS_SIZE = 0.01, 3.0  # chosen on validation: see docs/sparse.md
_RULES = {"sgd": SGD, "polyak": POLYAK, "flow": FLOW, "softmax": SOFTMAX}
Variant = Literal["pa", "pa1", "pa2", "sgd", "polyak", "flow", "softmax"]


def _count_tiles(rank: int) -> int:
    return -(-2 * rank // HALF)


class DoS(PassiveAggressive):
    default_c: ClassVar = 0.01  # α stays below 1, so on unit rows a c above 0.5 never binds
    merge_methods: ClassVar = LinearLearner.merge_methods
    overflow_advice: ClassVar = "scale the features down or normalize them, or lower any rate"

    # The last four are dospa's own, and replace the PA step: see docs/methods.md.
    variant: Variant = "pa"  # type: ignore[assignment]
    rate: Annotated[float, Field(gt=0, le=1)] | None = None
    rank: Annotated[int, Field(ge=1, le=MAX_RANK)] = 8
    # About the starting size of ‖Uz‖ and ‖Vz‖: by default 1, or 0.5 on centred features.
    scale: Annotated[float, Field(ge=0)] | None = None
    # By default "sparse" on sparse data, where a rare feature never unlearns a dense start's noise.
    init: Literal["dense", "sparse"] | None = None

    @model_validator(mode="after")
    def _rate_needs_gradient_step(self) -> Self:
        if self.variant not in WITH_RATE and self.rate is not None:
            raise DospaError(f"rate has no effect on variant {self.variant!r}; add variant 'sgd'")
        return self

    def can_learn(self, problem: Problem) -> bool:
        return self.variant != "softmax" or problem.kind == "joint"

    def step_cost(self, setup: Setup) -> float:
        return 0.3 + 0.35 * _count_tiles(self.rank)

    def default_options(self, setup: Setup) -> dict[str, Any]:
        options: dict[str, Any] = {"scale": 0.5 if setup.centred else 1.0}
        options |= {"init": "sparse" if setup.sparse else "dense"}
        options |= {"rate": _DEFAULT_RATES.get(self.variant)}
        return super().default_options(setup) | options

    def first_weights(self, setup: Setup, parts: Problem) -> np.ndarray:
        options = self.resolved(setup)
        deviation = options.scale / np.sqrt(self.rank * (1 + setup.bias**2))
        factors = np.empty((len(parts), 2, self.rank, setup.width), np.float32)
        # RandomState, because NumPy promises never to change its stream.
        random = np.random.RandomState(0)
        for model, part in zip(factors, parts, strict=True):
            random.seed([self.seed, *part, self.rank])  # far cheaper than a new generator
            model[:] = random.normal(0, deviation, model.shape)
        if options.init == "sparse":  # Uz and Vz begin nearly constant, so the score nearly linear
            along_bias = factors[..., -1].copy()
            factors *= _SPARSE_FEATURE_SIZE
            if setup.bias and options.scale:
                along_bias /= np.linalg.norm(along_bias, axis=-1, keepdims=True)
                factors[..., -1] = along_bias * (_SPARSE_BIAS_SIZE * options.scale / setup.bias)
        return factors

    def to_kernel_layout(self, weights: np.ndarray) -> np.ndarray:
        """The tiles of each score, whose columns are the rows of U and of V in turn."""
        *scores, _, rank, width = weights.shape
        by_score = aligned_zeros((*scores, _count_tiles(rank), padded(width), HALF))
        for k in np.ndindex(*scores):
            vectors = weights[k].transpose(1, 0, 2).reshape(2 * rank, width)
            by_score[k] = as_tiles(vectors)[: _count_tiles(rank)]
        return by_score

    def from_kernel_layout(self, setup: Setup, weights: np.ndarray) -> np.ndarray:
        *scores, n_tiles, _, _ = weights.shape
        tiles = weights[..., : setup.width, :].reshape(*scores, n_tiles, setup.width, -1, 2)
        by_side = np.empty((*scores, 2, n_tiles, HALF // 2, setup.width), np.float32)
        for first in range(0, setup.width, _CACHED_FEATURES):
            span = slice(first, first + _CACHED_FEATURES)
            by_side[..., span] = np.moveaxis(tiles[..., span, :, :], (-1, -3), (-4, -1))
        return by_side.reshape(*scores, 2, -1, setup.width)[..., : self.rank, :]

    def call_kernel(self, setup: Setup, state: Arrays, batch: Batch, arrays: KernelState) -> None:
        (n_tiles, width, _), parts = arrays.weights.shape[-3:], batch.pairs
        rate = self.rate or _DEFAULT_RATES.get(self.variant, 1.0)
        rule = Rule(_RULES.get(self.variant, PA), *self.aggressiveness, rate)
        given = arrays, batch.rows, batch.steps, rule
        if parts.kind == "joint":
            projections = aligned_empty((parts.n_scores, n_tiles * LANES))
            train_joint_dos(*given, projections, aligned_empty((parts.n_scores,)))
        else:
            needs_scores = batch.tested or self.epsilon is not None
            quantized = None if needs_scores else quantized_for(batch.rows, n_tiles, width)
            train_dos(*given, self.epsilon, aligned_empty((n_tiles * LANES,)), quantized)

    def canonical_form(self, weights: np.ndarray) -> np.ndarray:
        return symmetry.canonical_of_wide(weights)

    def align_weights(self, weights: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return symmetry.align(weights, reference)

    def leading_factors(self, weights: np.ndarray) -> np.ndarray:
        return symmetry.canonical(weights)

    def merge_weights(self, members: np.ndarray) -> Arrays:
        models, equally = list(members), [1.0] * len(members)
        mean_form = symmetry.mean_form(models, equally)
        return {
            "plain": members.mean(axis=0),
            "invariant": symmetry.invariant_average(models, equally),
            "mean_form_cut": symmetry.canonical(mean_form, members.shape[-2]),
            "mean_form": mean_form,
        }

    def score(self, setup: Setup, weights: np.ndarray, parts: Problem, rows: Rows) -> np.ndarray:
        weights = weights.reshape(-1, *weights.shape[-3:])
        count, _, rank, width = weights.shape
        scores = np.empty(rows.n_rows * count + LANES, np.float32)
        tiles = as_tiles(weights.transpose(1, 2, 0, 3).reshape(-1, width))
        for span, projections in products(tiles, rows):
            subtract_energies(projections, rank, count, scores[span.start * count :])
        return scores[:-LANES].reshape(-1, count)
