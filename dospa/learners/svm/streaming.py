"""The SVM as a learner: oLBFGS over a fixed basis for each class, in constant memory.

A part expands over the bases of its two sides, so one row of kernel values serves every part
that an example belongs to. The basis of "the rest" is drawn from all classes.

A model is the coefficients σ, of shape (part, 2·basis size).
"""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from dospa.errors import DospaError
from dospa.kernels.rows import Rows
from dospa.learners.base import Arrays, Learner, NotFiniteError, Setup
from dospa.learners.batch import Batch
from dospa.learners.problem import Problem
from dospa.learners.rows import as_tiles, products, to_dense
from dospa.learners.svm.kernel import cholesky, solve_lower
from dospa.learners.svm.losses import LOSSES
from dospa.learners.svm.objective import Objective
from dospa.learners.svm.options import Positive, SVMOptions
from dospa.learners.svm.solvers import DivergedError, online_step

JITTER = 1e-6  # large enough to cover the rounding of kernel values to float32
_DEFAULT_BASIS, _DEFAULT_TOTAL_BASIS = 500, 5000


class SVM(Learner, SVMOptions):
    needs_sample: ClassVar = True
    model_options: ClassVar = ("basis", "kernel", "gamma", "degree")
    measures: ClassVar = ("hinge_loss",)
    takes_weights: ClassVar = True
    overflow_advice: ClassVar = "lower the step size eta0"

    # Basis examples of each class: by default 500, or fewer beyond ten classes.
    basis: Annotated[int, Field(ge=1, le=10_000)] | None = None
    # c for each example, so that nothing depends on the length of the run.
    regularization: Positive = 1e-6

    def _basis_size(self, setup: Setup) -> int:
        return self.basis or min(_DEFAULT_BASIS, max(1, _DEFAULT_TOTAL_BASIS // setup.n_classes))

    def default_options(self, setup: Setup) -> dict[str, Any]:
        return {"basis": self._basis_size(setup)}

    def step_cost(self, setup: Setup) -> float:
        return self._basis_size(setup) / 8

    def state_bytes(self, setup: Setup) -> int:
        size = 2 * self._basis_size(setup)
        return 4 * size * (self.batch_size + 4 * self.memory + size // 3)  # a worker has one factor

    def prepared_bytes(self, setup: Setup) -> int:
        """The basis and its tiles, and one part's share of it in float64."""
        return 4 * self._basis_size(setup) * setup.width * (3 * setup.n_classes + 6)

    def prepare(self, setup: Setup, sample: Batch) -> Arrays:
        """Draw each class's basis. A class with too few examples leaves some of it unused."""
        counts = np.bincount(sample.labels, minlength=setup.n_classes)
        if not counts[sample.pairs.classes].all():
            raise DospaError(
                "its basis needs every class in the first block; shuffle, or run longer"
            )
        sides = np.unique(sample.pairs.array)
        if sides[-1] == setup.n_classes:
            counts = np.append(counts, len(sample.labels))
        size = min(self._basis_size(setup), counts.max())
        basis = np.zeros((len(counts), size, setup.width), np.float32)
        for side in sides:
            rows = np.flatnonzero((sample.labels == side) | (side == setup.n_classes))
            chosen = np.random.RandomState([self.seed, side]).permutation(rows)[:size]
            basis[side, : len(chosen), :-1] = to_dense(sample.rows, chosen)[:, :-1]  # no bias term
        return {"basis": basis, "used": np.arange(size) < counts[:, None]}

    def start(self, setup: Setup, parts: Problem) -> Arrays:
        size = 2 * setup.prepared["basis"].shape[1]
        one = self.optimizer.start(np.zeros(size)) | {
            "sigma": np.zeros(size, np.float32),
            "hinge_loss": np.zeros(1),
            # The mini-batch so far.
            "waiting": np.zeros(1, np.int64),
            "kernel_rows": np.zeros((self.batch_size, size), np.float32),
            "signs": np.zeros(self.batch_size, np.float32),
        }
        return {name: np.repeat(array[None], len(parts), axis=0) for name, array in one.items()}

    def start_from(self, setup: Setup, parts: Problem, weights: np.ndarray) -> Arrays:
        state = self.start(setup, parts)
        state["sigma"][:] = weights
        for w, sigma, part in zip(state["w"], weights.astype(float), parts.array, strict=True):
            w[:] = sigma @ self._matrix(setup, part) if self.precondition else sigma
            setup.cache.clear()  # all parts' matrices would not fit in one process
        return state

    def take_measures(self, setup: Setup, state: Arrays) -> Arrays:
        return {"hinge_loss": state["hinge_loss"][:, 0]}

    def _kernel_rows(
        self, setup: Setup, sides: np.ndarray, rows: Rows, first: int = 0, stop: int | None = None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield a range of rows and its kernel values (row, side, basis example)."""
        key = ("tiles", *sides)
        if key not in setup.cache:
            basis = setup.prepared["basis"][sides].reshape(-1, setup.width)
            squares = np.sum(basis**2, axis=1)
            setup.cache[key] = as_tiles(basis), squares, ~setup.prepared["used"][sides].ravel()
        tiles, basis_squares, unused = setup.cache[key]
        for span, product in products(tiles, rows, first, stop):
            squares = rows.squared_norm[span] - rows.bias**2
            values = self.kernel_function.of_products(
                product[:, : len(unused)], squares, basis_squares
            )
            values[:, np.flatnonzero(unused)] = 0
            yield span, values.reshape(len(values), len(sides), -1)

    def _matrix(self, setup: Setup, part: np.ndarray) -> np.ndarray:
        """The part's L, or its K in raw coordinates."""
        key = ("matrix", *part)
        if key not in setup.cache:
            basis = setup.prepared["basis"][part].reshape(-1, setup.width).astype(np.float64)
            gram = self.kernel_function.gram(basis, JITTER)
            unused = np.flatnonzero(~setup.prepared["used"][part])
            gram[unused], gram[:, unused] = 0, 0
            gram[unused, unused] = 1
            setup.cache[key] = (cholesky(gram) if self.precondition else gram).astype(np.float32)
        return setup.cache[key]

    def train(self, setup: Setup, state: Arrays, batch: Batch) -> np.ndarray:
        parts, counts = batch.pairs, np.zeros((len(batch.pairs), 2), np.int64)
        sides, columns = np.unique(parts.array, return_inverse=True)
        if batch.weights is not None:
            state.setdefault("row_weights", np.ones_like(state["signs"]))
        bounds = batch.first_row, batch.first_row + len(batch.labels)
        for span, values in self._kernel_rows(setup, sides, batch.rows, *bounds):
            for number, part in enumerate(parts.array):
                rows, signs = batch.of_pair(number)
                steps = slice(*rows.searchsorted((span.start, span.stop)))
                kernel_rows = values[rows[steps, None] - span.start, columns[number]]
                arrays = {name: array[number] for name, array in state.items()}
                new = {"kernel_rows": kernel_rows.reshape(-1, arrays["sigma"].size)}
                new["signs"] = signs[steps]
                if batch.weights is not None:
                    new["row_weights"] = batch.weights[rows[steps]]
                try:
                    counts[number] += self._learn(setup, part, arrays, new)
                except DivergedError as error:
                    raise NotFiniteError(number, str(error)) from None
        return counts

    def _learn(
        self, setup: Setup, part: np.ndarray, state: Arrays, examples: Arrays
    ) -> tuple[int, int]:
        """Score and queue one part's examples, with a step whenever a mini-batch is full."""
        kernel_rows, y = examples["kernel_rows"], examples["signs"]
        margins, done = np.empty(len(y), np.float32), 0
        while done < len(y):
            waiting = state["waiting"][0]
            count = min(len(y) - done, self.batch_size - waiting)
            new, queued = slice(done, done + count), slice(waiting, waiting + count)
            for key, values in examples.items():
                state[key][queued] = values[new]
            # One dot product a row gives the same bits however the rows are batched.
            margins[new] = y[new] * np.vecdot(kernel_rows[new], state["sigma"])
            state["waiting"][0], done = queued.stop % self.batch_size, new.stop
            if queued.stop == self.batch_size:
                self._step(state, self._matrix(setup, part))
        # A running sum gives the same bits however the rows are batched.
        losses = np.append(state["hinge_loss"], np.maximum(1 - margins, 0))
        state["hinge_loss"][:] = losses.cumsum()[-1]
        return int(np.sum(margins <= 0)), int(np.sum(margins < 1))

    def _step(self, state: Arrays, matrix: np.ndarray) -> None:
        kernel_rows = state["kernel_rows"]
        if state["t"][0] == 0:  # the first step is too short for float32 to measure its curvature
            kernel_rows, matrix = kernel_rows.astype(np.float64), matrix.astype(np.float64)
        gram, factor = (None, matrix) if self.precondition else (matrix, None)
        c = self.regularization * self.batch_size
        batch = Objective(
            kernel_rows,
            state["signs"],
            c,
            LOSSES[self.loss],
            gram,
            factor,
            state.get("row_weights"),
        )
        online_step(self.optimizer, state, batch)
        state["sigma"][:] = (
            solve_lower(matrix, state["w"], True) if self.precondition else state["w"]
        )

    def snapshot(self, setup: Setup, state: Arrays, parts: Problem, position: int) -> Arrays:
        return {"last": state["sigma"].copy()}

    def score(self, setup: Setup, weights: np.ndarray, parts: Problem, rows: Rows) -> np.ndarray:
        scores = np.empty((rows.n_rows, len(parts)), np.float32)
        sides, columns = np.unique(parts.array, return_inverse=True)
        for span, values in self._kernel_rows(setup, sides, rows):
            for number, ((i, j), sigma) in enumerate(zip(columns, weights, strict=True)):
                first, second = np.split(sigma, 2)
                scores[span, number] = np.vecdot(values[:, i], first)
                scores[span, number] += np.vecdot(values[:, j], second)
        return scores
