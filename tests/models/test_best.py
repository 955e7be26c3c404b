"""One rule chooses a run's learner and model, wherever one is needed."""

import html
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dospa
from dospa.runs.output.best import choose_best

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3000, 6)).astype(np.float32)
Y = (X[:, :3] * X[:, 3:] + X[:, :3]).argmax(axis=1)
LEARNERS = ["linear", {"kind": "dos", "rank": [1, 4], "seed": [0, 1, 2]}]


@pytest.fixture(scope="module", params=[0, 500], ids=["no validation", "validation"])
def results(request, tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("best")
    store = dospa.import_data(folder / "store", X[:2500], Y[:2500], X[2500:], Y[2500:])
    keys = {"learners": LEARNERS, "validation": request.param, "report": not request.param}
    return dospa.run(data=store, out=folder / "run", cluster=client, **keys)


def by_pandas(results):
    """The rule as the manual states it."""
    last = results.isel(point=-1, test_point=-1).set_coords("family")
    if results.attrs["scored_on"] == "validation":
        table = last.test_error.to_dataframe()
        family, model = table.groupby(["family", "model"]).test_error.mean().idxmin()
    else:
        table, model = last.cumulative_error.to_dataframe(), "average"
        family = table.groupby("family").cumulative_error.mean().idxmin()
    learner = results.learner.values[results.family.values == family][0]
    return {"learner": learner, "model": model, "family": family}


def test_the_summary_predict_and_the_estimator_agree(results):
    out, best = results.attrs["folder"], by_pandas(results)
    assert dospa.inspect(out)["best"] == best
    named = dospa.predict(out, X, learner=best["learner"], model=best["model"])
    assert np.array_equal(dospa.predict(out, X), named)
    assert np.array_equal(dospa.load_estimator(out).predict(X).astype(str), named.astype(str))
    assert not np.array_equal(dospa.predict(out, X, learner="linear"), named)
    page = html.unescape(Path(dospa.write_report(out)).read_text())
    assert f"{best['learner']} ({best['model']}) has a" in page


def test_one_lucky_seed_does_not_win(results):
    lucky, best = results.copy(deep=True), choose_best(results)
    for errors in (lucky.test_error, lucky.cumulative_error):
        errors.loc[{"learner": "dos-1/seed=1"}] = 0
        errors.loc[{"learner": ["dos-1/seed=0", "dos-1/seed=2"]}] = 0.9
    assert choose_best(lucky) == best


def test_validation_decides_and_a_test_error_never(results):
    changed = results.copy(deep=True)
    changed.test_error.loc[{"learner": "linear", "model": "last"}] = 0
    is_validation = results.attrs["scored_on"] == "validation"
    assert choose_best(changed)[:2] == (
        ("linear", "last") if is_validation else choose_best(results)[:2]
    )


def test_a_merged_file_has_one_default_model(results, tmp_path, client):
    file = tmp_path / "merged.safetensors"
    dospa.merge(results.attrs["folder"], learners="dos-4", out=file, cluster=client)
    invariant = dospa.predict(file, X, model="invariant").astype(str)
    assert not np.array_equal(dospa.predict(file, X, model="mean_form").astype(str), invariant)
    assert np.array_equal(dospa.predict(file, X).astype(str), invariant)
    assert np.array_equal(dospa.load_estimator(file).predict(X).astype(str), invariant)
    with pytest.raises(dospa.DospaError, match="holds dos-4/seed=0, not 'linear'"):
        dospa.load_estimator(file, "linear")


WITHOUT_DASK = """
import sys
sys.modules["dask"] = sys.modules["distributed"] = None
import numpy as np
import dospa
run, file = sys.argv[1:]
print(*dospa.predict(run, np.load(file)))
print(*dospa.load_estimator(run).predict(np.load(file)))
print(dospa.summarize(dospa.load_results(run))["best"]["learner"])
from dospa.cli import main
sys.argv = ["dospa", "predict", run, file]
main()
"""


def test_predicting_needs_no_dask(results, tmp_path):
    out = results.attrs["folder"]
    np.save(tmp_path / "x.npy", X[:20])
    command = [sys.executable, "-c", WITHOUT_DASK, out, tmp_path / "x.npy"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    labels = list(map(str, dospa.predict(out, X[:20])))
    assert done.stdout.split() == [*labels, *labels, by_pandas(results)["learner"], *labels]
