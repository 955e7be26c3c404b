import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import LinearSVC

import dospa
from dospa.data.infimnist import mnist
from dospa.learners.svm.losses import LOSSES
from dospa.learners.svm.machine import Machine, MachineOptions
from dospa.learners.svm.olbfgs import OnlineLBFGS
from dospa.models.select import load_models
from tests import reference

SLOW_LOSSES = {
    "squared_hinge": lambda m: max(0, 1 - m) ** 2,
    "huber": lambda m: 0 if m > 1.5 else 1 - m if m < 0.5 else (1.5 - m) ** 2 / 2,
    "logistic": lambda m: np.log1p(np.exp(-m)),
}


def problem(count=60):
    random = np.random.default_rng(0)
    x = random.normal(size=(count, 4)) / 2
    return x, np.sign(x[:, 0] * x[:, 1] + 0.1 * random.normal(size=count))


def risk(sigma, basis, x, y, loss="squared_hinge", kernel="rbf"):
    def k(left):
        return pairwise_kernels(left, basis, kernel, filter_params=True, gamma=2.0)

    return 0.05 * sigma @ k(basis) @ sigma + sum(map(SLOW_LOSSES[loss], y * (k(x) @ sigma)))


def solved(x, y, budget=None, **options):
    machine = Machine(MachineOptions(**options), x[:budget])
    machine.fit(x if budget else None, y, np.random.RandomState(0))
    return machine.sigma


@pytest.mark.parametrize("budget", [None, 9])
@pytest.mark.parametrize("precondition", [True, False])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_objective_and_its_gradient(loss, kernel, precondition, budget):
    x, y = problem(20)
    machine = Machine(
        MachineOptions(loss=loss, kernel=kernel, precondition=precondition), x[:budget]
    )
    objective = machine.objective(x if budget else None, y, 0.1)
    sigma = np.random.default_rng(1).normal(size=len(machine.basis)) / 5
    w = sigma @ machine._matrix if precondition else sigma
    value, gradient = objective.value_and_gradient(w)
    assert value == objective.value(w) == pytest.approx(risk(sigma, x[:budget], x, y, loss, kernel))
    np.testing.assert_allclose(
        gradient, approx_fprime(w, objective.value, 1e-7), rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize("budget", [None, 25])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_solvers_reach_one_optimum(loss, budget):
    x, y = problem()
    values = {
        solver: risk(solved(x, y, budget, solver=solver, loss=loss), x[:budget], x, y, loss)
        for solver in ("newton", "lbfgs", "gd", "olbfgs")
    }
    assert values == pytest.approx(dict.fromkeys(values, values["newton"]), rel=1e-4)


@pytest.mark.parametrize("loss", ["squared_hinge", "logistic"])
def test_the_optimum_is_that_of_an_independent_solver(loss):
    x, y = problem(200)
    values, vectors = np.linalg.eigh(pairwise_kernels(x, metric="rbf", gamma=2.0))
    features, settings = vectors * np.sqrt(values), {"C": 10, "fit_intercept": False, "tol": 1e-10}
    peer = (LinearSVC if loss == "squared_hinge" else LogisticRegression)(
        max_iter=10_000, **settings
    )
    expected = risk(vectors @ (peer.fit(features, y).coef_[0] / np.sqrt(values)), x, x, y, loss)
    for solver in ("newton", "lbfgs"):
        assert risk(solved(x, y, solver=solver, loss=loss), x, x, y, loss) == pytest.approx(
            expected, rel=1e-4
        )


@pytest.mark.parametrize("steps", [1, 3, 9])
def test_the_olbfgs_direction_is_that_of_the_explicit_bfgs_matrix(steps):
    random = np.random.default_rng(0)
    root, optimizer = random.normal(size=(6, 6)), OnlineLBFGS(memory=4)
    hessian, state, moves = root @ root.T, optimizer.start(random.normal(size=6)), []
    for _ in range(steps):
        before, noise = state["w"].copy(), random.normal(size=6)
        optimizer.step(state, lambda w, noise=noise: hessian @ w + noise)
        moves.append(state["w"] - before)
    kept = [(s, hessian @ s + 1e-4 * s) for s in moves[-4:]]
    B = np.eye(6) * np.mean([s @ y / (y @ y) for s, y in kept])
    for s, y in kept:
        turn = np.eye(6) - np.outer(s, y) / (s @ y)
        B = turn @ B @ turn.T + np.outer(s, s) / (s @ y)
    gradient = random.normal(size=6)
    np.testing.assert_allclose(optimizer.direction(state, gradient), -B @ gradient, rtol=1e-6)


def test_olbfgs_drops_a_pair_of_negative_curvature():
    state = OnlineLBFGS().start(np.ones(3))
    OnlineLBFGS().step(state, lambda w: -w)
    assert not state["s"].any() and state["t"] == 1


@pytest.mark.parametrize("precondition", [True, False])
def test_the_streaming_svm_is_olbfgs_on_the_stream(run, precondition):
    name = f"svm/basis=30/batch_size=100/eta0=0.1/gamma=2/precondition={precondition}/tau=1e4"
    results = run(examples=3000, learners=[name], pairs="4-9")
    (saved,) = load_models(results.attrs["folder"])
    basis = saved.prepared["basis"][[4, 9]].reshape(60, -1)[:, :-1].astype(float)
    chosen = np.flatnonzero(np.isin(mnist.labels("train")[:3000], (4, 9)))
    x, y = (
        reference.rows(mnist.images("train")[chosen])[:, :-1],
        np.where(mnist.labels("train")[chosen] == 4, 1, -1),
    )
    rows, K = (
        pairwise_kernels(x, basis, "rbf", gamma=2.0),
        pairwise_kernels(basis, None, "rbf", gamma=2.0),
    )
    to_sigma = (
        np.linalg.inv(np.linalg.cholesky(K + 1e-6 * np.eye(60))).T if precondition else np.eye(60)
    )
    state, mistakes = OnlineLBFGS().start(np.zeros(60)), 0
    for first in range(0, len(y), 100):
        k, signs = rows[first : first + 100], y[first : first + 100]
        mistakes += np.sum(signs * (k @ to_sigma @ state["w"]) <= 0)

        def gradient(w, k=k, signs=signs):
            xi = -2 * signs * np.maximum(0, 1 - signs * (k @ to_sigma @ w))
            return to_sigma.T @ (1e-6 * K @ to_sigma @ w + k.T @ xi / 100)

        if len(signs) == 100:
            OnlineLBFGS().step(state, gradient)
    np.testing.assert_allclose(saved.models["last"][0], to_sigma @ state["w"], atol=5e-3)
    assert results.mistakes.values[0, 0, -1] == pytest.approx(mistakes, abs=1)


def test_a_diverging_run_names_the_pair_and_the_setting(run):
    with pytest.raises(dospa.DospaError, match=r"pair 4-9.*eta0"):
        run(examples=20_000, learners=["svm/basis=20/eta0=1e4"], pairs="4-9")
