import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from sklearn import datasets, metrics

import dospa
from dospa.data.source import BLOCK
from tests.support import PLAIN, digests, dospa_command, interrupt_at

X, Y = datasets.make_friedman1(1500, 6, noise=0.3, random_state=0)
FRAME = pd.DataFrame(X, columns=list("abcdef")).assign(price=1e9 + 1000 * Y)
TRAIN, TEST = FRAME[:1200], FRAME[1200:]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    out = tmp_path_factory.mktemp("regression") / "run"
    return dospa.run(data=TRAIN, test=TEST, label="price", out=out, report=False)


def test_a_table_needs_no_flag_but_its_label(results):
    summary, folder = dospa.summarize(results), results.attrs["folder"]
    found, model = summary["learners"][summary["best"]["learner"]], summary["best"]["model"]
    said = dospa.predict(folder, TEST.drop(columns="price"))
    assert summary["task"] == "regression" and found["r2"][model] > 0.95
    assert found["r2"][model] == pytest.approx(metrics.r2_score(TEST.price, said))
    assert found["mae"][model] == pytest.approx(metrics.mean_absolute_error(TEST.price, said))
    assert found["rmse"][model] == pytest.approx(metrics.root_mean_squared_error(TEST.price, said))
    np.testing.assert_array_equal(dospa.load_estimator(folder).predict(TEST), said)
    scores = dospa.evaluate(folder, f"{folder}/data.zarr").sel(
        learner=summary["best"]["learner"], model=model
    )
    for key, measure in ("error", "rmse"), ("mae", "mae"), ("r2", "r2"):
        assert scores[key].item() == pytest.approx(found[measure][model])
    assert results.column_importance.to_series().idxmin() == "f"


def test_the_store_keeps_every_digit_of_a_target(results, tmp_path):
    store = f"{results.attrs['folder']}/data.zarr"
    np.testing.assert_array_equal(xr.open_zarr(store, group="test").label, TEST.price)
    dospa.export(store, tmp_path / "test.svm", "svm", group="test")
    np.testing.assert_array_equal(datasets.load_svmlight_file(tmp_path / "test.svm")[1], TEST.price)


def test_the_commands_speak_of_numbers(results, tmp_path):
    TEST.to_csv(tmp_path / "new.csv", index=False)
    folder = results.attrs["folder"]
    printed = dospa_command("predict", folder, tmp_path / "new.csv").stdout
    np.testing.assert_allclose(np.array(printed.split(), float), dospa.predict(folder, TEST), 1e-12)
    shown = dospa_command("inspect", folder).stdout
    assert "RMSE" in shown and "R²" in shown and "%" not in shown
    assert json.loads(dospa_command("list", folder, "--json").stdout)[0]["task"] == "regression"


@pytest.mark.parametrize(
    ("targets", "cause"),
    [
        (["1.5", "2", "high", "4"], r"line 4: the target 'high' is not a number"),
        (["1.5", "", "3", "NA"], r"line 3: the target is missing, and 1 more"),
        (["1.5", "2", "inf", "4"], r"line 4: the target is missing"),
        (["1.5", "2", "1e200", "4"], r"line 4: the target is beyond"),
        (["7", "7.0", "+7", "7"], r"every target is 7; regression needs targets that vary"),
    ],
)
def test_a_bad_target_gets_one_message(tmp_path, targets, cause):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{k},{t}\n" for k, t in enumerate(targets)))
    with pytest.raises(dospa.DospaError, match=cause) as caught:
        dospa.import_data(tmp_path / "store", tmp_path / "t.csv", label="y", task="regression")
    assert "\n" not in str(caught.value) and not (tmp_path / "store/zarr.json").exists()


@pytest.mark.parametrize(
    ("text", "delimiter"),
    [
        ("{:.2f}".format, ","),
        ("${:,.2f}".format, "\t"),
        (lambda y: f"{y:.2f}".replace(".", ","), ";"),
        (lambda y: f"{y:,.2f}".translate(str.maketrans(".,", ",.")), ";"),
    ],
)
@pytest.mark.parametrize("rows", [40, 1500])
def test_targets_are_read_as_people_write_them(tmp_path, text, delimiter, rows):
    y = np.round(300 * Y[:rows], 2)
    pd.DataFrame({"x": np.arange(len(y)) % 7, "y": map(text, y)}).to_csv(
        tmp_path / "t.csv", sep=delimiter, index=False
    )
    store = dospa.import_data(tmp_path / "store", tmp_path / "t.csv", label="y", test_share=0)
    np.testing.assert_array_equal(xr.open_zarr(store, group="train").label, y)


def test_a_decimal_comma_is_no_separator_of_thousands(tmp_path):
    y = np.round(Y[:50], 3)
    frame = pd.DataFrame({"x": X[:50, 0], "y": y})
    frame.to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    frame.y.to_csv(tmp_path / "w.csv", sep=";", decimal=",", index=False)
    keys = {"label": "y", "train_weights": tmp_path / "w.csv", "delimiter": ";", "test_share": 0}
    stored = xr.open_zarr(
        dospa.import_data(tmp_path / "s", tmp_path / "t.csv", **keys), group="train"
    )
    np.testing.assert_array_equal(stored.label, y)
    np.testing.assert_allclose(stored.weight, y, 1e-6)


def test_a_few_different_fractions_are_a_quantity(tmp_path):
    store = dospa.import_data(tmp_path / "store", X[:12], Y[:12])
    assert dospa.dry_run(data=store)["task"] == "regression"


def test_a_last_column_of_numbers_is_offered_as_the_label(tmp_path):
    with pytest.raises(dospa.DospaError, match=r"'price' \(numbers, to regress on\)"):
        dospa.import_data(tmp_path / "store", FRAME)
    with pytest.raises(dospa.DospaError, match="both the label and the weight"):
        dospa.import_data(tmp_path / "store", FRAME, label="price", weight="price")


def test_a_run_that_outliers_spoil_says_so(tmp_path):
    train = TRAIN.assign(price=np.where(TRAIN.index % 500 == 7, 1e12, TRAIN.price))
    with pytest.warns(dospa.DospaWarning, match="outliers among the targets"):
        dospa.run(
            data=train, test=TEST, label="price", out=tmp_path / "run", passes=2, report=False
        )


def test_more_targets_than_there_could_be_classes_are_all_kept(tmp_path):
    y = np.random.default_rng(0).normal(size=70_000)
    store = dospa.import_data(tmp_path / "store", y[:, None], y, test_share=0)
    np.testing.assert_array_equal(xr.open_zarr(store, group="train").label, y)


def test_a_file_sorted_by_its_target_is_shuffled(tmp_path):
    store = dospa.import_data(tmp_path / "store", FRAME.sort_values("price"), label="price")
    assert "shuffled" in dospa.inspect(store)["source"]
    assert (
        "shuffled"
        not in dospa.inspect(dospa.import_data(tmp_path / "other", FRAME, label="price"))["source"]
    )


def test_a_few_whole_numbers_need_the_task(tmp_path):
    frame = FRAME.assign(price=3 * np.round(Y).astype(int))
    with pytest.raises(dospa.DospaError, match="--task regression"):
        dospa.import_data(tmp_path / "store", frame, label="price")
    store = dospa.import_data(tmp_path / "store", frame, label="price", task="regression")
    assert dospa.dry_run(data=store, task="regression")["task"] == "regression"
    with pytest.raises(dospa.DospaError, match="is data for regression"):
        dospa.dry_run(data=store, task="classification")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"learners": "arow"}, "cannot learn a regression"),
        ({"learners": "dos/variant=softmax"}, "cannot learn a regression"),
        ({"multiclass": "ovr"}, "not for regression"),
        ({"class_weight": "balanced"}, "not for regression"),
        ({"certificates": True}, "need one-vs-one"),
        ({"stream": {"label_noise": 0.1}}, "need data with classes"),
    ],
)
def test_what_needs_classes_is_refused(results, keys, cause):
    with pytest.raises(dospa.DospaError, match=cause):
        dospa.dry_run(data=f"{results.attrs['folder']}/data.zarr", **keys)


def test_what_needs_classes_is_refused_of_a_finished_run(results, store):
    folder = results.attrs["folder"]
    for call in (
        lambda: dospa.predict(folder, TEST, probabilities=True),
        lambda: dospa.regret(folder),
        lambda: dospa.evaluate(folder, store),
    ):
        with pytest.raises(dospa.DospaError, match="regression"):
            call()


def test_a_run_equals_the_estimator_and_goes_on_as_it_does(run, tmp_path):
    data = {"data": X[:1200], "train_labels": Y[:1200], "test": X[1200:], "test_labels": Y[1200:]}
    folder = run(learners="dos-3", cluster=None, **data, **PLAIN).attrs["folder"]
    model = dospa.DoSRegressor(3, normalize=True, variant="pa").partial_fit(X[:1200], Y[:1200])
    np.testing.assert_array_equal(dospa.predict(folder, X), model.predict(X))
    loaded = dospa.load_estimator(folder, model="last").partial_fit(X, Y)
    np.testing.assert_array_equal(
        loaded.predict(X), model.set_params(average=False).partial_fit(X, Y).predict(X)
    )
    continued = run(start_from=folder, cluster=None, **data, **PLAIN)
    assert continued.test_r2.sel(model="average").item() > 0.5


def test_seeds_merge(run, tmp_path):
    folder = run(data=FRAME, label="price", learners="dos-4,dos-4/seed=1", cluster=None).attrs[
        "folder"
    ]
    r2 = dospa.merge(folder, out=tmp_path / "merged.safetensors").r2[0].to_series()
    assert r2["mean_form"] > 0.95 > r2["plain"]
    assert (
        metrics.r2_score(FRAME.price, dospa.predict(tmp_path / "merged.safetensors", FRAME)) > 0.9
    )


def test_a_users_regressor_learns(run):
    results = run(
        data=FRAME, label="price", learners="tests.extensions.supervised:LeastMeanSquares"
    )
    assert results.test_r2.item() > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_workers_and_restarts_change_no_bit(run, tmp_path, layout):
    x = sparse.random_array((3 * BLOCK, 300), density=0.02, rng=0, format="csr", dtype=np.float32)
    store = dospa.import_data(tmp_path / "store", x, x @ np.arange(300), layout=layout)
    keys = {"data": store, "learners": "linear,dos-2/variant=polyak,fm-2,kernel-pa/budget=32"}
    expected = run(cluster=None, **keys)
    with pytest.raises(KeyboardInterrupt):
        run(out=tmp_path / "run", progress=interrupt_at(BLOCK), checkpoint_seconds=0, **keys)
    found, same = (
        run(out=tmp_path / "run", shared_memory=0, **keys),
        ["test_error", "prequential_loss"],
    )
    assert digests(found) == digests(expected) and found[same].equals(expected[same])
    assert found.test_r2.sel(learner="linear").max() > 0.99  # the target is linear in the rows


def test_a_users_source_may_have_numbers_and_no_test_set(run):
    keys = {"learners": "linear", "features": "standard", "protocol": "prequential"}
    assert run(data="tests.extensions.supervised:Line", **keys).prequential_r2.item() > 0.95
