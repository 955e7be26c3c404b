import json
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

import dospa
from dospa.data.infimnist import mnist
from dospa.models.select import load_models
from tests import reference
from tests.extensions.perceptron import NoisyPerceptron
from tests.support import digests


@pytest.mark.slow
def test_the_headline_errors_are_reached(run):
    results = run(examples="1.8M", learners="linear,dos-2,dos-8", evaluation={"shortest": 2**21})
    learners = dospa.summarize(results)["learners"]
    for name, expected in {"linear": 0.035, "dos-2": 0.024, "dos-8": 0.012}.items():
        assert learners[name]["cumulative_error"] == pytest.approx(expected, abs=0.001)
    assert learners["dos-8"]["test_error"]["average"] <= 0.027
    assert learners["dos-8"]["test_error"]["tail"] <= 0.023


def test_a_run_counts_what_the_equations_give(run):
    results = run(examples=3000, learners="linear", pairs="4-9,3-5")
    x, label = mnist.images("train")[:3000], mnist.labels("train")[:3000]
    for pair, (i, j) in {"3-5": (3, 5), "4-9": (4, 9)}.items():
        own = np.flatnonzero(np.isin(label, (i, j)))
        signs = np.where(label[own] == i, 1, -1)
        _, margins = reference.iterates(np.zeros(785), reference.rows(x[own]), signs)
        counted = results.sel(learner="linear", pair=pair)
        before = own[:, None] < results.point.values
        np.testing.assert_array_equal(counted.seen, before.sum(axis=0))
        np.testing.assert_array_equal(counted.mistakes, before[margins <= 0].sum(axis=0))
        np.testing.assert_array_equal(counted.updates, before[margins < 1].sum(axis=0))
    assert results.attrs["scored_by"] == "pairs"
    pooled = results.pair_test_mistakes.sum("pair") / results.pair_test_size.sum()
    np.testing.assert_allclose(results.test_error, pooled)


@pytest.mark.filterwarnings("error")
def test_the_run_folder_keeps_its_contract(run, tmp_path):
    out = tmp_path / "run"
    results = run(examples=5000, learners="linear,dos-2", pairs="0-1", out=out, data=None)
    stored = xr.open_zarr(out / "results.zarr").load()
    xr.testing.assert_equal(stored, results)
    xr.testing.assert_equal(dospa.load_results(out), results)
    assert stored.mistakes.dtype.kind == "i" and stored.test_label.min() == 0
    summary = json.loads((out / "summary.json").read_text())
    assert summary["complete"] is True and summary["examples"] == 5000
    assert list(summary["learners"]["dos-2"]["test_error"]) == ["last", "naive", "average", "tail"]
    assert str(tmp_path) not in json.dumps(summary)
    assert dospa.inspect(out / "data.zarr")["examples"] == 5000
    again = run(spec=out / "spec.toml", out=tmp_path / "again")
    assert digests(again) == digests(results)


def test_a_sweep_equals_its_members_and_seeds_matter(run):
    keys = {"examples": 4000, "pairs": "4-9"}
    sweep = [{"kind": "dos", "rank": [1, 2], "seed": [0, 5]}, {"kind": "linear", "order": [0, 1]}]
    swept = run(learners=sweep, **keys)
    assert len(set(digests(swept).values())) == 6
    assert digests(swept)["dos-2/seed=5"] == digests(run(learners="dos-2", seed=5, **keys))["dos-2"]
    assert len(np.unique(swept.seen.isel(point=-1))) == 1  # a shuffle keeps the examples


def test_saved_models_give_the_reported_errors_in_plain_numpy(run):
    results = run(examples=20_000, learners="linear,dos-3")
    Z, labels = reference.rows(mnist.images("test")), mnist.labels("test")
    for saved in load_models(results.attrs["folder"]):
        for model, weights in saved.models.items():
            scores, final = reference.scores(weights, Z), results.isel(test_point=-1)
            final = final.sel(learner=saved.name, model=model)
            # Float32 may put a score that is all but zero on the other side.
            assert (
                np.sum(reference.vote(scores, list(saved.problem)) != final.prediction.values) <= 1
            )
            assert final.test_error == np.mean(final.prediction.values != labels)
            wrong = [
                np.sum(s[labels == i] < 0) + np.sum(s[labels == j] >= 0)
                for s, (i, j) in zip(scores.T, list(saved.problem), strict=True)
            ]
            assert np.abs(final.pair_test_mistakes - wrong).sum() <= 1


@pytest.mark.slow
def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import dospa\n"
        "results = dospa.run(examples=500, learners='linear', pairs='0-1', report=False)\n"
        "print(results.examples.item())"
    )
    result = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, timeout=300
    )
    assert (result.stdout, result.stderr) == (b"500\n", b"")


def test_the_default_folder_depends_on_all_but_the_length():
    changes = [{}, {"features": "pca"}, {"features": "gradient"}, {"seed": 1}, {"pairs": "4-9"}]
    assert len({dospa.Spec(**keys).default_out for keys in changes}) == len(changes)
    assert dospa.Spec(examples="9M", workers=1).default_out == dospa.Spec().default_out


@pytest.mark.parametrize("features", ["pixels", "pca"])
@pytest.mark.slow
def test_classes_may_be_absent_from_the_test_set_or_the_stream(run, tmp_path, features):
    x, y = np.random.default_rng(0).normal(size=(300, 5)), np.append(np.arange(299) % 3, 3)
    store = dospa.import_data(tmp_path / "store", x, y, x[:9], np.zeros(9, int))
    keys = {"data": store, "examples": 200, "learners": "linear,dos-2", "features": features}
    unscored = run(pairs="1-2", report=True, **keys)
    assert unscored.test_size == 0 and unscored.test_error.isnull().all()
    untrained = run(report=True, **keys)
    assert np.isfinite(untrained.test_error).all()


def test_a_short_run_has_a_curve(run):
    results = run(examples=70_000, learners="linear", pairs="4-9")
    assert results.test_point.values.tolist() == [4096, 8192, 16_384, 32_768, 65_536, 70_000]


@pytest.mark.parametrize("given", [NoisyPerceptron, [NoisyPerceptron], [NoisyPerceptron()]])
def test_a_learner_may_be_a_class_or_an_object(run, given):
    results = run(learners=given, examples=200, pairs="4-9")
    assert results.learner.item() == "tests.extensions.perceptron:NoisyPerceptron"
