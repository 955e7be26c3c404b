import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics
from sklearn.calibration import calibration_curve

import dospa
from dospa.learners.calibration import Calibration
from dospa.models.select import load_models
from tests.support import PLAIN, dospa_command


def noisy(count, n_classes, seed=0):
    """Examples, their labels, and the true probabilities."""
    random = np.random.default_rng(seed)
    shares = softmax(2 * (x := random.normal(size=(count, 4)))[:, :n_classes], axis=1)
    return x, (shares.cumsum(axis=1) < random.random((count, 1))).sum(axis=1), shares


@pytest.mark.parametrize("temperature", [1e-6, 0.3, 1e6])
def test_a_planted_temperature_is_found(temperature):
    _, y, shares = noisy(8000, 4)
    found = Calibration.fit((temperature * np.log(shares)).astype(np.float32), y)
    assert found.temperature == pytest.approx(temperature, 0.05)


def test_a_few_right_answers_prove_no_certainty():
    logits = np.tile(np.float32([1, -1]), (10, 1))
    assert 0.8 < Calibration.fit(logits, np.zeros(10, int)).probabilities(logits)[0, 0] < 0.96


@pytest.mark.parametrize("validation", [0, 2000])
@pytest.mark.parametrize(
    ("multiclass", "n_classes"), [("ovo", 2), ("ovo", 4), ("ovr", 4), ("joint", 4)]
)
def test_a_runs_probabilities_are_calibrated(run, multiclass, n_classes, validation):
    (x, y, _), (new_x, new_y, truth) = noisy(10_000, n_classes), noisy(4000, n_classes, seed=1)
    keys = {"data": x, "train_labels": y, "test": new_x, "test_labels": new_y, "cluster": None}
    keys |= {"passes": 1, "validation": validation, "scored_on": "test", "features": "standard"}
    results = run(learners="linear/variant=pa1/c=0.1", multiclass=multiclass, **keys)
    folder, found = results.attrs["folder"], results.isel(learner=0).sel(model="average")
    shares = dospa.predict(folder, new_x, model="average", probabilities=True)
    assert shares.idxmax(axis=1).tolist() == dospa.predict(folder, new_x, model="average").tolist()
    assert found.test_log_loss.item() == pytest.approx(metrics.log_loss(new_y, shares))
    assert found.test_log_loss < 1.05 * metrics.log_loss(new_y, truth)
    ranked = shares["1"] if n_classes == 2 else shares
    assert found.test_auc.item() == pytest.approx(
        metrics.roc_auc_score(new_y, ranked, multi_class="ovr")
    )
    stated = shares["1"] if n_classes == 2 else shares.max(axis=1)
    is_so = new_y == (1 if n_classes == 2 else shares.to_numpy().argmax(axis=1))
    curve = found.bin_frequency.dropna("bin"), found.bin_probability.dropna("bin")
    np.testing.assert_allclose(curve, calibration_curve(is_so, stated, n_bins=10))
    np.testing.assert_allclose(
        dospa.load_estimator(folder, model="average").predict_proba(new_x), shares
    )


@pytest.mark.parametrize("validation", [0, 60])
def test_the_fit_is_on_neither_training_nor_test_examples(run, validation):
    """The labels are random, and a wide model learns them by heart."""
    x, y = np.random.default_rng(0).normal(size=(400, 900)), np.arange(400) % 2
    keys = PLAIN | {"data": x[:300], "train_labels": y[:300], "test": x[300:], "cluster": None}
    keys |= {"learners": "linear", "passes": 5, "validation": validation, "scored_on": "test"}
    one, other = (
        run(test_labels=given, **keys).attrs["folder"] for given in (y[300:], 1 - y[300:])
    )
    assert load_models(one)[0].calibration == load_models(other)[0].calibration
    assert np.mean(dospa.predict(one, x[:300]).astype(int) == y[:300]) > 0.85
    assert dospa.predict(one, x[300:], probabilities=True).max(axis=1).mean() < 0.6


def test_the_command_prints_csv_whose_names_stay_text(run, tmp_path):
    x, y, _ = noisy(300, 3)
    frame = pd.DataFrame(x).add_prefix("x").assign(label=np.array(["=SUM(A1)", 'a,"b"', "c"])[y])
    folder = run(data=frame, cluster=None).attrs["folder"]
    frame.to_csv(tmp_path / "new.csv", index=False)
    command = "predict", folder, tmp_path / "new.csv", "--probabilities"
    printed = pd.read_csv(io.StringIO(dospa_command(*command).stdout))
    assert list(printed) == ["'=SUM(A1)", 'a,"b"', "c"]
    np.testing.assert_allclose(printed, dospa.predict(folder, frame, probabilities=True))
    np.testing.assert_allclose(
        json.loads(dospa_command(*command, "--json").stdout)["probabilities"], printed
    )


def test_some_pairs_give_no_probabilities(run):
    folder = run(examples=2000, learners="linear", pairs="3-5,4-9", cluster=None).attrs["folder"]
    with pytest.raises(dospa.DospaError, match="lacks pairs"):
        dospa.predict(folder, np.zeros((1, 784)), probabilities=True)


@pytest.mark.parametrize("size", [None, 4000, 50])
@pytest.mark.parametrize(
    "model",
    [
        dospa.LinearPAClassifier(variant="pa1", multiclass="joint"),
        dospa.DoSClassifier(2, variant="pa1"),
        dospa.KernelSVC(budget=50, batch_size=32, multiclass="ovr"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_an_estimators_probabilities_are_calibrated(model, size, tmp_path):
    (x, y, _), (new_x, new_y, truth) = noisy(4000, 3), noisy(3000, 3, seed=1)
    model = type(model)(**model.get_params())
    for first in range(0, len(y), size or len(y)):
        rows = x[first:][:size], y[first:][:size]
        model.partial_fit(*rows, range(3)) if size else model.fit(*rows)
    shares = model.predict_proba(new_x)
    assert abs(shares.max(axis=1).mean() - model.score(new_x, new_y)) < 0.04
    assert metrics.log_loss(new_y, shares) < 1.25 * metrics.log_loss(new_y, truth)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        dospa.load_estimator(tmp_path / "model").predict_proba(new_x), shares
    )


def test_calibration_changes_no_weight_and_can_be_left_out():
    x, y, _ = noisy(200, 3)
    plain = dospa.DoSClassifier(probability=False).fit(x, y)
    np.testing.assert_array_equal(plain.weights_, dospa.DoSClassifier().fit(x, y).weights_)
    assert not hasattr(plain, "predict_proba")


def test_a_sparse_model_that_has_predicted_can_meet_a_new_column():
    x = np.random.default_rng(0).normal(size=(400, 3))
    x[:200, 2], y = 0, x[:, 0] > 0
    model = dospa.DoSClassifier(2, init="sparse").fit(x[:200], y[:200])
    assert model.score(x, y) > 0.9
    assert model.partial_fit(x[200:], y[200:]).score(x, y) > 0.8
