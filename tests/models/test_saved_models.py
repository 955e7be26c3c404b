import json

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner

import dospa
from dospa.cli.commands import dospa as command
from dospa.data.infimnist import mnist
from dospa.data.infimnist.generator import Infimnist
from dospa.models.select import load_models
from tests import reference

THREE_CLASSES = "3-5,3-8,5-8"


def test_evaluating_on_the_test_set_repeats_the_run(run, store, client):
    for pairs in (THREE_CLASSES, "3-5,4-9"):
        results = run(examples=5000, learners="linear,dos-2", pairs=pairs)
        scores = dospa.evaluate(results.attrs["folder"], store, cluster=client)
        np.testing.assert_array_equal(scores.error, results.test_error.isel(test_point=-1))


def test_the_command_shows_only_the_models_that_each_learner_has(run, store, client):
    results = run(examples=500, learners="linear,linear/time_averages=false", pairs="4-9")
    arguments = ["evaluate", results.attrs["folder"], "--data", str(store)]
    arguments += ["--cluster", client.scheduler.address]
    learners = json.loads(CliRunner().invoke(command, [*arguments, "--json"]).stdout)["learners"]
    for name, expected in dospa.summarize(results)["learners"].items():
        assert learners[name] == {"examples": 1991, "error": expected["test_error"]}
    header, _, plain = map(str.split, CliRunner().invoke(command, arguments).stdout.splitlines())
    assert header[:3] == ["learner", "examples", "last"] and plain[3:] == ["-"] * 3


def test_evaluating_on_several_blocks_agrees_with_numpy(run, store, client):
    folder = run(examples=5000, learners="dos-2", pairs=THREE_CLASSES).attrs["folder"]
    scores = dospa.evaluate(folder, store, group="train", cluster=client).isel(learner=0)
    data = xr.open_zarr(store, group="train").load()
    known, (saved,) = np.isin(data.label, (3, 5, 8)), load_models(folder)
    pair_scores = reference.scores(saved.models["tail"], reference.rows(data.x.values[known]))
    wrong = np.sum(reference.vote(pair_scores, list(saved.problem)) != data.label.values[known])
    assert scores["size"] == known.sum()
    assert abs(scores.mistakes.sel(model="tail") - wrong) <= 1


def test_merging_seeds_needs_the_invariant_average(run, store, client, tmp_path):
    keys = {"examples": 30_000, "pairs": THREE_CLASSES}
    together = run(learners=[{"kind": "dos", "rank": 4, "seed": [0, 1, 2, 3]}], **keys)
    errors = (together.merge_mistakes / together.test_size).isel(merge_family=0).to_series()
    alone = together.test_error.sel(model="average").isel(test_point=-1).mean()
    assert errors["plain"] > 2 * alone
    assert (
        errors["mean_form"] < alone and errors[["invariant", "mean_form_cut"]].max() < 1.2 * alone
    )

    apart = [run(learners="dos-4", seed=seed, **keys).attrs["folder"] for seed in range(4)]
    file = tmp_path / "merged.safetensors"
    merged = dospa.merge(apart, out=file, cluster=client)
    np.testing.assert_array_equal(merged.mistakes, together.merge_mistakes)
    np.testing.assert_array_equal(dospa.evaluate(file, store, cluster=client).error, merged.error)
    with pytest.raises(dospa.DospaError, match="already exists"):
        dospa.merge(apart, out=file, cluster=client)
    with pytest.raises(dospa.DospaError, match="nothing to merge"):
        dospa.merge(apart[:1], cluster=client)


def test_a_merge_never_replaces_a_file_that_appears_meanwhile(run, client, tmp_path):
    out = run(examples=500, learners="dos-1,dos-1/seed=1", pairs="4-9").attrs["folder"]
    file = tmp_path / "merged.safetensors"
    with pytest.raises(dospa.DospaError, match="already exists"):
        dospa.merge(out, out=file, cluster=client, progress=lambda _: file.write_text("mine"))
    assert file.read_text() == "mine"


@pytest.mark.slow
def test_a_certificate_is_found_saved_and_checkable(run, tmp_path):
    out = tmp_path / "run"
    results = run(examples=131_072, learners="linear", pairs="0-1,3-5", certificates=True, out=out)
    assert dospa.summarize(results)["not_linearly_separable"] == ["3-5"]
    assert dospa.check_certificates(out) == {"3-5": True}

    saved = json.loads((out / "certificates.json").read_text())
    proof = saved["certificates"][1]
    weights, positions = np.array(proof["weights"]), np.array(proof["positions"])
    signs = np.where(mnist.labels("train")[positions % 60_000] == 3, 1, -1)
    z = reference.rows(Infimnist().digits(positions), bias=1, normalize=False)
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    assert np.abs((weights * signs) @ z).max() < 1e-9

    dospa.write_report(out)
    table = (out / "report_files" / "certificates.csv").read_text()
    assert "0-1,no certificate found" in table and "3-5,not linearly separable" in table
    proof["positions"][-1] += 60_000
    (out / "certificates.json").write_text(json.dumps(saved))
    assert dospa.check_certificates(out) == {"3-5": False}
