import subprocess
import sys

import dask.array
import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import check_estimator

import dospa
from dospa import DoSClassifier, KernelSVC, LinearPAClassifier
from dospa.data.infimnist import mnist
from dospa.models.select import load_models
from tests.support import first_is_quick

CLASSIFIERS = [LinearPAClassifier, DoSClassifier, KernelSVC]
OTHERS = [dospa.LinearPARegressor, dospa.DoSRegressor, dospa.PCAFeatures, dospa.PixelFeatures]
# These shuffle the rows and expect the same model. scikit-learn's online learners fail them too.
DEPEND_ON_ORDER = {
    f"check_sample_weight_equivalence_on_{form}_data": "an online model depends on the rows' order"
    for form in ("dense", "sparse")
}
X_TRAIN, Y_TRAIN = mnist.images("train")[:3000], mnist.labels("train")[:3000]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    ("kind", "multiclass"),
    [
        pytest.param(kind, multiclass, marks=[pytest.mark.slow] * (kind is dospa.KernelSVC))
        for kind in (*CLASSIFIERS, *OTHERS)
        for multiclass in (("ovo", "ovr", "joint") if kind in CLASSIFIERS else (None,))
        if (kind, multiclass) != (KernelSVC, "joint")
    ],
)
def test_scikit_learn_accepts_it(kind, multiclass):
    options = {"multiclass": multiclass} if multiclass else {}
    results = check_estimator(kind(**options), expected_failed_checks=DEPEND_ON_ORDER)
    assert {result["status"] for result in results} <= {"passed", "skipped", "xfail"}


@pytest.mark.parametrize("check", DEPEND_ON_ORDER)
def test_a_solver_that_ignores_the_order_takes_weights_for_repeats(check):
    """Calibration holds out rows at random, so it cannot."""
    getattr(estimator_checks, check)("KernelSVC", KernelSVC("newton", tol=0, probability=False))


@pytest.mark.slow
@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_a_runs_stream_gives_the_runs_weights_in_any_batches(run, multiclass):
    learners = "linear,dos-3/c=0.1/variant=pa2"
    results = run(examples=2100, learners=learners, seed=7, multiclass=multiclass)
    makers = [
        lambda: LinearPAClassifier(normalize=True),
        lambda: DoSClassifier(3, normalize=True, random_state=7, variant="pa2", c=0.1),
    ]
    X, y = X_TRAIN[:2100], Y_TRAIN[:2100]
    for saved, make in zip(load_models(results.attrs["folder"]), makers, strict=True):
        for size, convert in ((1, np.float64), (7, sparse.csr_array), (2100, np.asarray)):
            model = make().set_params(multiclass=multiclass)
            for first in range(0, 2100, size):
                model.partial_fit(
                    convert(X[first : first + size]), y[first : first + size], range(10)
                )
            for name, weights in saved.models.items():
                np.testing.assert_array_equal(model.set_params(average=name).weights_, weights)


@pytest.mark.parametrize("average", [True, False])
@pytest.mark.parametrize("kind", CLASSIFIERS[:2])
def test_pa1_beats_plain_pa_on_noisy_labels(kind, average):
    train, test = (np.isin(mnist.labels(group), (4, 9)) for group in ("train", "test"))
    y = mnist.labels("train")[train]
    noisy = np.where(np.random.default_rng(0).random(len(y)) < 0.1, 13 - y, y)
    plain, soft = (
        kind(normalize=True, average=average, **options)
        .fit(mnist.images("train")[train], noisy)
        .score(mnist.images("test")[test], mnist.labels("test")[test])
        for options in ({}, {"variant": "pa1"})
    )
    assert soft > plain


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.slow
def test_it_works_in_a_search_and_in_incremental(kind):
    from dask_ml.wrappers import Incremental

    X, y = datasets.load_digits(n_class=3, return_X_y=True)
    pipeline = make_pipeline(dospa.GradientFeatures(20, grid=4), kind())
    grid = {f"{kind.__name__.lower()}__normalize": [None, True, False]}
    assert GridSearchCV(pipeline, grid, cv=2).fit(X, y).best_score_ > 0.9
    chunks = [dask.array.from_array(np.concatenate([a] * 10), chunks={0: 200}) for a in (X, y)]
    assert Incremental(kind(), random_state=0).fit(*chunks, classes=[0, 1, 2]).score(X, y) > 0.95


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_saved_model_loads_and_trains_on(kind, tmp_path):
    X, y = X_TRAIN[:300], np.array(["a", "b", "c"])[Y_TRAIN[:300] % 3]
    model, file = kind().fit(X, y), tmp_path / "model"
    model.save(file)
    model.save(file)
    loaded = dospa.load_estimator(file)
    assert type(loaded) is kind and loaded.get_params() == model.get_params()
    for _ in range(2):
        np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
        np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
        for either in (loaded, model):
            either.partial_fit(X, y)
    file.write_text("mine")
    for attempt, wanted in ((model.save, "estimator"), (dospa.load_estimator, "model")):
        with pytest.raises(dospa.DospaError, match=f"not a dospa {wanted}"):
            attempt(file)


@pytest.mark.parametrize("features", first_is_quick(["pixels", "gradient"]))
def test_a_runs_model_predicts_as_the_run_did(run, features, tmp_path):
    results = run(
        examples=3000, learners="linear,dos-2,svm/basis=20", pairs="3-5,3-8,5-8", features=features
    )
    X = mnist.images("test")[np.isin(mnist.labels("test"), (3, 5, 8))]
    for name in results.learner.values:
        dospa.load_estimator(results.attrs["folder"], name, "last").save(tmp_path / "model")
        expected = results.prediction.sel(learner=name, model="last")
        np.testing.assert_array_equal(dospa.load_estimator(tmp_path / "model").predict(X), expected)
    best = dospa.load_estimator(results.attrs["folder"]).predict(X)
    np.testing.assert_array_equal(best.astype(str), dospa.predict(results.attrs["folder"], X))


@pytest.mark.slow
def test_sparse_rows_may_be_wider_than_two_bytes_can_number():
    X = sparse.csr_array((np.ones(40), (np.arange(40), [5, 65_541] * 20)), shape=(40, 70_000))
    model = LinearPAClassifier().fit(X, [0, 1] * 20)
    assert np.flatnonzero(model.coef_).tolist() == [5, 65_541]
    expected = X @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected, rtol=1e-5)


_WITHOUT_DASK = """
import sys
import locket, psutil  # on Windows these use other modules
sys.modules.update(dict.fromkeys(["dask", "distributed", "resource", "fcntl"]))
import dospa
for path in sys.argv[1:]:
    print(dospa.load_estimator(path).predict([[0] * 783 + [9]])[0])
"""


@pytest.mark.slow
def test_loading_and_predicting_need_neither_dask_nor_unix(run, tmp_path):
    paths = [run(examples=500, learners="dos-2", pairs="4-9").attrs["folder"]]
    for kind in CLASSIFIERS:
        paths.append(tmp_path / kind.__name__)
        kind().fit(X_TRAIN[:40], Y_TRAIN[:40] % 2).save(paths[-1])
    found = subprocess.check_output([sys.executable, "-c", _WITHOUT_DASK, *paths], text=True)
    expected = [dospa.load_estimator(path).predict([[0] * 783 + [9]])[0] for path in paths]
    assert found.split() == [str(label) for label in expected]
