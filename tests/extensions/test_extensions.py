"""A learner and a source from outside the package, in a run and in its report."""

import csv

import numpy as np
import pytest

import dospa
from dospa.models.select import load_models
from tests import reference
from tests.extensions.clouds import Clouds
from tests.support import digests

LEARNER, SOURCE = "tests.extensions.perceptron:NoisyPerceptron", "tests.extensions.clouds:Clouds"
KEYS = {
    "data": f"{SOURCE}/spread=0.4",
    "learners": [{"kind": LEARNER, "seed": [0, 1, 2]}, "linear"],
}


def test_they_appear_in_a_run_and_its_report(run, tmp_path, client):
    out = tmp_path / "run"
    results = run(examples=6000, out=out, report=True, **KEYS)
    own = results.sel(learner=f"{LEARNER}/seed=1")
    final = own.test_error.isel(test_point=-1)
    assert final.sel(model="average") < 0.1 and own["rank"] == 3

    x, label = Clouds(spread=0.4).examples("train", 0, 65_536)
    w, iterates = np.random.default_rng([1, 0, 1]).normal(size=4), []
    for z, y in zip(reference.rows(x[:6000]), label, strict=False):
        if y < 2:
            w = w + (1 - 2 * y) * z * ((1 - 2 * y) * (w @ z) <= 0)
            iterates.append(w)
    assert own.weight_norm.sel(pair="red-green")[-1] == pytest.approx(np.linalg.norm(w), rel=1e-4)
    naive = load_models(out, [f"{LEARNER}/seed=1"])[0].models["naive"][0]
    np.testing.assert_allclose(naive, np.mean(iterates, axis=0), atol=0.05)

    x, label = Clouds(spread=0.4).examples("test", 0, 1000)
    names = dospa.predict(out, x, learner=f"{LEARNER}/seed=1")
    assert np.mean(names != results["class"].values[label]) == final.sel(model="tail")
    assert dospa.merge(out, cluster=client).model.values.tolist() == ["mean", "median"]
    scores = dospa.evaluate(out, KEYS["data"], cluster=client)
    np.testing.assert_array_equal(scores.error, results.test_error.isel(test_point=-1))

    page = (out / "report.html").read_text()
    assert all(text in page for text in ("three clouds of spread 0.4", LEARNER, "Weight norm"))
    (merged,) = csv.DictReader((out / "report_files/merges.csv").read_text().splitlines())
    assert merged["learner"] == LEARNER and float(merged["median"]) < 0.1


@pytest.mark.slow
def test_they_give_the_same_bits_when_regrouped_and_extended(run, tmp_path):
    keys = KEYS | {"learners": [{"kind": LEARNER, "notes": "data/year=2024/w.npy"}]}
    keys["pairs"] = "red-green,green-blue"
    run(examples=66_000, out=tmp_path / "run", pairs_per_task=1, **keys)
    extended = run(examples=67_000, out=tmp_path / "run", **keys)
    fresh = run(examples=67_000, pairs_per_task=2, **keys)
    assert digests(extended) == digests(fresh) and extended.weight_norm.equals(fresh.weight_norm)
    fitted = load_models(tmp_path / "run")[0]
    assert fitted.entry.learner.notes == "data/year=2024/w.npy"


def test_a_spec_can_ask_for_the_averages_of_any_learner(run):
    names = ["svm/basis=10/batch_size=100", "svm/basis=10/batch_size=100/time_averages=true"]
    errors = run(data=SOURCE, examples=3000, learners=names).test_error.isel(test_point=-1)
    assert errors.notnull().sum("model").values.tolist() == [1, 4]
    assert errors[0, 0] == errors[1, 0] and errors[1].max() < 0.1


def test_a_source_that_breaks_its_word_is_named():
    class Short(Clouds):
        def examples(self, group, start, stop):
            return super().examples(group, start, stop - 1)

    with pytest.raises(dospa.DospaError, match="must have 1,000 rows of 3 features"):
        Short().read("test", 0)
