import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.linear_model import SGDRegressor

import dospa
from dospa import DoSRegressor, LinearPARegressor
from tests import reference

X, Y = datasets.make_regression(300, 5, noise=5, bias=40, random_state=0)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("variant", ["pa1", "pa2"])
def test_linear_regression_equals_scikit_learns(variant, average, standardize):
    options = {"epsilon": 0.2, "average": average}
    ours = LinearPARegressor(
        variant=variant, c=0.5, normalize=False, standardize=standardize, **options
    )
    options |= {"learning_rate": variant, "eta0": 0.5, "fit_intercept": False, "shuffle": False}
    theirs = SGDRegressor("epsilon_insensitive", penalty=None, **options)
    theirs.partial_fit(
        Z := reference.rows(X, 1, False), reference.standardised(Y) if standardize else Y
    )
    expected = Y.mean() + Y.std() * theirs.predict(Z) if standardize else theirs.predict(Z)
    np.testing.assert_allclose(ours.partial_fit(X, Y).predict(X), expected, atol=2e-3)
    np.testing.assert_allclose(X @ ours.coef_ + ours.intercept_, expected, atol=2e-3)


@pytest.mark.parametrize("kind", [LinearPARegressor, DoSRegressor])
def test_cuts_files_and_sparse_rows_change_no_bit(kind, tmp_path):
    model = kind().partial_fit(X[:1], Y[:1]).partial_fit(sparse.csr_array(X[1:77]), Y[1:77])
    model.save(tmp_path / "model")
    loaded = dospa.load_estimator(tmp_path / "model").partial_fit(X[77:], Y[77:])
    np.testing.assert_array_equal(loaded.predict(X), kind().partial_fit(X, Y).predict(X))


@pytest.mark.parametrize("kind", [LinearPARegressor, DoSRegressor])
def test_the_unit_of_the_target_does_not_matter(kind):
    plain, other = (kind().fit(X, y).predict(X) for y in (Y, 1e-3 * Y + 1e6))
    np.testing.assert_allclose(1e3 * (other - 1e6), plain, atol=0.02 * Y.std())


def test_a_planted_quadratic_form_is_recovered():
    y = X[:, 0] * X[:, 1] - X[:, 2] ** 2
    assert DoSRegressor(2, variant="polyak").fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.95


def test_a_refused_target_leaves_the_model_as_it_was():
    before = (model := DoSRegressor().fit(X, Y)).predict(X)
    for bad in ("high", np.nan, 1e200):
        with pytest.raises((dospa.DospaError, ValueError), match=r"numbers|NaN"):
            model.partial_fit(X[:2], [1.0, bad])
    np.testing.assert_array_equal(model.predict(X), before)
