"""Weighted rows, the sparse start, and parameters that change between calls."""

import numpy as np
import pytest
from sklearn import datasets, metrics
from sklearn.linear_model import SGDClassifier
from sklearn.multiclass import OneVsOneClassifier
from sklearn.preprocessing import normalize

import dospa
from dospa import DoSClassifier, KernelSVC, LinearPAClassifier
from tests import reference
from tests.data.files import documents

CLASSIFIERS = [LinearPAClassifier, DoSClassifier, KernelSVC]
X, Y = datasets.make_classification(120, 6, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0, 3, 120)


@pytest.mark.parametrize("variant", ["pa", "pa1", "pa2"])
@pytest.mark.parametrize("kind", CLASSIFIERS[:2])
def test_a_weight_scales_the_cost_of_slack_or_else_the_step(kind, variant):
    options = {"variant": variant, "c": None if variant == "pa" else 0.1, "average": False}
    options |= {"normalize": True, "passes": 1, "shuffle": False}
    step = reference.linear_step if kind is LinearPAClassifier else reference.dos_step
    (w,) = kind(**options).partial_fit(X[:1], Y[:1], [0, 1], sample_weight=[0]).weights_
    shares = WEIGHTS / np.maximum.accumulate(WEIGHTS) if variant == "pa" else np.ones(120)
    for z, y, weight, share in zip(reference.rows(X), 1 - 2 * Y, WEIGHTS, shares, strict=True):
        w = w + share * (step(w, z, y, variant, 0.1 * weight) - w)
    whole, parts = kind(**options).fit(X, Y, WEIGHTS), kind(**options)
    np.testing.assert_allclose(whole.weights_[0], w, atol=1e-3)
    for rows in np.array_split(np.arange(120), 7):
        parts.partial_fit(X[rows], Y[rows], [0, 1], WEIGHTS[rows])
    np.testing.assert_array_equal(parts.weights_, whole.weights_)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_weights_of_one_and_zero_keep_and_drop_rows(kind):
    kept = WEIGHTS > 1
    weighted, dropped = kind().fit(X, Y, sample_weight=kept), kind().fit(X[kept], Y[kept])
    np.testing.assert_array_equal(weighted.decision_function(X), dropped.decision_function(X))
    with pytest.raises(dospa.DospaError, match="none below zero"):
        kind().fit(X, Y, -WEIGHTS)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_balancing_helps_the_small_class_and_is_saved(kind, tmp_path):
    x, y = datasets.make_classification(6000, 10, weights=[0.95], class_sep=0.7, random_state=1)
    options = {"c": 10, "budget": 200} if kind is KernelSVC else {}
    plain, balanced = (
        kind(class_weight=way, **options).fit(x[:2000], y[:2000]) for way in (None, "balanced")
    )
    before, after = (metrics.recall_score(y[2000:], m.predict(x[2000:])) for m in (plain, balanced))
    assert after > before + 0.2 and balanced.score(x[2000:], y[2000:]) > 0.6
    with pytest.raises(dospa.DospaError, match="needs all of y"):
        balanced.partial_fit(x, y)
    balanced.set_params(class_weight={0: 1, 1: 19.5}).save(tmp_path / "model")
    loaded = dospa.load_estimator(tmp_path / "model")
    assert loaded.class_weight == {0: 1, 1: 19.5}
    if kind is not KernelSVC:  # its file leaves out the memory of oLBFGS
        scores = (m.partial_fit(x[-99:], y[-99:]).decision_function(x) for m in (loaded, balanced))
        np.testing.assert_array_equal(*scores)


@pytest.mark.slow
def test_a_sparse_start_learns_text_as_linear_pa_does_and_takes_new_words(tmp_path):
    x, y = documents(9000, width=2**15, words=3000)
    once = {"normalize": True, "passes": 1, "shuffle": False}
    linear, dense, at_once = (
        m.set_params(**once).fit(x[:6000], y[:6000])
        for m in (LinearPAClassifier(), DoSClassifier(), DoSClassifier(init="sparse"))
    )
    in_parts = DoSClassifier(init="sparse", **once)
    for first in range(0, 6000, 500):
        in_parts.partial_fit(x[first : first + 500], y[first : first + 500], [0, 1]).save(
            tmp_path / "model"
        )
        in_parts = dospa.load_estimator(tmp_path / "model")
    expected = linear.score(x[6000:], y[6000:])
    assert dense.score(x[6000:], y[6000:]) < expected - 0.03
    for model in (at_once, in_parts):
        assert model.score(x[6000:], y[6000:]) > expected - 0.01
        scores = model.models_[0].score(reference.rows(x[-50:].toarray()))
        np.testing.assert_allclose(model.decision_function(x[-50:]), -scores, atol=1e-4)


def test_coef_has_the_sign_of_one_vs_one_and_is_for_unit_rows():
    x, y = datasets.load_iris(return_X_y=True)
    model = LinearPAClassifier(normalize=True).fit(x, y)
    peer = OneVsOneClassifier(SGDClassifier(random_state=0)).fit(normalize(x), y)
    assert all(
        coef @ other.coef_[0] > 0 for coef, other in zip(model.coef_, peer.estimators_, strict=True)
    )
    model.fit(x[50:], y[50:])
    np.testing.assert_allclose(
        normalize(x) @ model.coef_[0] + model.intercept_, model.decision_function(x), atol=1e-5
    )


def test_partial_fit_follows_a_new_rule():
    model = LinearPAClassifier(normalize=True, average=False).partial_fit(X[:60], Y[:60], [0, 1])
    (w,) = model.weights_
    model.set_params(variant="pa1", c=0.01).partial_fit(X[60:], Y[60:])
    for z, y in zip(reference.rows(X[60:]), 1 - 2 * Y[60:], strict=True):
        w = reference.linear_step(w, z, y, "pa1", 0.01)
    np.testing.assert_allclose(model.weights_[0], w, atol=1e-5)
    still, moved = (
        KernelSVC().partial_fit(X, Y, [0, 1]).set_params(eta0=eta0) for eta0 in (1e-9, 0.1)
    )
    before = still.decision_function(X)
    assert np.allclose(still.partial_fit(X, Y).decision_function(X), before, atol=1e-4)
    assert not np.allclose(moved.partial_fit(X, Y).decision_function(X), before, atol=1e-4)
    with pytest.warns(dospa.DospaWarning, match="c has no effect"):
        LinearPAClassifier(c=0.1).fit(X, Y)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_what_the_weights_depend_on_changes_only_with_fit(kind, tmp_path):
    model = kind().fit(X, Y)
    before = model.decision_function(X)
    model.set_params(normalize=False).save(tmp_path / "model")
    for either in (model, dospa.load_estimator(tmp_path / "model")):
        np.testing.assert_array_equal(either.decision_function(X), before)
        with pytest.warns(dospa.DospaWarning, match="partial_fit keeps normalize=None"):
            either.partial_fit(X, Y)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_refused_first_call_can_be_corrected(kind):
    model = kind()
    for classes, weights in (([0, 5], None), ([0, 1], [1, 2])):
        with pytest.raises(dospa.DospaError):
            model.partial_fit(X, Y, classes, weights)
    expected = kind().partial_fit(X, Y, [0, 1]).decision_function(X)
    np.testing.assert_array_equal(model.partial_fit(X, Y, [0, 1]).decision_function(X), expected)
