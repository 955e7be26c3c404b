import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics

import dospa
from dospa.data.source import BLOCK
from dospa.report.page.notes import notes
from dospa.report.results.loading import select
from tests.support import digests, dospa_command, first_is_quick, interrupt_at

N, RANDOM = 400, np.random.default_rng(0)
X = RANDOM.normal(size=(N, 6)).astype(np.float32)
CLASSES = np.maximum.accumulate(np.arange(N) // 7).clip(max=3) * (X[:, 0] * X[:, 1] < 0.3)
CLASSES = np.where(RANDOM.random(N) < 0.5, X[:, 2:6].argmax(axis=1), CLASSES)
TARGETS = 500 + 20 * X[:, 0] * X[:, 1] + 10 * X[:, 2].astype(float)
PREQUENTIAL = ["prequential_loss", "prequential_size", "window_error", "baseline_window_error"]


@pytest.fixture
def prequential(tmp_path):
    folders = (tmp_path / f"run{number}" for number in range(100))

    def run(x, y, **keys):
        keys = {"protocol": "prequential", "report": False, "out": next(folders)} | keys
        return dospa.run(data=x, train_labels=y, **keys)

    return run


def loop(model, y, delay=0, **classes):
    """The predictions of the rows from `delay + 1` on, each made before `partial_fit` had it."""
    predictions = []
    for k in range(N - delay - 1):
        model.partial_fit(X[k : k + 1], y[k : k + 1], **classes)
        predictions.append(model.predict(X[k + delay + 1 : k + delay + 2])[0])
    return np.array(predictions)


@pytest.mark.parametrize("delay", [0, 17])
@pytest.mark.parametrize(
    ("multiclass", "n_classes"), [("joint", 4), ("ovo", 4), ("ovr", 4), ("ovo", 2)]
)
def test_the_error_is_that_of_a_plain_loop(prequential, multiclass, n_classes, delay):
    y, keys = CLASSES % n_classes, {"multiclass": multiclass, "features": "pixels"}
    results = prequential(X, y, learners="dos-2", delay=delay, window=50, **keys)
    model = dospa.DoSClassifier(
        2, normalize=True, average=False, multiclass=multiclass, probability=False
    )
    said, true = loop(model, y, delay, classes=range(n_classes)), y[delay + 1 :]
    summary = dospa.summarize(results)
    assert summary["learners"]["dos-2"]["prequential_error"] == pytest.approx(np.mean(said != true))
    assert summary["learners"]["dos-2"]["kappa"] == pytest.approx(
        metrics.cohen_kappa_score(said, true)
    )
    majority = [np.bincount(y[: k + 1]).argmax() for k in range(len(true))]
    expected = {"majority": np.mean(majority != true), "last": np.mean(y[: len(true)] != true)}
    assert summary["baselines"] == pytest.approx(expected)
    sliding = pd.Series(said != true, np.arange(delay + 2, N + 1)).rolling(50, min_periods=1).mean()
    np.testing.assert_allclose(results.window_error[0], sliding[results.window_end.values])


@pytest.mark.parametrize("delay", [0, 17])
def test_a_regressions_errors_are_those_of_a_plain_loop(prequential, delay):
    results = prequential(X, TARGETS, learners="dos-2", features="pixels", delay=delay)
    said = loop(dospa.DoSRegressor(2, normalize=True, average=False, variant="pa"), TARGETS, delay)
    true, summary = TARGETS[delay + 1 :], dospa.summarize(results)
    found, means = summary["learners"]["dos-2"], TARGETS.cumsum() / np.arange(1, N + 1)
    assert found["prequential_error"] == pytest.approx(
        metrics.root_mean_squared_error(true, said), 1e-5
    )
    assert found["prequential_mae"] == pytest.approx(metrics.mean_absolute_error(true, said), 1e-5)
    for name, baseline in ("mean", means), ("last", TARGETS):
        expected = metrics.root_mean_squared_error(true, baseline[: len(true)])
        assert summary["baselines"][name] == pytest.approx(expected)
    assert found["prequential_r2"] == pytest.approx(
        1 - (found["prequential_error"] / summary["baselines"]["mean"]) ** 2
    )


@pytest.mark.parametrize("keys", [{}, {"delay": 9}, {"features": "standard"}, {"features": "pca"}])
@pytest.mark.parametrize("y", [CLASSES, TARGETS], ids=["classes", "numbers"])
def test_later_rows_change_no_earlier_prediction(prequential, y, keys):
    x = np.where(RANDOM.random(X.shape) < [0.1, 0, 0, 0, 0, 0], np.nan, X)
    later_x, later_y = x.copy(), y.copy()
    later_x[100:], later_y[100:] = 1000 * x[:99:-1] + 7, y[:99:-1] * (1 if y is CLASSES else 1000)
    later_x[200, 3] = np.nan  # the first gap of its column
    first, second = (prequential(*data, **keys) for data in ((x, y), (later_x, later_y)))
    assert first.attrs["spec"] | {"data": 0} == second.attrs["spec"] | {"data": 0}
    early = first.window_end <= 100
    assert first.window_error[:, early].equals(second.window_error[:, early]) and early.sum() >= 20
    assert not first.window_error.equals(second.window_error)


@pytest.mark.parametrize("delay", [0, 5])
@pytest.mark.parametrize("name", ["linear", "arow", "perceptron", "fm-2", "kernel-pa/budget=32"])
def test_a_learner_that_stops_for_each_test_gives_the_same(prequential, monkeypatch, name, delay):
    keys = {"learners": name, "multiclass": "ovo", "delay": delay, "pairs_per_task": 4}
    compiled = prequential(X, CLASSES, **keys)
    monkeypatch.setattr("dospa.learners.training.CompiledLearner", type(None))
    stopping = prequential(X, CLASSES, **keys)
    assert digests(stopping) == digests(compiled)
    np.testing.assert_allclose(stopping.prequential_loss, compiled.prequential_loss, atol=1)


@pytest.mark.parametrize("delay", [0, 5])
def test_many_linear_parts_are_tested_as_in_a_plain_loop(prequential, delay):
    y, keys = X.argmax(axis=1), {"multiclass": "ovr", "features": "pixels", "pairs_per_task": 4}
    results = prequential(X, y, learners="linear", delay=delay, **keys)
    options = {"normalize": True, "average": False, "probability": False}
    model = dospa.LinearPAClassifier(variant="pa", multiclass="ovr", **options)
    said = loop(model, y, delay, classes=range(6))
    assert results.prequential_loss[0, -1] == np.sum(said != y[delay + 1 :])


@pytest.mark.parametrize(
    ("name", "y"), [("JointPerceptron", X[:, 2:].argmax(axis=1)), ("LeastMeanSquares", TARGETS)]
)
def test_a_users_learner_is_tested_too(prequential, client, name, y):
    results = prequential(X, y, learners=f"tests.extensions.supervised:{name}", cluster=client)
    summary = dospa.summarize(results)
    (found,) = summary["learners"].values()
    assert found["prequential_error"] < min(summary["baselines"].values())


@pytest.mark.parametrize("multiclass", ["joint", "ovo", "ovr"])
def test_a_holdout_run_gives_the_error_of_its_first_pass(prequential, multiclass):
    keys = {"learners": "linear,dos-2", "multiclass": multiclass, "features": "pixels"}
    expected = dospa.summarize(prequential(X, CLASSES, **keys))["learners"]
    keys |= {"protocol": "holdout", "test": X, "test_labels": CLASSES, "validation": 0, "passes": 3}
    for name, found in dospa.summarize(prequential(X, CLASSES, shuffle=False, **keys))[
        "learners"
    ].items():
        assert found["prequential_error"] == expected[name]["prequential_error"]


def test_following_the_leader_has_no_hindsight(prequential):
    results = prequential(X, CLASSES, learners="linear,dos-2")
    losses, total, leader = np.pad(results.prequential_loss.values, ((0, 0), (1, 0))), 0, 0
    for before, after in zip(losses.T, losses.T[1:], strict=False):
        total, leader = total + (after - before)[leader], after.argmin()
    assert dospa.summarize(results)["leader_error"] == pytest.approx(total / (N - 1))


@pytest.mark.parametrize(
    "keys",
    first_is_quick(
        [
            {"task": "regression", "delay": 70_000},
            {"multiclass": "ovo", "delay": 3},
            {"multiclass": "ovr", "layout": "sparse"},
            {"multiclass": "joint", "layout": "sparse", "delay": BLOCK},
        ]
    ),
)
def test_workers_grouping_and_restarts_change_no_bit(prequential, client, tmp_path, keys):
    x = np.random.default_rng(1).normal(size=(2 * BLOCK + 9000, 4)).astype(np.float32)
    y = x[:, 0] * x[:, 1] if "task" in keys else x.argmax(axis=1)
    x, keys = sparse.csr_array(x) if "layout" in keys else x, keys | {"learners": "dos-2,linear"}
    expected = prequential(x, y, **keys)
    keys |= {"out": tmp_path / "stopped", "checkpoint_seconds": 0}
    with pytest.raises(KeyboardInterrupt):
        prequential(x, y, progress=interrupt_at(BLOCK), **keys)
    found = prequential(x, y, cluster=client, pairs_per_task=2, **keys)
    assert digests(found) == digests(expected) and found[PREQUENTIAL].equals(expected[PREQUENTIAL])
    assert found.prequential_size.max() == len(y) - 1 - keys.get("delay", 0)


def test_a_sorted_file_keeps_its_order_and_all_its_rows(prequential):
    summary = dospa.summarize(results := prequential(X, np.sort(CLASSES)))
    assert summary["baselines"]["last"] == 3 / (N - 1) and summary["examples"] == N
    assert len(summary["learners"]) == 1 and summary["best"]["model"] == "last"
    assert dospa.predict(results.attrs["folder"], X, probabilities=True).shape == (N, 4)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"passes": 2}, "drop passes"),
        ({"validation": 10}, "drop validation"),
        ({"stream": {"reshuffle": True}}, "drop stream.reshuffle"),
        ({"learners": "linear/order=1"}, "drop a learner's order"),
        ({"learners": "svm"}, "would look ahead"),
        ({"class_weight": "balanced"}, "would look ahead"),
        ({"missing": "mean"}, "would look ahead"),
        ({"pairs": "0-1,2-3"}, "needs every pair"),
        ({"delay": N}, "no label arrives"),
        ({"protocol": "holdout", "delay": 3}, "belong to --protocol prequential"),
    ],
)
def test_what_breaks_the_protocol_is_refused(prequential, keys, cause):
    with pytest.raises(dospa.DospaError, match=cause):
        prequential(X, CLASSES, **keys)


@pytest.mark.parametrize(
    ("x", "y", "keys"),
    [
        (X, CLASSES, {}),
        (X, np.sort(CLASSES), {"test_share": 0}),
        (np.where(X > 2, np.nan, X), CLASSES, {"test_share": 0}),
    ],
    ids=["held out", "shuffled", "means"],
)
def test_a_store_that_was_arranged_for_a_holdout_is_refused(tmp_path, x, y, keys):
    store = dospa.import_data(tmp_path / "holdout", x, y, **keys)
    with pytest.raises(dospa.DospaError, match="import the data with --protocol prequential"):
        dospa.dry_run(data=store, protocol="prequential")
    store = dospa.import_data(tmp_path / "in order", x, y, protocol="prequential")
    assert dospa.dry_run(data=store, protocol="prequential")["examples"] == N


def test_an_extended_run_with_a_delay_loses_no_prediction(prequential, tmp_path):
    x = np.random.default_rng(1).normal(size=(2 * BLOCK, 2)).astype(np.float32)
    y, keys = x.argmax(axis=1), {"learners": "linear", "delay": 5000}
    expected = prequential(x, y, **keys)
    prequential(x, y, examples=BLOCK + 100, out=tmp_path / "longer", **keys)
    found = prequential(x, y, out=tmp_path / "longer", **keys)
    assert found[PREQUENTIAL].equals(expected[PREQUENTIAL])


def test_a_list_of_runs_gives_the_prequential_error(prequential):
    results = prequential(X, TARGETS)
    *settings, header, row = dospa_command("list", results.attrs["folder"]).stdout.splitlines()
    assert header.split()[-2:] == ["model", "prequential"] and "scored on" not in str(settings)
    assert float(row.split()[-1]) == pytest.approx(results.prequential_error.values[0, -1], 1e-3)


def test_a_comparison_says_that_the_delays_differ(prequential):
    folders = [prequential(X, CLASSES, delay=delay).attrs["folder"] for delay in (0, 9)]
    assert "differ in their delay of labels" in str(notes(select(folders)))
