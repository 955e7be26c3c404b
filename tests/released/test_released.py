"""What a release wrote must open, whole, in every later one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dospa
from dospa.data.store.reader import Store
from dospa.runs.output.regret_file import read_regret
from dospa.storage.folder import Folder
from tests.released.make import ALTERNATIVES, HALVED, RUN, STORES, digits, examples, table, text


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def released(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path / "released")
    return tmp_path / "released"


@pytest.fixture
def expected(released):
    return json.loads((released / "expected.json").read_text())


@pytest.mark.parametrize("name", STORES)
def test_stores_hold_their_examples(released, name, client):
    x, y = examples(STORES[name])
    assert dospa.verify(released / name, cluster=client) == []
    train = Store.open(released / name).read("train", 0)
    np.testing.assert_array_equal(train.in_order(), x)
    np.testing.assert_array_equal(train.label, y)


def flattened(summary):
    """So that a summary may gain keys at any depth."""
    return pd.json_normalize(summary).iloc[0].to_dict()


def test_results_are_whole(released, expected):
    results = dospa.load_results(released / "run")
    assert set(expected["variables"]) <= set(results)
    summary = json.loads(json.dumps(dospa.summarize(results)))
    assert flattened(expected["summary"]).items() <= flattened(summary).items()


def test_runs_are_listed_and_drawn_with_their_errors(released, expected):
    errors = [own["test_error"] for own in expected["summary"]["learners"].values()]
    defaults = [own.get("average", own["last"]) for own in errors]
    assert list(dospa.list_runs(released / "run").error) == defaults
    drawn = dospa.figure_data(dospa.load_results(released / "run"), "error_by_time")
    assert (drawn.lowest.min(), drawn.highest.max()) == (min(defaults), max(defaults))


def test_models_score_as_they_did(released, expected):
    models = {name: (released / name, None, examples()[0]) for name in expected["scores"]}
    models |= {name: (released / "run", name, digits()) for name in RUN["learners"]}
    for name, (path, learner, x) in models.items():
        scores = dospa.load_estimator(path, learner).decision_function(x)
        np.testing.assert_allclose(scores, expected["scores"][name], atol=1e-4)


def test_a_runs_models_can_train_further(released, run):
    further = run(start_from=released / "run", examples=500).isel(learner=1, point=-1)
    assert further.mistakes.sum() < 0.1 * further.seen.sum()
    for name in RUN["learners"]:
        model = dospa.load_estimator(released / "run", name)
        before = model.decision_function(digits())
        assert any(model.partial_fit(digits(), [4, 9] * 10).decision_function(digits()) != before)


def test_the_alternatives_and_their_regret_open_and_go_on(released, expected, run, client):
    if "regret" not in expected:
        pytest.skip("this version had neither")
    out = released / "alternatives"
    assert read_regret(Folder.at(out)).regret.values.tolist() == expected["regret"]
    again = dospa.regret(out, save=False, cluster=client)
    np.testing.assert_allclose(again.regret, expected["regret"], atol=0.1)
    continued, fresh = (run(**ALTERNATIVES | {"examples": 75_000} | k) for k in ({"out": out}, {}))
    np.testing.assert_allclose(continued.hinge_loss[..., -1], fresh.hinge_loss[..., -1], rtol=0.05)


def test_sparse_data_and_tables_open_and_predict(released, expected, client):
    if "predictions" not in expected:
        pytest.skip("this version had neither")
    assert dospa.verify(released / "sparse", cluster=client) == []
    assert (Store.open(released / "sparse").read("train", 0).in_order() != text()[0]).nnz == 0
    for name, x in (("sparse", text()[0]), ("table", table())):
        assert dospa.predict(released / f"{name}-run", x).tolist() == expected["predictions"][name]


def test_joint_models_and_regressions_open_and_predict(released, expected):
    if not (answers := expected.get("problems")):
        with pytest.raises(dospa.DospaError, match="saved without calibration"):
            dospa.predict(released / "run", digits(), probabilities=True)
        return
    x = examples()[0]
    shares = dospa.predict(released / "joint", x, probabilities=True)
    np.testing.assert_allclose(shares, answers["joint"], atol=1e-4)
    assert dospa.inspect(released / "joint")["learners"]["dos-1"]["kappa"] > 0
    for name in "regression", "DoSRegressor":
        np.testing.assert_allclose(
            dospa.load_estimator(released / name).predict(x), answers[name], atol=0.01
        )


def test_a_run_goes_on_from_its_checkpoints(released, run):
    longer, events = RUN | {"examples": 140_000}, []
    continued, fresh = run(out=released / "run", progress=events.append, **longer), run(**longer)
    assert "Resuming from example 65,536" in [event.text for event in events]
    assert continued.seen.equals(fresh.seen)
    # The archive may come from another kind of processor, which rounds differently.
    np.testing.assert_allclose(continued.mistakes[..., -1], fresh.mistakes[..., -1], rtol=0.05)
    errors = (own.test_error.sel(test_point=slice(65_536, None)) for own in (continued, fresh))
    np.testing.assert_allclose(*(own[:, 1:] for own in errors), atol=0.01)


@pytest.mark.parametrize(
    ("folder", "file"),
    [("zstd", "zarr.json"), ("run", "run.json"), ("run", "results.zarr/zarr.json")],
)
def test_a_newer_format_is_refused_by_name(released, folder, file):
    content = json.loads((released / folder / file).read_text())
    content.get("attributes", content)["format_version"] = 1000
    (released / folder / file).write_text(json.dumps(content))
    with pytest.raises(dospa.DospaError, match="written by a newer dospa"):
        dospa.inspect(released / folder)


def test_a_version_that_never_was_is_not_called_newer(released):
    content = json.loads((released / "run/run.json").read_text()) | {"format_version": 0}
    (released / "run/run.json").write_text(json.dumps(content))
    with pytest.raises(dospa.DospaError, match="damaged"):
        dospa.inspect(released / "run")


def test_an_appended_store_and_its_halved_run_go_on(released):
    if not (store := released / "appended").exists():
        pytest.skip("this version had no appends")
    stopped, (x, y) = dospa.load_results(released / "halved").attrs["stopped"], text()
    dospa.import_data(store, x[:9], y[:9], append=True)
    results = dospa.run(data=store, out=released / "halved", **HALVED)
    assert results.attrs["stopped"] == stopped and sorted(results.examples) == [25, 59]


@pytest.mark.parametrize("name", ["lz4", "sparse", "table"])
def test_stores_take_more_rows(released, name):
    if not (store := released / name).exists():
        pytest.skip("this version had no such store")
    x, y = text() if name == "sparse" else examples(np.uint8)
    more, before = [table()[9:18]] if name == "table" else [x[9:18], y[9:18]], Store.open(store)
    dospa.import_data(store, *more, append=True)
    rows = Store.open(store).read("train", 0)
    assert (rows.in_order()[:-9] != before.read("train", 0).in_order()).sum() == 0
    np.testing.assert_array_equal(rows.label[-9:], y[9:18])
