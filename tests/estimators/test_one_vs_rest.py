"""The parameter `multiclass`."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.linear_model import SGDClassifier

import dospa
from dospa import DoSClassifier, KernelSVC, LinearPAClassifier
from dospa.data.infimnist import mnist
from tests import reference

CLASSIFIERS = [LinearPAClassifier, DoSClassifier, KernelSVC]
X, Y = datasets.make_classification(200, 8, n_informative=6, n_classes=4, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, 200)


@pytest.mark.parametrize("bias", [0, 1])
def test_linear_pa1_is_that_of_scikit_learn(bias):
    pa1 = {"loss": "hinge", "penalty": None, "learning_rate": "pa1", "eta0": 0.05}
    rows = np.column_stack([X, np.full(len(X), bias)])
    peer = SGDClassifier(fit_intercept=False, shuffle=False, max_iter=3, tol=None, **pa1)
    peer.fit(rows, Y)
    plain = {"normalize": False, "average": False, "shuffle": False, "passes": 3, "bias": bias}
    model = LinearPAClassifier(variant="pa1", c=0.05, multiclass="ovr", **plain).fit(X, Y)
    np.testing.assert_allclose(model.coef_, peer.coef_[:, :-1], atol=1e-5)
    np.testing.assert_allclose(model.intercept_, peer.coef_[:, -1], atol=1e-5)
    np.testing.assert_allclose(model.decision_function(X), peer.decision_function(rows), atol=1e-4)
    np.testing.assert_array_equal(model.predict(X), peer.predict(rows))


@pytest.mark.kernel
@pytest.mark.parametrize("n_classes", [5, 16, 37])
@pytest.mark.parametrize("form", [np.uint8, np.float32, "csr"])
def test_many_linear_parts_at_once_are_those_of_the_equations(form, n_classes):
    random = np.random.default_rng(n_classes)
    x = random.integers(256, size=(300, 47)) * (random.random((300, 47)) < 0.3)
    y, weights = np.arange(300) % n_classes, random.uniform(0.1, 3, 300)
    given = sparse.csr_array(x.astype(np.float32)) if form == "csr" else x.astype(form)
    options = {"variant": "pa1", "c": 0.5, "normalize": True, "multiclass": "ovr"}
    model = LinearPAClassifier(**options).partial_fit(given, y, range(n_classes), weights)
    Z, w, total = reference.rows(x), np.zeros((n_classes, 48)), 0
    for z, label, weight in zip(Z, y, weights, strict=True):
        signs = np.where(np.arange(n_classes) == label, 1, -1)
        w = [reference.linear_step(w[k], z, signs[k], "pa1", weight / 2) for k in range(n_classes)]
        total += np.array(w)
    np.testing.assert_allclose(model.decision_function(given), Z @ total.T / 300, atol=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: LinearPAClassifier(),
        lambda: LinearPAClassifier(variant="pa1"),
        lambda: KernelSVC("newton"),
        lambda: KernelSVC("newton", budget=50),
        lambda: KernelSVC("lbfgs", precondition=False, c=10, tol=0),
    ],
)
def test_each_part_is_the_weighted_classifier_of_its_class_against_the_rest(make):
    scores = make().set_params(multiclass="ovr").fit(X, Y, WEIGHTS).decision_function(X)
    for label in range(4):
        binary = make().fit(X, label == Y, WEIGHTS)
        np.testing.assert_allclose(scores[:, label], binary.decision_function(X), atol=1e-4)


def test_partial_fit_of_a_kernel_machine_keeps_the_parts_apart():
    model, binary = KernelSVC(multiclass="ovr", batch_size=16), KernelSVC(batch_size=16)
    for rows in np.split(np.arange(200), 2):
        model.partial_fit(X[rows], Y[rows], range(4))
        binary.partial_fit(X[rows], Y[rows] == 3, [False, True])
    np.testing.assert_allclose(model.decision_function(X)[:, 3], binary.decision_function(X))
    assert model.dual_coef_.shape == (4, 100)


def test_a_step_is_its_rows_share_of_the_largest_class_weight():
    class_weight, options = {0: 1, 1: 2, 2: 1, 3: 4}, {"normalize": True, "average": False}
    model = LinearPAClassifier(multiclass="ovr", class_weight=class_weight, **options)
    w = np.zeros(9)
    for z, label in zip(reference.rows(X), Y, strict=True):
        step = reference.linear_step(w, z, 1 if label == 0 else -1, "pa", 1) - w
        w = w + class_weight[label] / 4 * step
    np.testing.assert_allclose(model.partial_fit(X, Y, range(4)).weights_[0], w, atol=1e-4)


def test_each_class_has_a_dos_model_that_gives_its_score():
    model = DoSClassifier(2, multiclass="ovr", normalize=True).fit(X, Y)
    scores = [part.score(reference.rows(X)) for part in model.models_]
    np.testing.assert_allclose(model.decision_function(X).T, scores, atol=1e-3)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_two_classes_are_one_part_either_way(kind, recwarn):
    ovo, ovr = (kind(multiclass=way).fit(X, Y > 1).partial_fit(X, Y > 1) for way in ("ovo", "ovr"))
    np.testing.assert_array_equal(ovr.decision_function(X), ovo.decision_function(X))
    assert not recwarn


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_it_is_saved_and_kept_and_leaves_out_an_unseen_class(kind, tmp_path):
    model = kind(multiclass="ovr").partial_fit(X, Y, range(5))
    model.save(tmp_path / "model")
    loaded = dospa.load_estimator(tmp_path / "model")
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert loaded.multiclass == "ovr" and 4 not in loaded.predict(np.vstack([X, -9 * X]))
    with pytest.warns(dospa.DospaWarning, match="partial_fit keeps multiclass='ovr'"):
        loaded.set_params(multiclass="ovo").partial_fit(X, Y)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_it_takes_ten_thousand_classes():
    x = np.random.default_rng(0).normal(size=(10_001, 32))
    model = LinearPAClassifier(multiclass="ovr", average=False, normalize=True)
    model.partial_fit(x[9000:10_000], range(9000, 10_000), range(10_000))
    assert model.coef_.shape == (10_000, 32) and model.predict(x[9999:10_000]) == [9999]
    for multiclass, count, message in (
        ("ovr", 10_001, "2 to 10,000 classes, and has 10,001 classes$"),
        ("ovo", 1025, "2 to 1,024 classes, and has 1,025 classes; set multiclass='ovr'"),
        ("ova", 3, "unknown multiclass 'ova'"),
    ):
        with pytest.raises(dospa.DospaError, match=message):
            LinearPAClassifier(multiclass=multiclass).fit(x[:count], range(count))


@pytest.mark.parametrize("features", ["pixels", "pca"])
def test_a_runs_model_predicts_as_the_run_did_and_goes_on(run, features):
    keys = {"learners": "linear,dos-2,svm/basis=8", "multiclass": "ovr", "features": features}
    results, x, y = run(examples=1000, **keys), mnist.images("test"), mnist.labels("test")
    for name in results.learner.values:
        model = dospa.load_estimator(results.attrs["folder"], name, "last")
        expected = results.prediction.sel(learner=name, model="last")
        np.testing.assert_array_equal(model.predict(x), expected)
        assert model.get_params().get("multiclass", "ovr") == "ovr"
        assert model.partial_fit(x, y).score(x, y) > np.mean(expected == y)
