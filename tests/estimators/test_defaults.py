"""What the classifiers do with no arguments, beside scikit-learn's."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, metrics
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dospa
from dospa import DoSClassifier, KernelSVC, LinearPAClassifier
from dospa.data.infimnist import mnist
from tests import reference
from tests.data.files import documents

ONLINE = [LinearPAClassifier, DoSClassifier]
CLASSIFIERS = [*ONLINE, KernelSVC]
X, Y = datasets.make_classification(1500, 6, random_state=0)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def quick(kind, **options):
    return kind(**options | ({"budget": 100} if kind is KernelSVC else {}))


@pytest.mark.parametrize("name", ["iris", "wine"])
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_table_sorted_by_class_is_learned_as_well_as_by_logistic_regression(kind, name):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert (np.diff(y) >= 0).all()
    ours, peer = (
        cross_val_score(scaled(model), x, y, cv=3).mean()
        for model in (kind(), LogisticRegression())
    )
    assert ours > peer - 0.03


@pytest.mark.parametrize("kind", ONLINE)
def test_fit_shuffles_by_its_seed_and_partial_fit_keeps_the_order(kind):
    first, again, other = (kind(random_state=seed, passes=1).fit(X, Y) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.weights_, again.weights_)
    assert not np.allclose(first.weights_, other.weights_)
    order = np.random.RandomState(1).permutation(len(Y))
    in_order = kind(random_state=1).partial_fit(X[order], Y[order], [0, 1])
    np.testing.assert_array_equal(in_order.weights_, first.weights_)
    unshuffled = kind(random_state=1, passes=1, shuffle=False).fit(X[order], Y[order])
    np.testing.assert_array_equal(unshuffled.weights_, first.weights_)


def test_a_row_is_divided_by_the_median_length_so_far():
    lengths, w = np.linalg.norm(X, axis=1), np.zeros(7)
    for count, (x, y) in enumerate(zip(X, 1 - 2 * Y, strict=True), 1):
        if count in 2 ** np.arange(11):
            unit = np.sort(lengths[:count])[count // 2]
        w = reference.linear_step(w, np.append(x / unit, 1), y, "pa", 1)
    model = LinearPAClassifier(average=False).partial_fit(X, Y, [0, 1])
    np.testing.assert_allclose(model.coef_[0], -w[:-1] / unit, atol=1e-4)
    np.testing.assert_allclose(model.intercept_, -w[-1], atol=1e-4)
    expected = X @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-4)


@pytest.mark.parametrize("kind", ONLINE)
def test_neither_calls_nor_files_nor_the_form_of_rows_change_a_bit(kind, tmp_path):
    x, y = mnist.images("train")[:1200].copy(), mnist.labels("train")[:1200] % 2
    x[[0, 5]] = 0
    whole, parts = kind().partial_fit(x, y, [0, 1]), kind()
    for rows in np.split(np.arange(1200), [1, 2, 7, 64, 700]):
        parts.partial_fit(sparse.csr_array(x[rows]), y[rows], [0, 1]).save(tmp_path / "model")
        parts = dospa.load_estimator(tmp_path / "model")
    np.testing.assert_array_equal(parts.weights_, whole.weights_)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("width", [3, 20])
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_rare_class_is_found_as_sgd_finds_it(kind, width, class_weight):
    y = (np.arange(4000) % 67 == 0).astype(int)
    x = np.random.default_rng(width).normal(size=(4000, width)) + 6 / width**0.5 * y[:, None]

    def f1(model):
        return metrics.f1_score(y[2000:], scaled(model).fit(x[:2000], y[:2000]).predict(x[2000:]))

    # The last iterate of oLBFGS follows the CPU's rounding, so one seed alone would not repeat.
    ours = [f1(quick(kind, class_weight=class_weight, random_state=seed)) for seed in range(3)]
    peer = f1(SGDClassifier(class_weight=class_weight, random_state=0))
    assert np.median(ours) > max(0.8, peer - 0.1)


def test_batches_without_loss_do_not_make_the_svm_diverge():
    y = (np.arange(2000) % 67 == 0).astype(int)
    x = np.random.default_rng(3).normal(size=(2000, 3)) + 6 / 3**0.5 * y[:, None]
    for seed in range(8):
        model = quick(KernelSVC, class_weight="balanced", random_state=seed, probability=False)
        assert metrics.f1_score(y, scaled(model).fit(x, y).predict(x)) > 0.8


@pytest.mark.parametrize("kind", ONLINE)
def test_balancing_a_very_rare_class_does_not_slow_the_other_pairs(kind):
    y = np.where(np.arange(1500) < 2, 2, Y)
    options = {"class_weight": {0: 1, 1: 1, 2: 500}, "normalize": False, "average": False}
    three = kind(**options).partial_fit(X, y, [0, 1, 2])
    two = kind(**options | {"class_weight": None}).partial_fit(X[2:], y[2:], [0, 1])
    np.testing.assert_array_equal(three.weights_[0], two.weights_[0])


def test_a_rows_length_may_tell_its_class():
    x, y = datasets.make_circles(1000, noise=0.08, factor=0.5, random_state=0)
    linear, *curved = (
        scaled(quick(kind)).fit(x[:500], y[:500]).score(x[500:], y[500:]) for kind in CLASSIFIERS
    )
    assert linear < 0.7 and min(curved) > 0.98


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_the_unit_of_the_data_changes_nothing(kind):
    small, plain, large = (
        quick(kind).fit(X[:200] * unit, Y[:200]).decision_function(X * unit)
        for unit in (2.0**-60, 1, 2.0**60)
    )
    np.testing.assert_allclose([small, large], [plain, plain], atol=1e-3)


@pytest.mark.parametrize("data", ["pixels", "text"])
@pytest.mark.parametrize("kind", ONLINE)
def test_raw_pixels_and_text_do_as_well_as_their_unit_rows(kind, data):
    if data == "text":
        x, y = documents(6000, width=2**12, words=3000)
    else:
        x, y = mnist.images("train")[:6000], mnist.labels("train")[:6000]
    raw, unit_rows = (
        model.fit(x[:4000], y[:4000]).score(x[4000:], y[4000:])
        for model in (kind(), kind(normalize=True, passes=1))
    )
    assert raw > unit_rows - 0.005


@pytest.mark.parametrize("seen", [[2], [1, 2]])
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_class_that_training_never_saw_is_not_predicted(kind, seen, tmp_path):
    y, far = np.array(seen)[Y[:200] % len(seen)], np.random.default_rng(0).normal(0, 9, (500, 6))
    model = kind().partial_fit(X[:200], y, classes=[0, *seen])
    model.save(tmp_path / "model")
    for either in (model, dospa.load_estimator(tmp_path / "model")):
        assert set(either.predict(far)) == set(seen)
    for _ in range(20):
        model.partial_fit(X[:200], [0] * 200)
    assert np.mean(model.predict(X[:200]) == 0) > 0.9


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_class_without_weight_is_not_predicted(kind):
    model = quick(kind, class_weight={0: 0, 1: 1}).fit(X[:200], Y[:200])
    assert set(model.predict(-9 * X)) == {1}


@pytest.mark.slow
@pytest.mark.parametrize("features", ["pixels", "standard"])
def test_a_runs_classifier_leaves_out_an_unseen_class_as_predict_does(run, tmp_path, features):
    far = np.random.default_rng(0).normal(0, 9, (500, 6))
    with pytest.warns(dospa.DospaWarning):
        store = dospa.import_data(tmp_path / "store", X[:200], Y[:200] + 1, X[:9], np.arange(9) % 3)
    folder = run(data=store, learners="dos-2", features=features).attrs["folder"]
    model = dospa.load_estimator(folder)
    assert model.classes_.tolist() == [0, 1, 2] and set(model.predict(far)) == {1, 2}
    np.testing.assert_array_equal(model.predict(far).astype(str), dospa.predict(folder, far))
    assert 0 in model.partial_fit(X, np.zeros(1500, int)).predict(X)
