"""The kernel SVM as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import preprocessing
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.metaestimators import available_if

from dospa.estimators.base import PairwiseClassifier
from dospa.estimators.lengths import in_units, median_length, row_lengths
from dospa.learners.base import Arrays
from dospa.learners.rows import refuse_long_rows
from dospa.learners.svm.machine import Machine, MachineOptions

_KERNEL_VALUES_AT_ONCE = 2**23
_KERNEL_KEYS = {"kernel", "gamma", "degree"}


class KernelSVC(PairwiseClassifier):
    """A kernel SVM for each pair of classes, trained in the primal.

    It minimises `c/2·σᵀKσ + Σᵢ loss(yᵢ·Kᵢᵀσ)`, as Yu, Schraudolph and Vishwanathan (2007) do. There
    is no bias term.

    Args:
        solver: `"olbfgs"` (online L-BFGS), `"lbfgs"`, `"newton"` or `"gd"` (gradient descent).
        kernel: `"rbf"` is `exp(−gamma·‖x − x′‖²)`, `"poly"` is `(gamma·x·x′ + 1)^degree`, and
            `"linear"` is `x·x′`.
        gamma: The scale in the `"rbf"` and `"poly"` kernels. By default it is 1, or 2 if
            `normalize` is given.
        degree: The degree of the `"poly"` kernel.
        c: The weight of the regulariser, which is the inverse of scikit-learn's `C`.
        budget: How many of a pair's examples, drawn at random, make its basis. By default all do.
        loss: `"squared_hinge"`, `"huber"` or `"logistic"`.
        normalize: By default all rows are divided by one number, the median length of those that
            training starts with. True scales each row to unit length. False leaves them as they
            are, and needs a `gamma` that suits them.
        precondition: Whether to optimise `Lᵀσ`, where `LLᵀ = K`. False gives the published method,
            which is far slower.
        max_iter: The most iterations, or the number of passes for `"olbfgs"`. The default is
            enough for most data.
        tol: Solvers other than `"olbfgs"` stop when the objective falls by less than this share.
        batch_size: The number of rows in a mini-batch of `"olbfgs"`.
        memory: How many past steps `"olbfgs"` estimates the curvature from.
        eta0: The first step size of `"olbfgs"`. Step `t` has the size `eta0·tau/(tau + t)`.
        tau: The number of steps after which that size has halved.
        damping: What `"olbfgs"` adds to every measured curvature.
        random_state: A seed, a `RandomState` or None, for the basis and the mini-batches.
        class_weight: A dict with a weight for each class, or `"balanced"`. A row's weight
            multiplies its loss.

    Attributes:
        classes_: The labels of the classes.
        n_features_in_: The number of columns of `X`.
        basis_: The basis examples of all pairs, after `normalize`, of shape (basis, feature).
        dual_coef_: The coefficients `σ`, of shape (pair, basis). Pair `p` scores a row as
            `dual_coef_[p]·k(basis_, x)`, which is positive for its first class.
        n_iter_: The number of steps that the solver took for each pair.

    Examples:
        >>> X, same_sign = [[1, 1], [1, -1], [-1, -1], [-1, 1]], [True, False, True, False]
        >>> KernelSVC().fit(X, same_sign).predict([[-2, -3], [2, -3]]).tolist()
        [True, False]
    """

    _float = np.float64
    _options: MachineOptions  # as they were when it trained
    _normalizes: bool | None
    _unit: float  # the length that `normalize=None` divides by
    _machines: dict[int, Machine]

    def __init__(
        self,
        solver: str = "olbfgs",
        *,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        c: float = 0.1,
        budget: int | None = None,
        loss: str = "squared_hinge",
        normalize: bool | None = None,
        precondition: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-10,
        batch_size: int = 256,
        memory: int = 10,
        eta0: float = 0.1,
        tau: float = 1e4,
        damping: float = 1e-4,
        random_state: Any = 0,
        class_weight: Any = None,
    ) -> None:
        self.solver, self.kernel, self.gamma, self.degree = solver, kernel, gamma, degree
        self.c, self.budget, self.loss, self.normalize = c, budget, loss, normalize
        self.precondition, self.max_iter, self.tol = precondition, max_iter, tol
        self.batch_size, self.memory, self.eta0, self.tau = batch_size, memory, eta0, tau
        self.damping, self.random_state, self.class_weight = damping, random_state, class_weight

    def _given_options(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in MachineOptions.model_fields}
        if self.gamma is None:  # chosen on validation
            given["gamma"] = 1.0 if self.normalize is None else 2.0
        return given

    def _scaled(self, X: Any) -> Any:
        X = X.astype(np.float64)
        if self._normalizes is not None:
            return preprocessing.normalize(X, copy=False) if self._normalizes else X
        lengths = row_lengths(X)
        factors = in_units(lengths, self._unit) / np.where(lengths > 0, lengths, 1)
        return sparse.diags_array(factors) @ X

    def _refuse_long_rows(self, X: Any) -> None:
        if self._normalizes is False:
            refuse_long_rows(row_lengths(X) ** 2)

    def _go_on(self) -> None:
        """Follow the parameters as they are now, except those that the basis depends on."""
        fixed = self._options.model_dump(include=_KERNEL_KEYS)
        self._warn_of_changes(fixed | {"normalize": self._normalizes})
        if (options := MachineOptions.parse(self._given_options() | fixed)) != self._options:
            self._options, self._machines = options, {}

    def _begin(self, X: Any) -> None:
        self._options = MachineOptions.parse(self._given_options())
        self._normalizes = None if self.normalize is None else bool(self.normalize)
        self._unit = median_length(row_lengths(X))
        self.basis_ = np.zeros((0, self.n_features_in_))
        self.dual_coef_ = np.zeros((len(self._pairs), 0))
        self._in_basis = np.zeros((len(self._pairs), 0), bool)
        self._seen = np.zeros(len(self._pairs), np.int64)
        self._machines = {}
        self.n_iter_ = np.zeros(len(self._pairs), np.int64)

    def _draw_bases(self, X: Any, labels: np.ndarray, random: np.random.RandomState) -> None:
        """Give a basis to each pair that has none. Pairs share examples where they can."""
        options = self._options
        wanted = np.zeros((len(self._pairs), len(labels)), bool)
        order = random.permutation(len(labels))
        for number in np.flatnonzero(~self._in_basis.any(axis=1)):
            own = order[np.isin(labels[order], self._pairs.array[number])]
            options.require_memory(len(own), X.shape[1])
            wanted[number, own[: options.budget]] = True
        if len(new := np.flatnonzero(wanted.any(axis=0))):
            rows = self._scaled(X[new])
            self.basis_ = np.vstack(
                [self.basis_, rows.toarray() if sparse.issparse(rows) else rows]
            )
            self._in_basis = np.hstack([self._in_basis, wanted[:, new]])
            self.dual_coef_ = np.pad(self.dual_coef_, ((0, 0), (0, len(new))))

    def _machine(self, number: int) -> Machine:
        own = self._in_basis[number]
        return Machine(self._options, self.basis_[own], self.dual_coef_[number, own])

    def _examples(self, labels: np.ndarray, number: int) -> tuple[np.ndarray, np.ndarray]:
        own = np.flatnonzero(np.isin(labels, self._pairs.array[number]))
        self._seen[number] += len(own)
        return own, np.where(labels[own] == self._pairs.array[number, 0], 1.0, -1.0)

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Draw a new basis for each pair of classes, and minimise that pair's objective.

        Args:
            X: The examples, as an array or a sparse matrix of shape (row, feature).
            y: The class of each row. There may be 2 to 256 classes.
            sample_weight: A weight for each row, which is multiplied by its `class_weight`.

        Returns:
            The classifier itself.
        """
        with self._unchanged_if_refused():
            given, labels = self._labelled(X, y, None, True)
            data, labels, weights = self._weighted(given, labels, sample_weight, True)
            random = check_random_state(self.random_state)
            self._begin(data)
            self._refuse_long_rows(given)
            self._draw_bases(data, labels, random)
        self._note_classes(labels)
        for number in np.flatnonzero(self._in_basis.any(axis=1)).tolist():
            machine, (own, signs) = self._machine(number), self._examples(labels, number)
            x = None if len(own) == len(machine.basis) else self._scaled(data[own])
            machine.fit(x, signs, random, importance=None if weights is None else weights[own])
            self.dual_coef_[number, self._in_basis[number]] = machine.sigma
            self.n_iter_[number] = machine.iterations
        return self

    @available_if(lambda self: self.solver == "olbfgs")
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one pass over more rows. Only the solver `"olbfgs"` has this method.

        A pair's basis is drawn from the first call that has examples of its classes.

        Args:
            X: The examples, as an array or a sparse matrix of shape (row, feature).
            y: The class of each row.
            classes: All the classes that will ever occur. The first call needs them.
            sample_weight: A weight for each row, which is multiplied by its `class_weight`.

        Returns:
            The classifier itself.
        """
        is_first = self._is_first_call(classes)
        with self._unchanged_if_refused():
            given, labels = self._labelled(X, y, classes, is_first)
            data, labels, weights = self._weighted(given, labels, sample_weight, False)
            if is_first or not len(self.basis_):
                self._begin(data)
            self._go_on()
            self._refuse_long_rows(given)
            self._draw_bases(data, labels, check_random_state(self.random_state))
        self._note_classes(labels)
        for number in range(len(self._pairs)):
            own, signs = self._examples(labels, number)
            if len(own):
                machine = self._machines.get(number) or self._machine(number)
                self._machines[number] = machine
                importance = None if weights is None else weights[own]
                machine.partial_fit(self._scaled(data[own]), signs, self._seen[number], importance)
                self.dual_coef_[number, self._in_basis[number]] = machine.sigma
                self.n_iter_[number] = machine.iterations
        return self

    def _pair_scores(self, X: Any) -> np.ndarray:
        self._refuse_long_rows(X)
        kernel, rows = self._options.kernel_function, self._scaled(X)
        parts = gen_batches(X.shape[0], max(1, _KERNEL_VALUES_AT_ONCE // len(self.basis_)))
        return np.concatenate(
            [kernel(rows[part], self.basis_) @ self.dual_coef_.T for part in parts]
        )

    def _arrays(self) -> Arrays:
        return {
            "basis": self.basis_,
            "sigma": self.dual_coef_,
            "in_basis": self._in_basis,
            "seen": self._seen,
        }

    def _resolved(self) -> dict[str, Any]:
        options = self._options.model_dump()
        return {"options": options, "normalize": self._normalizes, "unit": self._unit}

    def _restore(self, arrays: Arrays, resolved: dict[str, Any]) -> None:
        self._options = MachineOptions.parse(resolved["options"])
        self._normalizes, self._unit = resolved["normalize"], resolved["unit"]
        self._machines, self.n_iter_ = {}, np.zeros(len(self._pairs), np.int64)
        self.basis_, self.dual_coef_ = arrays["basis"], arrays["sigma"]
        self._in_basis, self._seen = arrays["in_basis"], arrays["seen"]
