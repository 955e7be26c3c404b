import importlib
import json
import subprocess
import sys

import numpy as np
import pytest
from river import evaluate, forest, linear_model, metrics, preprocessing, tree
from scipy import sparse
from sklearn.linear_model import SGDClassifier, SGDRegressor

import dospa
from dospa.data.source import BLOCK
from dospa.learners.pa.dos import DoS
from tests.extensions.plain import Guess
from tests.extensions.supervised import JointPerceptron
from tests.support import digests, interrupt_at

X = np.random.default_rng(0).normal(size=(900, 5)).astype(np.float32)
Y = X[:, :3].argmax(axis=1)
AS_THEY_ARE = {"features": {"kind": "pixels", "normalize": False}}
HOLDOUT = {"passes": 1, "validation": 0, "shuffle": False} | AS_THEY_ARE
SGD, TREE = "sklearn.linear_model:SGDClassifier", "river.tree:HoeffdingTreeClassifier"


def as_dicts(x):
    return [dict(enumerate(row)) for row in x.tolist()]


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (tree.HoeffdingTreeClassifier(grace_period=50), Y),
        (tree.HoeffdingTreeClassifier(), Y == 1),
        (preprocessing.StandardScaler() | linear_model.SoftmaxRegression(), Y),
    ],
    ids=["tree", "two classes", "pipeline"],
)
def test_a_river_model_gets_rivers_own_accuracy(run, model, y):
    results = run(data=X, train_labels=y, learners=model, protocol="prequential", **AS_THEY_ARE)
    rows = zip(as_dicts(X), y.tolist(), strict=True)
    expected = evaluate.progressive_val_score(rows, model.clone(), metrics.Accuracy()).get()
    assert 1 - results.prequential_error.values[0, -1] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("y", [Y, Y == 1], ids=["three", "two"])
def test_a_scikit_learn_model_predicts_as_after_a_plain_loop(run, y, layout):
    x = np.where(X > -0.5, X, 0) if layout == "dense" else sparse.csr_array(X * (X > -0.5))
    data = {"data": x[:700], "train_labels": y[:700], "test": x[700:], "test_labels": y[700:]}
    if layout == "sparse":
        data["layout"] = layout
    results = run(learners=f"{SGD}/alpha=0.01/shuffle=false", **data, **HOLDOUT)
    model, x = SGDClassifier(alpha=0.01, shuffle=False), x.astype(float)
    for k in range(0, 700, 32):
        model.partial_fit(x[k : min(k + 32, 700)], y[k : min(k + 32, 700)], classes=np.unique(y))
    np.testing.assert_array_equal(results.prediction[0, 0], model.predict(x[700:]))
    assert 0 < results.test_log_loss.item() < 0.6


def test_a_model_of_two_classes_gets_one_for_each_pair(run):
    results = run(data=X, train_labels=Y, learners="river.linear_model:PAClassifier", **HOLDOUT)
    assert results.sizes["pair"] == 3 and results.test_error.values[0, 0, -1] < 0.2


def test_regressors_are_scored_in_the_targets_unit(run):
    learners = [SGDRegressor(), linear_model.LinearRegression]
    results = run(data=X, train_labels=50 + 10 * X[:, 0], learners=learners, **HOLDOUT)
    assert results.test_r2.min() > 0.9
    with pytest.raises(dospa.DospaError, match="cannot learn a regression"):
        run(data=X, train_labels=X[:, 0], learners=SGD)


def test_classes_and_objects_get_names():
    given = [SGDClassifier, SGDClassifier(alpha=0.5), DoS(rank=2, variant="sgd"), JointPerceptron]
    first, second, *own = dospa.Spec(learners=given).learners
    assert first == SGD and second.startswith(f"{SGD}/alpha=0.5/object=")
    assert own == ["dos-2/variant=sgd", "tests.extensions.supervised:JointPerceptron"]
    swept = dospa.Spec(learners=[{"kind": SGDClassifier, "alpha": [0.1, 1]}]).learners
    assert swept == (f"{SGD}/alpha=0.1", f"{SGD}/alpha=1")


def test_a_model_that_keeps_giving_nan_fails(run):
    with pytest.raises(dospa.LearnerError, match="its probabilities are NaN"):
        run(data="sea/size=600", protocol="prequential", learners="sklearn.naive_bayes:GaussianNB")


def test_a_plain_class_gets_its_seed_and_options(run):
    guess = "tests.extensions.plain:Guess"
    results = run(data=X, train_labels=Y, learners=f"{guess}/seed=2,{guess}/sizes=(3,1)", **HOLDOUT)
    assert results.prediction.values[:, 0, 0].tolist() == [2, 1]


def test_the_steps_of_a_pipeline_get_the_seed(run):
    def model():
        return preprocessing.StandardScaler() | forest.ARFClassifier(n_models=2)

    keys = {"data": X[:150], "train_labels": Y[:150]} | HOLDOUT
    first, again, other = (digests(run(learners=model(), seed=s, **keys)) for s in (0, 0, 1))
    assert first == again != other


def test_an_edited_step_makes_another_learner(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    names = set()
    for body in "x", "dict(x)":
        (tmp_path / "step.py").write_text(f"def step(x):\n    return {body}\n")
        step = importlib.reload(importlib.import_module("step")).step
        names |= {*dospa.Spec(learners=step | linear_model.LogisticRegression()).learners}
    assert len(names) == 2


def test_an_object_that_was_fitted_starts_afresh_and_is_left_alone(run):
    fitted, keys = SGDClassifier().fit(X, (Y + 1) % 3), {"data": X, "train_labels": Y} | HOLDOUT
    before = fitted.coef_.copy()
    results = run(learners=[fitted, SGD], **keys)
    assert len(set(digests(results).values())) == 1 and (fitted.coef_ == before).all()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (f"{SGD}/alfa=1", "cannot build the learner .* 'alfa'"),
        (f"{SGD}/object=12345678", "was an object in Python"),
        (f"{SGD}/time_averages=true", "no weights"),
        (f"{SGD}/loss=wrong", "training .* failed: .*'loss'"),
        (Guess(), "has no clone or get_params; pass its class"),
        ("sklearn.svm:SVC", "has no partial_fit or learn_one"),
    ],
)
def test_a_wrong_name_gets_one_message(run, name, cause):
    with pytest.raises(dospa.DospaError, match=cause):
        run(data=X, train_labels=Y, learners=name, **HOLDOUT)


@pytest.mark.slow
def test_after_a_stop_it_starts_again_and_the_others_go_on(run, tmp_path):
    x = np.random.default_rng(1).normal(size=(2 * BLOCK, 3)).astype(np.float32)
    keys = {
        "data": dospa.import_data(
            tmp_path / "store", x, x.argmax(axis=1), x[:99], x[:99].argmax(axis=1)
        )
    } | AS_THEY_ARE
    keys |= {"learners": ["linear", f"{SGD}/rows_per_call=1000"], "multiclass": "ovo"}
    keys |= {"passes": 1, "validation": 0, "examples": BLOCK + 9000}
    assert dospa.dry_run(**keys)["start_again_after_a_stop"] == keys["learners"][1:]
    expected, out = run(**keys), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        run(out=out, checkpoint_seconds=0, progress=interrupt_at(BLOCK), **keys)
    assert dospa.load_results(out).examples.values.tolist()[1] == 0
    assert digests(run(out=out, pairs_per_task=1, **keys)) == digests(expected)


@pytest.mark.slow
def test_no_file_holds_the_model_and_opening_the_run_imports_nothing(run, tmp_path):
    out = tmp_path / "run"
    run(data=X, train_labels=Y, learners=["linear", TREE], out=out, report=True, **HOLDOUT)
    assert not any(b"river.tree.hoeffding" in p.read_bytes() for p in out.rglob("*") if p.is_file())
    script = f"""
import json, sys, dospa, numpy
out, refusals = {str(out)!r}, []
dospa.write_report(out), dospa.list_runs(out), dospa.evaluate(out, out + "/data.zarr")
for use in dospa.load_estimator, lambda *a, **k: dospa.predict(*a, numpy.ones((1, 5)), **k):
    try:
        use(out, learner={TREE!r})
    except dospa.DospaError as error:
        refusals.append("does not save" in str(error))
print(json.dumps([refusals, "river" in sys.modules]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert json.loads(done.stdout) == [[True, True], False]
