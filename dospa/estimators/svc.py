"""The kernel SVM as a scikit-learn classifier."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.metaestimators import available_if

from dospa.errors import DospaError
from dospa.estimators.classifier import Classifier
from dospa.estimators.lengths import LENGTHS, in_units, median_length, row_lengths
from dospa.features.raw import Raw
from dospa.learners.base import Arrays
from dospa.learners.svm.machine import Machine, MachineOptions
from dospa.runs.output.learner_files import FittedModel

_KERNEL_VALUES_AT_ONCE = 2**23
_KERNEL_KEYS = {"kernel", "gamma", "degree"}


@dataclass(eq=False, repr=False)
class KernelSVC(Classifier):
    """A kernel SVM, trained in the primal.

    It minimises `c/2·σᵀKσ + Σᵢ loss(yᵢ·Kᵢᵀσ)`, as Yu, Schraudolph and Vishwanathan (2007) do. There
    is no bias term. Only the solver `"olbfgs"` has `partial_fit`, which draws a part's basis from
    the first call that has examples for it.

    Args:
        solver: `"olbfgs"` (online L-BFGS), `"lbfgs"`, `"newton"` or `"gd"` (gradient descent).
        kernel: `"rbf"` is `exp(−gamma·‖x − x′‖²)`, `"poly"` is `(gamma·x·x′ + 1)^degree`, and
            `"linear"` is `x·x′`.
        gamma: The scale in the `"rbf"` and `"poly"` kernels. By default it is 1, or 2 if
            `normalize` is given.
        degree: The degree of the `"poly"` kernel.
        c: The weight of the regulariser, which is the inverse of scikit-learn's `C`.
        budget: How many of a part's examples, drawn at random, make its basis. By default all do.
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
        multiclass: `"ovo"` or `"ovr"`, as in `LinearPAClassifier`.
        probability: Whether to calibrate, as in `LinearPAClassifier`.

    Attributes:
        classes_: The labels of the classes.
        n_features_in_: The number of columns of `X`.
        basis_: The basis examples of all parts, after `normalize`, of shape (basis, feature).
        dual_coef_: The coefficients `σ`, of shape (part, basis). Part `p` scores a row as
            `dual_coef_[p]·k(basis_, x)`, which is positive for its first class.
        n_iter_: The number of steps that the solver took for each part.

    Examples:
        >>> X, same_sign = [[1, 1], [1, -1], [-1, -1], [-1, 1]], [True, False, True, False]
        >>> KernelSVC().fit(X, same_sign).predict([[-2, -3], [2, -3]]).tolist()
        [True, False]
    """

    solver: str = "olbfgs"
    _: KW_ONLY
    kernel: str = "rbf"
    gamma: float | None = None
    degree: int = 3
    c: float = 0.1
    budget: int | None = None
    loss: str = "squared_hinge"
    normalize: bool | None = None
    precondition: bool = True
    max_iter: int | None = None
    tol: float = 1e-10
    batch_size: int = 256
    memory: int = 10
    eta0: float = 0.1
    tau: float = 1e4
    damping: float = 1e-4
    random_state: Any = 0
    class_weight: Any = None
    multiclass: str = "ovo"
    probability: bool = True

    _float = np.float64
    partial_fit = available_if(lambda self: self.solver == "olbfgs")(Classifier.partial_fit)

    def _given_options(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in MachineOptions.model_fields}
        if self.gamma is None:  # chosen on validation
            given["gamma"] = 1.0 if self.normalize is None else 2.0
        return given

    def _scaled(self, X: Any) -> Any:
        X = X.astype(np.float64)
        if self._normalize is not None:
            return preprocessing.normalize(X, copy=False) if self._normalize else X
        lengths = row_lengths(X)
        factors = in_units(lengths, self._state[LENGTHS]) / np.where(lengths > 0, lengths, 1)
        return sparse.diags_array(factors) @ X

    def _begin(self, X: Any) -> None:
        if self.multiclass == "joint":
            raise DospaError("KernelSVC has no joint model; choose multiclass 'ovo' or 'ovr'")
        self._options, n_parts = MachineOptions.parse(self._given_options()), len(self._problem)
        self._update(features=Raw(normalize=bool(self.normalize)))
        if self.normalize is None:
            self._state = {LENGTHS: np.array([median_length(row_lengths(X))])}
        self.basis_, self.dual_coef_ = np.zeros((0, self.n_features_in_)), np.zeros((n_parts, 0))
        self._in_basis = np.zeros((n_parts, 0), bool)
        self._machines: dict[int, Machine] = {}  # for `partial_fit`, with the memory of oLBFGS
        self.n_iter_ = np.zeros(n_parts, np.int64)

    def _go_on(self, X: Any) -> None:
        if not len(self.basis_):  # no row has had any weight yet
            self._state = {}
            self._begin(X)
        fixed = self._options.model_dump(include=_KERNEL_KEYS)
        self._warn_of_changes(fixed)
        if (options := MachineOptions.parse(self._given_options() | fixed)) != self._options:
            self._options, self._machines = options, {}

    def _rows_of(self, part: int, labels: np.ndarray) -> np.ndarray:
        classes = self._problem.take(slice(part, part + 1)).classes
        return np.flatnonzero(np.isin(labels, classes, kind="sort"))

    def _draw_bases(self, X: Any, labels: np.ndarray, random: np.random.RandomState) -> None:
        """Give a basis to each part that has none. Parts share examples where they can."""
        wanted = np.zeros((len(self._problem), len(labels)), bool)
        order = random.permutation(len(labels))
        for part in np.flatnonzero(~self._in_basis.any(axis=1)).tolist():
            drawn = order[self._rows_of(part, labels[order])]
            self._options.require_memory(len(drawn), X.shape[1])
            wanted[part, drawn[: self._options.budget]] = True
        if len(new := np.flatnonzero(wanted.any(axis=0))):
            rows = self._scaled(X[new])
            rows = rows.toarray() if sparse.issparse(rows) else rows
            self.basis_ = np.vstack([self.basis_, rows])
            self._in_basis = np.hstack([self._in_basis, wanted[:, new]])
            self.dual_coef_ = np.pad(self.dual_coef_, ((0, 0), (0, len(new))))

    def _machine(self, part: int, previous: Machine | None) -> Machine:
        """The parts of one-vs-rest all have one basis, which is then factored only once."""
        sigma = self.dual_coef_[part, self._in_basis[part]]
        if previous and self._problem.kind == "ovr":
            return previous.sibling(sigma)
        return Machine(self._options, self.basis_[self._in_basis[part]], sigma)

    def _learn(self, X: Any, labels: np.ndarray, weights: Any, is_fit: bool) -> None:
        self._draw_bases(X, labels, random := check_random_state(self.random_state))
        statistics, positions = self._fitted.history.seen_labels.copy(), np.arange(len(labels))
        self._problem.observe(statistics, labels, self._fitted.position + positions)
        self._record(labels, statistics)
        seen, machine = self._fitted.seen, None
        for part in np.flatnonzero(self._problem.sizes(labels)).tolist():
            rows = self._rows_of(part, labels)
            signs = np.where(labels[rows] == self._problem.array[part, 0], 1.0, -1.0)
            importance = None if weights is None else weights[rows]
            machine = self._machines.get(part) or self._machine(part, machine)
            if is_fit:
                x = None if len(rows) == len(machine.basis) else self._scaled(X[rows])
                machine.fit(x, signs, random, importance=importance)
            else:
                self._machines[part] = machine
                machine.partial_fit(self._scaled(X[rows]), signs, seen[part], importance)
            self.dual_coef_[part, self._in_basis[part]] = machine.sigma
            self.n_iter_[part] = machine.iterations

    def _part_scores(self, X: Any) -> np.ndarray:
        self._refuse_long_rows(X)
        kernel, rows = self._options.kernel_function, self._scaled(X)
        pieces = gen_batches(X.shape[0], max(1, _KERNEL_VALUES_AT_ONCE // len(self.basis_)))
        return np.vstack([kernel(rows[piece], self.basis_) @ self.dual_coef_.T for piece in pieces])

    def _to_file(self) -> FittedModel:
        entry = self._fitted.entry.model_copy(update={"options": self._options.model_dump()})
        state = {"basis": self.basis_, "sigma": self.dual_coef_, "in_basis": self._in_basis}
        return replace(self._fitted, entry=entry, estimator_state=self._state | state)

    def _restore(self, state: Arrays) -> None:
        self._options = MachineOptions.parse(self._fitted.entry.options)
        self._machines, self.n_iter_ = {}, np.zeros(len(self._problem), np.int64)
        self.basis_, self.dual_coef_ = state.pop("basis"), state.pop("sigma")
        self._in_basis, self._state = state.pop("in_basis"), state
