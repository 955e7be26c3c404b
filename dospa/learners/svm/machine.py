"""One binary SVM on data in memory: its basis, its coordinates, and the choice of solver."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import psutil
from pydantic import Field
from scipy import linalg

from dospa.errors import DospaError
from dospa.learners.svm import solvers
from dospa.learners.svm.kernel import cholesky, solve_lower
from dospa.learners.svm.losses import LOSSES
from dospa.learners.svm.objective import Objective
from dospa.learners.svm.olbfgs import State
from dospa.learners.svm.options import Positive, SVMOptions

JITTER = 1e-9
_ITERATIONS = {"gd": 1000, "newton": 100, "lbfgs": 1000}
# oLBFGS makes at least this many passes, and at least this many steps.
_MIN_PASSES, _MIN_STEPS = 10, 300


class MachineOptions(SVMOptions):
    solver: Literal["gd", "newton", "lbfgs", "olbfgs"] = "olbfgs"
    c: Positive = 0.1
    budget: Annotated[int, Field(ge=1)] | None = None
    max_iter: Annotated[int, Field(ge=1)] | None = None
    tol: Annotated[float, Field(ge=0)] = 1e-10

    def require_memory(self, n_examples: int, n_features: int) -> None:
        """Refuse before any work a problem whose matrices cannot fit."""
        size = min(self.budget or n_examples, n_examples)
        held_rows = size if self.solver == "olbfgs" else n_examples
        needed = 8 * size * (held_rows * (2 if self.solver == "newton" else 1.2) + 2 * n_features)
        if needed > (available := psutil.virtual_memory().available):
            raise DospaError(
                f"expanding {n_examples:,} examples over {size:,} needs {needed / 1e9:,.0f} GB, and"
                f" {available / 1e9:,.0f} GB are free; set a{' smaller' * bool(self.budget)} budget"
                " of basis examples, such as budget=1000"
            )


class Machine:
    """The classifier `f(x) = Σ σⱼ·k(x, basis[j])`."""

    def __init__(
        self, options: MachineOptions, basis: np.ndarray, sigma: np.ndarray | None = None
    ) -> None:
        self.options, self.basis = options, basis
        self.sigma = np.zeros(len(basis)) if sigma is None else sigma
        self.iterations = 0
        self._precondition = options.precondition

    def sibling(self, sigma: np.ndarray) -> "Machine":
        """Another classifier on the same basis. It shares the matrix, which is costly."""
        other = Machine(self.options, self.basis, sigma)
        other._precondition, other._matrix = self._precondition, self._matrix
        return other

    @cached_property
    def _matrix(self) -> np.ndarray:
        """L, or K in raw coordinates."""
        gram = self.options.kernel_function.gram(self.basis, JITTER)
        if not np.isfinite(gram.trace()):
            raise DospaError("the kernel overflows; scale the data down, or normalize it")
        return cholesky(gram) if self._precondition else gram

    @cached_property
    def _online_state(self) -> State:
        w = self.sigma @ self._matrix if self._precondition else self.sigma
        return self.options.optimizer.start(w)

    def to_sigma(self, w: np.ndarray) -> np.ndarray:
        return solve_lower(self._matrix, w, True) if self._precondition else w.copy()

    def objective(self, x: Any, y: np.ndarray, c: float, importance: Any = None) -> Objective:
        """J on these examples. With `x` None, they are the basis itself: the full expansion."""
        loss, matrix = LOSSES[self.options.loss], self._matrix
        gram = None if self._precondition else matrix
        if x is None:  # K·L⁻ᵀ = L
            return Objective(matrix, y, c, loss, gram, None, importance)
        factor = matrix if self._precondition else None
        return Objective(
            self.options.kernel_function(x, self.basis), y, c, loss, gram, factor, importance
        )

    def fit(
        self,
        x: Any,
        y: np.ndarray,
        random: np.random.RandomState,
        watch: Callable[[np.ndarray], object] = id,
        importance: Any = None,
    ) -> None:
        """Minimise J. `watch` sees every iterate, which `to_sigma` converts."""
        options = self.options

        def count(w: np.ndarray) -> None:
            self.iterations += 1
            watch(w)

        if options.solver == "olbfgs":
            batches = self.mini_batches(x, y, random, importance)
            solvers.olbfgs(options.optimizer, self._online_state, batches, count)
            self.sigma = self.to_sigma(self._online_state["w"])
            return
        if options.solver == "newton":
            # Its iterates are the same in all coordinates. Raw ones give the full expansion a
            # shortcut, and preconditioned ones keep a budget's Hessian well conditioned.
            self._precondition = x is not None
        objective = self.objective(x, y, options.c, importance)
        if objective.factor is not None:  # the rows are used many times: transform them once
            design = linalg.solve_triangular(
                objective.factor, objective.design.T, lower=True, overwrite_b=True
            ).T
            objective = Objective(design, y, options.c, objective.loss, importance=importance)
        iterations = options.max_iter or _ITERATIONS[options.solver]
        self.sigma = self.to_sigma(
            solvers.BATCH_SOLVERS[options.solver](objective, iterations, options.tol, count)
        )

    def mini_batches(
        self, x: Any, y: np.ndarray, random: np.random.RandomState, importance: Any = None
    ) -> Iterator[Objective]:
        steps = -(-len(y) // self.options.batch_size)
        whole = self.objective(None, y, self.options.c, importance) if x is None else None
        for _ in range(self.options.max_iter or max(_MIN_PASSES, -(-_MIN_STEPS // steps))):
            for chosen in np.array_split(random.permutation(len(y)), steps):
                c = self.options.c * len(chosen) / len(y)
                yield whole.batch(chosen) if whole else self._batch(x, y, importance, chosen, c)

    def _batch(self, x: Any, y: np.ndarray, importance: Any, k: np.ndarray, c: float) -> Objective:
        return self.objective(x[k], y[k], c, None if importance is None else importance[k])

    def partial_fit(self, x: Any, y: np.ndarray, seen: int, importance: Any = None) -> None:
        """One oLBFGS pass on these examples' share of J, which is over all `seen` examples."""
        groups = np.array_split(np.arange(len(y)), -(-len(y) // self.options.batch_size))
        batches = (self._batch(x, y, importance, k, self.options.c * len(k) / seen) for k in groups)
        solvers.olbfgs(self.options.optimizer, self._online_state, batches, id)
        self.sigma = self.to_sigma(self._online_state["w"])
        self.iterations += len(groups)
