"""A saved estimator is a model file, as a run writes them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets

import dospa
from dospa import DoSClassifier, KernelSVC, LinearPAClassifier

X, Y = datasets.make_classification(600, 8, n_informative=6, n_classes=3, random_state=0)
X = 50 * X.astype(np.float32)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
@pytest.mark.parametrize("normalize", [None, True])
@pytest.mark.parametrize("kind", [LinearPAClassifier, DoSClassifier])
def test_predict_gives_the_estimators_labels(kind, normalize, multiclass, file):
    model = kind(normalize=normalize, multiclass=multiclass, average="tail").fit(X, Y + 1.0)
    model.save(file)
    np.testing.assert_array_equal(dospa.predict(file, X).astype(int), model.predict(X))


def test_predict_finds_the_columns_of_a_frame_by_name(file):
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    model = LinearPAClassifier().fit(frame, np.array(["x", "y", "z"])[Y])
    model.save(file)
    np.testing.assert_array_equal(dospa.predict(file, frame.iloc[:, ::-1]), model.predict(frame))
    assert dospa.load_estimator(file).feature_names_in_.tolist() == list("abcdefgh")


@pytest.mark.parametrize("init", ["dense", "sparse"])
def test_it_is_evaluated_and_a_run_starts_from_it(run, client, tmp_path, file, init):
    x = sparse.csr_array(X) @ sparse.eye_array(8, 2**15, k=99) if init == "sparse" else X
    store = dospa.import_data(tmp_path / "store", x, Y, x, Y)
    model = DoSClassifier(3, variant="pa1", c=1e-9, init=init).fit(x, Y)
    model.set_params(c=0.1).partial_fit(x, Y).set_params(c=1e-9).partial_fit(x, Y).save(file)
    errors = dospa.evaluate(file, store, cluster=client).error.isel(learner=0)
    assert errors.sel(model="average") == pytest.approx(1 - model.score(x, Y))
    if init == "dense":  # its steps are too short to change anything
        further = run(data=store, start_from=file, validation=0, passes=1)
        last = further.test_error.isel(learner=0, test_point=-1).sel(model="last")
        assert last == pytest.approx(float(errors.sel(model="last")), abs=0.02)


def test_only_load_estimator_reads_a_kernel_machine(file):
    KernelSVC(budget=20).fit(X, Y).save(file)
    with pytest.raises(dospa.DospaError, match="only load_estimator"):
        dospa.predict(file, X)


@pytest.mark.parametrize("name", ["linear", "arow"])
def test_save_never_replaces_a_runs_model(run, tmp_path, file, name):
    run(examples=200, learners=name, pairs="4-9", out=tmp_path / "run")
    (of_run,) = (tmp_path / "run/models").iterdir()
    model, content = dospa.load_estimator(of_run), of_run.read_bytes()
    with pytest.raises(dospa.DospaError, match="not a dospa estimator"):
        model.save(of_run)
    assert of_run.read_bytes() == content
    model.save(file)
    model.save(file)
    run(examples=200, start_from=file, out=tmp_path / "further")
    with pytest.raises(dospa.DospaError, match="not a dospa estimator"):
        model.save(next((tmp_path / "further/models").iterdir()))


def test_a_model_that_would_ignore_weights_refuses_them(run, monkeypatch):
    model = dospa.load_estimator(run(examples=200, learners="arow", pairs="4-9").attrs["folder"])
    monkeypatch.setattr("dospa.learners.alternatives.arow.AROW.takes_weights", False)
    with pytest.raises(dospa.DospaError, match="takes no sample_weight"):
        model.partial_fit(np.ones((2, 784)), [4, 9], sample_weight=[1, 2])
