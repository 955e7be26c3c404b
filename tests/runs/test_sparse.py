"""Every command works on a sparse store, or says why it cannot."""

import io
import re
import shutil
import subprocess
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import normalize

import dospa
from dospa.data.source import BLOCK
from dospa.models.select import load_models
from dospa.runs import plan
from tests.data.files import documents
from tests.support import ALTERNATIVES, PLAIN, digests, dospa_command

X, Y = documents(BLOCK + 3000, classes=3, width=2**24)
X_TEST, Y_TEST = documents(2000, classes=3, width=2**24, seed=1)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return dospa.import_data(tmp_path_factory.mktemp("wide") / "store", X, Y, X_TEST, Y_TEST)


def scikit_learns_mistakes(x, y):
    """Of plain PA on the same rows, each judged before its update."""
    rule = {"loss": "hinge", "penalty": None, "learning_rate": "pa1", "eta0": 1e30}
    peer, used = SGDClassifier(fit_intercept=False, **rule), np.unique(x.indices)
    z = sparse.hstack([normalize(x[:, used].astype(float)), np.full((len(y), 1), 0.1)], "csr")
    mistakes = []
    for k, sign in enumerate(1 - 2 * y):
        mistakes.append(k == 0 or sign * (z[[k]] @ peer.coef_[0])[0] <= 0)
        peer.partial_fit(z[[k]], [sign], classes=[-1, 1])
    return np.cumsum(mistakes)


def test_linear_pa_makes_scikit_learns_mistakes(run, tmp_path):
    x, y = documents(600)
    results = run(
        data=dospa.import_data(tmp_path / "store", x, y, x, y), learners="linear", **PLAIN
    )
    expected = scikit_learns_mistakes(x, y)[results.point.values - 1]
    assert results.mistakes.values.ravel().tolist() == expected.tolist()


@pytest.mark.slow
def test_every_learner_runs_and_resumes_whatever_the_grouping(run, wide, tmp_path):
    learners = ["linear", "dos-2", "dos-2/order=1", "svm/basis=50", *ALTERNATIVES]
    keys = {"data": wide, "learners": learners, "passes": 2, "evaluation": {"per_doubling": 1}}
    whole = run(examples=80_000, report=True, **keys)
    run(examples=66_000, out=tmp_path / "parts", pairs_per_task=1, shared_memory=0, **keys)
    assert digests(run(examples=80_000, out=tmp_path / "parts", **keys)) == digests(whole)
    errors = whole.test_error.isel(test_point=-1).min("model")
    assert (errors.drop_sel(learner=["svm/basis=50", "kernel-pa/budget=32"]) < 0.12).all()
    assert whole.parameters.sel(learner="linear") == 3 * 301  # and not 3 · 2²⁴


@pytest.mark.slow
def test_saved_models_serve_every_command(run, wide, client, tmp_path):
    results = run(data=wide, learners="linear,dos-2,dos-2/seed=1,arow", examples=5000, **PLAIN)
    folder, final = results.attrs["folder"], results.isel(test_point=-1)
    assert (
        dospa.evaluate(folder, wide, cluster=client).error.values.tolist()
        == final.test_error.values.tolist()
    )
    assert dospa.merge(folder, cluster=client).error.sel(model="mean_form") < 0.25
    assert (dospa.regret(folder, save=False, cluster=client).regret.isel(point=-1) > 0).all()
    for name in ("linear", "dos-2", "arow"):
        expected = final.prediction.sel(learner=name, model="average").values
        assert dospa.predict(folder, X_TEST, learner=name).astype(int).tolist() == expected.tolist()
        dospa.load_estimator(folder, name).save(tmp_path / "model")
        model = dospa.load_estimator(tmp_path / "model")
        assert model.predict(X_TEST).tolist() == expected.tolist()
        assert model.partial_fit(X[5000:], Y[5000:]).score(X_TEST, Y_TEST) > np.mean(
            expected == Y_TEST
        )
    later = run(data=wide, start_from=folder, examples=5000, **PLAIN)
    assert (later.mistakes[..., -1].sum("pair") < results.mistakes[..., -1].sum("pair")).all()

    other = dospa.import_data(tmp_path / "other", X[:20], Y[:20], X_TEST, Y_TEST)
    with pytest.raises(dospa.DospaError, match="other features of sparse data"):
        run(data=other, start_from=folder)
    text = io.BytesIO()
    dospa.export(wide, text, "svm", group="test")
    exported = load_svmlight_file(
        io.BytesIO(text.getvalue()), n_features=2**24, dtype="f4", zero_based=False
    )
    assert (exported[0] != X_TEST).nnz == 0 and exported[1].tolist() == Y_TEST.tolist()
    with pytest.raises(dospa.DospaError, match="--format svm"):
        dospa.export(wide, text, "pat")


def test_the_estimator_has_the_start_and_the_weights_of_a_run(run, tmp_path):
    x, y = X[:3000], Y[:3000]
    store = dospa.import_data(tmp_path / "store", x, y, x, y)
    (saved,) = load_models(run(data=store, learners="dos-3", **PLAIN).attrs["folder"])
    peer = dospa.DoSClassifier(3, init="sparse", normalize=True, average=False, multiclass="joint")
    weights = peer.partial_fit(x, y, np.unique(y))._models()["last"]
    np.testing.assert_array_equal(weights, saved.models["last"])


def test_validation_and_an_altered_stream(run, wide):
    stream = {"label_noise": 0.05, "reshuffle": True}
    results = run(data=wide, learners="linear/variant=pa1", validation=3000, stream=stream)
    assert results.test_size == 3000 and results.test_error.min() < 0.15


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"features": "pca"}, "pca features would make sparse data dense"),
        ({"features": "standard"}, "standard features would make sparse data dense"),
        ({"features": "gradient"}, "gradient features would make sparse data dense"),
        ({"certificates": True}, "certificates need dense data"),
        ({"stream": {"permute_features": True}}, "permute_features needs dense data"),
    ],
)
def test_what_needs_dense_data_says_so(wide, keys, cause):
    with pytest.raises(dospa.DospaError, match=cause):
        dospa.dry_run(data=wide, **keys)


@pytest.mark.parametrize("learner", ["dos-1024", "svm/basis=10000", "kernel-pa/budget=16384"])
def test_a_plan_that_cannot_fit_is_refused_before_it_takes_memory(tmp_path, monkeypatch, learner):
    monkeypatch.setattr(plan, "usable_memory", lambda: 16e9)
    x = sparse.csr_array(np.ones((2, 2**20), np.uint8))
    store = dospa.import_data(tmp_path / "store", x, [0, 1], x, [0, 1])
    tracemalloc.start()
    try:
        with pytest.raises(dospa.DospaError, match=r"GB of memory.*1,048,576 features"):
            dospa.run(data=store, learners=learner, out=tmp_path / "run")
        assert tracemalloc.get_traced_memory()[1] < 2**28
    finally:
        tracemalloc.stop()


@pytest.mark.system
@pytest.mark.skipif(not shutil.which("apt-cache"), reason="needs Debian's package lists")
def test_debians_package_descriptions(tmp_path):
    """Is a package a library? The sections were assigned by Debian's maintainers."""
    listing = subprocess.run(["apt-cache", "dumpavail"], capture_output=True, text=True).stdout
    packages = [dict(re.findall(r"^(\w+): (.*)", own, re.M)) for own in listing.split("\n\n")]
    packages = [own for own in packages if "Section" in own]
    packages = [packages[k] for k in np.random.RandomState(0).permutation(len(packages))]
    x = HashingVectorizer(n_features=2**20).transform(own["Description"] for own in packages)
    y, cut = (
        np.array([own["Section"] in ("libs", "libdevel") for own in packages], int),
        len(packages) * 4 // 5,
    )
    for name, own in (("train", slice(cut)), ("test", slice(cut, None))):
        dump_svmlight_file(x[own], y[own], str(tmp_path / name))

    def command(line):
        done = dospa_command(*line.split(), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    command("import --train train --test test --out store")
    print(command("run --data store --out run"))
    predicted = np.array(command("predict run test").split(), int)
    command("run --data store --out plain --learners linear --set passes=1 --set validation=0")
    results, plain = (dospa.load_results(tmp_path / name) for name in ("run", "plain"))
    assert (results.prediction == predicted).all("example").any()
    final, linear = (own.test_error.sel(model="average")[:, -1].values for own in (results, plain))
    assert (final <= linear + 0.01).all()
    ours = plain.mistakes.sel(point=slice(8192)).squeeze()
    assert (
        ours.values.tolist()
        == scikit_learns_mistakes(sparse.csr_array(x[:8192]), y[:8192])[ours.point - 1].tolist()
    )
