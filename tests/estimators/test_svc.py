import numpy as np
import pytest
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dospa
from dospa import KernelSVC
from dospa.data.infimnist import mnist


def fours_and_nines(group, most=None):
    rows = np.flatnonzero(np.isin(mnist.labels(group), (4, 9)))[:most]
    return mnist.images(group)[rows], mnist.labels(group)[rows]


@pytest.mark.slow
def test_olbfgs_ends_close_to_newton_on_digits():
    train, test = fours_and_nines("train", 3000), fours_and_nines("test")
    newton, online = (KernelSVC(solver).fit(*train).score(*test) for solver in ("newton", "olbfgs"))
    assert newton > 0.98 and abs(online - newton) <= 0.004


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
@pytest.mark.slow
def test_the_defaults_work_untuned(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X[:900], y[:900], random_state=0)
    # Wine's features differ in size by four orders, which no kernel with one width can bear.
    model = make_pipeline(*[StandardScaler()] * (name == "wine"), KernelSVC())
    assert model.fit(X_train, y_train).score(X_test, y_test) > 0.92


@pytest.mark.parametrize("budget", [None, 30])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("solver", ["gd", "newton", "lbfgs", "olbfgs"])
def test_duplicate_rows_and_singular_kernels_work(solver, kernel, budget):
    X, y = datasets.make_blobs(20, centers=[(3, 0), (0, 3)], cluster_std=0.5, random_state=0)
    model = KernelSVC(solver, kernel=kernel, budget=budget).fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert model.score(X, y) == 1


def test_partial_fit_learns_a_stream_with_a_fixed_basis():
    (X, y), model = fours_and_nines("train"), KernelSVC(budget=300)
    for first in range(0, len(y), 1000):
        model.partial_fit(X[first : first + 1000], y[first : first + 1000], classes=[4, 9])
    assert len(model.basis_) == 300 and model.score(*fours_and_nines("test")) > 0.96
    assert not hasattr(KernelSVC("newton"), "partial_fit")


def test_an_expansion_too_large_for_memory_points_to_the_budget():
    X, y = np.ones((2_000_000, 1), np.uint8), np.arange(2_000_000) % 2
    with pytest.raises(dospa.DospaError, match="budget"):
        KernelSVC().fit(X, y)


def test_a_diverging_step_size_is_named():
    with pytest.raises(dospa.DospaError, match="eta0"):
        KernelSVC(eta0=1e3).fit(*fours_and_nines("train", 600))
