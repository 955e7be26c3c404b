"""The releases themselves, from the project's history, on this processor.

Every error and every bit of the last weights must agree. The releases worked out their averages in
float64, so those agree only to rounding, and to the signs of their factors.
"""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import dospa
from dospa.models.select import load_models
from tests.released import live, live_estimators
from tests.support import ROOT
from tests.test_docs import run_python_page

pytestmark = pytest.mark.system
RELEASES = ["f43dedf", "e8158d9"]


def checked_out(release, part, folder):
    archive = ["git", "archive", "--output", folder / "part.tar", release, part]
    if subprocess.run(archive, cwd=ROOT).returncode:
        pytest.skip("needs the project's git history")
    shutil.unpack_archive(folder / "part.tar", folder)
    return folder


def written_by(release, script, tmp_path_factory):
    code = checked_out(release, "dospa", tmp_path_factory.mktemp("release"))
    folder = tmp_path_factory.mktemp("written")
    env = os.environ | {"PYTHONPATH": str(code), "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, script.__file__, code], cwd=folder, env=env, check=True)
    return folder


@pytest.fixture(scope="module", params=RELEASES)
def written(request, tmp_path_factory):
    return written_by(request.param, live, tmp_path_factory)


@pytest.fixture
def expected(written):
    return json.loads((written / "expected.json").read_text())


def untimed(learners):
    """Also without the measures that the releases did not have."""
    blank = dict.fromkeys(["train_seconds", "prequential_error", "kappa", "log_loss", "auc"])
    return {name: own | blank for name, own in learners.items()}


def errors(learners):
    return {name: own | {"model_sha256": None} for name, own in untimed(learners).items()}


@pytest.mark.parametrize("name", live.EXPERIMENTS)
def test_its_runs_open_resume_and_extend_to_its_own_results(run, written, expected, name):
    keys = live.EXPERIMENTS[name]
    for state in ("finished", "locked"):
        out, short = written / f"{name} {state}", untimed(expected[f"{name} short"])
        assert untimed(dospa.inspect(out)["learners"]) == short
        assert len(dospa.predict(out, np.ones((2, 784)))) == 2
        results = run(out=out, examples=live.SHORT, report=True, **keys)
        assert untimed(dospa.summarize(results)["learners"]) == short
    for state in ("fresh", "finished", "interrupted", "locked"):
        events, out = [], written / f"{name} {state}"
        # A run that has begun keeps the release's defaults. A new one needs the upgrade step.
        upgrade = {"features.bias": 0.3} if (name, state) == ("gradient", "fresh") else {}
        results = run(out=out, examples=live.LONG, progress=events.append, **keys, **upgrade)
        assert errors(dospa.summarize(results)["learners"]) == errors(expected[name])
        for own, released in zip(*map(load_models, (out, written / f"{name} long")), strict=True):
            np.testing.assert_array_equal(own.models["last"], released.models["last"])
            for model, weights in released.models.items():
                aligned = own.entry.learner.align_weights(own.models[model], weights)
                np.testing.assert_allclose(aligned, weights, atol=1e-4 * abs(weights).max())
        assert any(event.text.startswith("Resuming") for event in events) == (state != "fresh")


def test_its_names_models_and_estimators_work_as_before(written, expected):
    assert all(hasattr(dospa, name) for name in expected["names"])
    assert dospa.Spec(**live.PIXELS).default_out == expected["folder"]
    digits = np.random.RandomState(0).randint(0, 256, (50, 784))
    assert dospa.predict(written / "merged.safetensors", digits).tolist() == expected["merged"]
    with threadpool_limits(1):
        loaded = dospa.load_estimator(written / "estimator")
        weights = loaded.partial_fit(live.X[1500:], live.Y[1500:]).weights_
    np.testing.assert_allclose(weights, expected["its average"], atol=1e-5)
    assert loaded.set_params(average=False).weights_.tolist() == expected["estimator"]


@pytest.mark.parametrize("release", RELEASES)
def test_each_kind_of_its_estimators_opens_and_goes_on(release, tmp_path_factory):
    folder = written_by(release, live_estimators, tmp_path_factory)
    x, y = live_estimators.X, live_estimators.Y
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        migrated = dospa.load_estimator(folder / name)
        migrated.save(folder / name)
        for model in (migrated, dospa.load_estimator(folder / name)):
            assert {key: getattr(model, key) for key in expected["counts"]} == expected["counts"]
            np.testing.assert_allclose(model.decision_function(x), expected["scores"], atol=1e-6)
            assert model.partial_fit(x[600:], y[600:]).score(x, y) > 0.7
            if "further" in expected:
                scores = model.decision_function(x)
                np.testing.assert_allclose(scores, expected["further"], atol=1e-6)


def test_the_programs_of_its_manual_run(tmp_path, monkeypatch):
    page = checked_out(RELEASES[-1], "docs/python.md", tmp_path) / "docs/python.md"
    assert {"mine", "rings"} <= run_python_page(page, tmp_path, monkeypatch)
