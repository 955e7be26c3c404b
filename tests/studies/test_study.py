import json
import os
import signal
import subprocess
import time

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from river import evaluate, metrics, tree
from scipy import stats
from sklearn import datasets

import dospa
from dospa.studies.statistics import with_statistics
from tests.report.support import table
from tests.support import DOSPA, dospa_command

SGD, TREE = "sklearn.linear_model:SGDClassifier", "river.tree:HoeffdingTreeClassifier"


def frame(seed, n_classes=3, rows=300):
    x, y = datasets.make_classification(
        rows, 5, n_informative=3, n_classes=n_classes, random_state=seed
    )
    return pd.DataFrame(x.astype(np.float32)).add_prefix("x").assign(label=y)


@pytest.fixture
def study(tmp_path, client):
    keys = {"out": tmp_path / "study", "cluster": client, "report": False, "passes": 2}
    return lambda **given: dospa.study(**keys | given)


def of_errors(errors, task="classification"):
    errors = np.array(errors, float)
    names = {"learner": list("abcdefgh"[: errors.shape[1]]), "task": ("data", [task] * len(errors))}
    return with_statistics(
        xr.Dataset({"error": (("data", "learner", "repeat"), errors[..., None])} | names)
    )


def test_the_statistics_are_those_of_scipy():
    errors = np.random.default_rng(0).random((12, 4)).round(1) + np.arange(4) / 5
    found = of_errors(errors)
    expected = stats.friedmanchisquare(*errors.T)
    assert (found.friedman_statistic, found.friedman_p) == pytest.approx(tuple(expected))
    np.testing.assert_allclose(found.mean_rank, pd.DataFrame(errors).rank(axis=1).mean())
    # Demšar's table 5 has the quantile 2.569 for four learners.
    assert found.critical_difference == pytest.approx(2.569 * (4 * 5 / 6 / 12) ** 0.5, 1e-3)
    upper = np.triu_indices(4, 1)
    raw = [stats.wilcoxon(errors[:, i], errors[:, j]).pvalue for i, j in zip(*upper, strict=True)]
    holm = [min(1, max(q * (6 - k) for k, q in enumerate(sorted(raw)) if q <= p)) for p in raw]
    np.testing.assert_allclose(found.p_value.values[upper], holm)


def test_failures_rank_last_and_a_targets_unit_does_not_matter():
    found = of_errors([[1, np.nan, 2], [np.nan] * 3, [3, 1, 1]])
    assert found.mean_rank.values.tolist() == [2, 2.25, 1.75]
    assert np.isnan(of_errors([[1, np.nan, 2], [3, np.nan, 1]]).p_value[0, 1])
    assert "friedman_p" not in of_errors([[1, 1, 1]] * 3).attrs
    errors = np.random.default_rng(0).random((9, 3))
    scaled = errors * 10.0 ** np.arange(9)[:, None]
    xr.testing.assert_allclose(*(of_errors(e, "regression").p_value for e in (errors, scaled)))


@pytest.mark.slow
def test_each_error_is_that_of_a_plain_run(study, run):
    data = [{"data": frame(0), "name": "three"}, {"data": frame(1), "label": "x0"}, "sea/size=2k"]
    results = study(data=data, learners="linear,dos-2", repeats=2, features=["hats", "standard"])
    assert dict(results.error.sizes) == {"data": 3, "learner": 4, "repeat": 2}
    assert results.task.values.tolist() == ["classification", "regression", "classification"]
    assert (results.error.std("repeat").sel(data="data 2") > 0).all()
    keys = {"learners": "dos-2/seed=1", "features": "standard", "passes": 2}
    summary = dospa.summarize(run(data=frame(0), **keys))
    found = results.sel(data="three", learner="dos-2 (features=standard)", repeat=1)
    assert found.model == (model := summary["best"]["model"])
    assert found.error == summary["learners"]["dos-2/seed=1"]["test_error"][model]
    assert dospa.inspect(found.folder.item())["best"] == summary["best"]
    assert len(dospa.predict(found.folder.item(), frame(0))) == 300


def test_what_fails_is_named_and_the_rest_finish(study, tmp_path):
    odd = "<b>=50%_$x$"
    data = [
        {"data": frame(0), "name": odd},
        tmp_path / "gone.csv",
        {"data": frame(1), "label": "x0"},
    ]
    with pytest.raises(dospa.LearnerError) as caught:
        study(data=data, learners=["linear", "arow", f"{SGD}/loss=wrong"], repeats=2, report=True)
    results, failed = caught.value.results, f"{SGD}/loss=wrong"
    assert {*caught.value.failures} == {
        f"{failed} on {odd}",
        "gone",
        "arow on data 3",
        f"{failed} on data 3",
    }
    assert results.error.notnull().all("repeat").sum("data").values.tolist() == [2, 1, 0]
    page, files = (tmp_path / "study/report.html").read_text(), tmp_path / "study/report_files"
    assert "arow on data 3 failed" in page and "<b>=" not in page
    rows = {row["learner"]: row for row in table(files, "error")}
    errors = results.error.sel(data=odd, learner="linear")
    assert float(rows["linear"][f"error: {odd}"]) == errors.mean()
    assert float(rows["linear"][f"error: {odd}_deviation"]) == errors.std(ddof=1)
    assert r"=50\%\_\$x\$" in (latex := (files / "error.tex").read_text()) and r"$\pm$" in latex


def test_repeats_that_differ_in_nothing_have_no_deviation(study, tmp_path):
    keys = {"protocol": "prequential", "passes": 1, "repeats": 2, "report": True}
    study(data="sea/size=300", learners="perceptron,dos-2", **keys)
    rows = table(tmp_path / "study/report_files", "error")
    found = {row["learner"]: bool(row["error: sea/size=300_deviation"]) for row in rows}
    assert found == {"perceptron": False, "dos-2": True}


@pytest.mark.slow
def test_a_learner_that_kills_its_worker_is_named(study, monkeypatch):
    monkeypatch.setattr("dospa.cluster.dask_pool.MAX_LOSSES", 1)
    crash = "tests.extensions.plain:Crash"
    with pytest.raises(dospa.LearnerError, match="its worker died") as caught:
        study(data="sea/size=300", learners=["linear", crash], cluster=None, workers=1)
    assert [*caught.value.failures] == [f"{crash} on sea/size=300"]
    assert caught.value.results.mean_rank.values.tolist() == [1, 2]


def test_a_study_that_grows_runs_only_what_is_new(study):
    keys, events = {"data": [frame(0), frame(1)], "learners": "linear"}, []
    first = study(**keys)
    second = study(**keys | {"learners": "linear,perceptron"}, progress=events.append)
    assert {event.total for event in events if event.text == "Runs"} == {2}
    xr.testing.assert_equal(first.train_seconds, second.train_seconds.sel(learner=["linear"]))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"data": None}, "name the data sets"),
        ({"data": ["a/t.csv", "b/T.csv"]}, "two data sets are called 't'"),
        ({"featres": "pca"}, "did you mean 'features'"),
        ({"passes": [1, 1]}, "each only once"),
        ({"passes": list(range(1, 200)), "repeats": 1000}, "at most 100,000 runs"),
        ({"data": [{"data": "sea", "passes": 3}], "passes": [1, 2]}, "sea sets passes"),
        ({"data": [{"data": "sea", "label": "y"}]}, "the data is not one"),
        ({"data": [{"data": "sea", "learners": "arow"}]}, "belongs to the whole study"),
        ({"learners": "linear/seed=x", "repeats": 2}, "seed: input should be a valid integer"),
        ({"learners": "dos-2,lineer", "data": "gone.csv"}, "gone"),
    ],
)
def test_a_wrong_study_gets_one_message(study, keys, cause):
    with pytest.raises(dospa.DospaError, match=cause):
        study(**{"data": "sea"} | keys)


@pytest.mark.slow
def test_a_killed_study_resumes_with_foreign_learners(tmp_path):
    frames = [frame(seed, 2 + seed % 2, 400) for seed in range(5)]
    command = ["study", "--learners", f"linear,dos-2,arow,{TREE},{SGD}", "--out", tmp_path / "out"]
    command += ["--protocol", "prequential", "--workers", "2", "--json"]
    command += ["--set", "features.kind=pixels", "--set", "features.normalize=false"]
    for number, one in enumerate(frames):
        one.to_csv(tmp_path / f"{number}.csv", index=False)
        command += ["--data", tmp_path / f"{number}.csv"]

    def finished():
        manifests = (tmp_path / "out/runs").glob("*/*/run.json")
        return {p: p.stat().st_mtime_ns for p in manifests if json.loads(p.read_text())["finished"]}

    with subprocess.Popen([*DOSPA, *command], start_new_session=True) as first:
        while len(finished()) < 3 and first.poll() is None:
            time.sleep(0.05)
        os.killpg(first.pid, signal.SIGKILL)
    assert 3 <= len(before := finished()) < 25
    found = json.loads(dospa_command(*command).stdout)
    assert len(finished()) == 25 and before.items() <= finished().items()

    errors = pd.DataFrame(found["error"])
    for one, error in zip(frames, errors[TREE], strict=True):
        x = [dict(enumerate(row)) for row in one.drop(columns="label").values.tolist()]
        rows, model = zip(x, one.label, strict=True), tree.HoeffdingTreeClassifier()
        accuracy = evaluate.progressive_val_score(rows, model, metrics.Accuracy()).get()
        assert 1 - error == pytest.approx(accuracy, abs=1e-12)
    assert found["friedman_p"] == pytest.approx(stats.friedmanchisquare(*errors.values.T).pvalue)
    assert found["mean_rank"] == pytest.approx(errors.rank(axis=1).mean().to_dict())
    assert "Critical-difference" in (tmp_path / "out/report.html").read_text()
