"""Rows that are far shorter or longer than the rest either train, or are refused by number."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets

import dospa
from dospa import DoSClassifier, KernelSVC, LinearPAClassifier
from dospa.data.store.reader import Store
from tests.support import PLAIN

X, Y = datasets.make_blobs(300, 4, centers=[[3, 3, 0, 0], [0, 0, 3, 3]], random_state=0)
ROW = 41
LEARNERS = {"sparse": "linear,dos-2,perceptron,arow,fm-2"}
LEARNERS["dense"] = LEARNERS["sparse"] + ",kernel-pa/budget=32,svm/basis=20/batch_size=16"
FORMS = [np.asarray, sparse.csr_array]


def with_row(value, row=ROW):
    """The data, where one row has only this value, in a column that suits its class."""
    x = X.copy()
    x[row] = 0
    x[row, 2 * Y[row]] = value
    return x


def make(kind, normalize):
    return kind(
        normalize=normalize, **{"solver": "newton", "gamma": 0.1} if kind is KernelSVC else {}
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("normalize", [None, True, False])
@pytest.mark.parametrize("kind", [LinearPAClassifier, DoSClassifier, KernelSVC])
def test_classifiers_learn_beside_an_extreme_row_or_name_it(kind, normalize, form):
    for value in (1e-60, 1e-40, 1e-20, 2e-12, 5e11, 1e14, 1e30, 1e60):
        x, model = form(with_row(value)), make(kind, normalize)
        if value > (1e15 if normalize is False else 1e38):
            with pytest.raises(dospa.DospaError, match=f"row {ROW} .* scale the features down"):
                model.fit(x, Y, sample_weight=np.arange(300) > 3)
            assert not hasattr(model, "classes_")
            with pytest.raises(dospa.DospaError, match=f"row {ROW} "):
                model.fit(X, Y).predict(x)
        else:
            assert model.fit(x, Y).score(x, Y) > 0.97, value
            assert np.isfinite(model.decision_function(x)).all()


@pytest.mark.parametrize("value", [1e-40, 1e30])
@pytest.mark.parametrize("kind", [LinearPAClassifier, DoSClassifier])
def test_an_extreme_first_row_does_not_set_the_unit(kind, value):
    assert kind().partial_fit(with_row(value, 0), Y, [0, 1]).score(X, Y) > 0.97


@pytest.mark.parametrize("features", [dospa.PixelFeatures(), dospa.PCAFeatures(3)])
def test_features_of_a_row_do_not_depend_on_its_length(features):
    expected = features.fit_transform(with_row(1))
    for value in (1e-40, 1e30):
        np.testing.assert_allclose(features.fit_transform(with_row(value)), expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("layout", LEARNERS)
def test_every_learner_of_a_run_takes_such_rows_as_their_unit_rows(run, tmp_path, layout):
    found, rows = [], np.arange(ROW, ROW + 4)
    for name, values in (("plain", 1), ("extreme", 2.0 ** np.array([-133, -39, 39, 99]))):
        x = with_row(values, rows)
        store = dospa.import_data(tmp_path / name, x, Y, x, Y, layout=layout)
        results = run(data=store, learners=LEARNERS[layout], **PLAIN)
        found.append([results.mistakes.values[..., -1], results.test_error.values[..., -1]])
    np.testing.assert_equal(*found)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "kind"), [("dense", "pixels"), ("sparse", "pixels"), ("dense", "pca")]
)
def test_a_run_names_a_row_that_is_too_long(run, tmp_path, layout, kind):
    raw = PLAIN | {"learners": "linear", "features": {"kind": kind, "normalize": False}}
    store = dospa.import_data(tmp_path / "long", with_row(1e20), Y, layout=layout)
    x = sparse.csr_array(Store.open(store).read("train", 0).in_order())
    with pytest.raises(dospa.DospaError, match=f"position {x.sum(axis=1).argmax()} is longer"):
        run(data=store, **raw | {"passes": 5})  # later ones are shuffled, and read ahead
    results = run(data=dospa.import_data(tmp_path / "plain", X, Y, layout=layout), **raw)
    with pytest.raises(dospa.DospaError, match=f"position {ROW} of those to be scored is longer"):
        dospa.predict(results.attrs["folder"], with_row(1e20))
