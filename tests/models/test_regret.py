import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner

import dospa
from dospa.cli.commands import dospa as command
from dospa.data.infimnist import mnist
from dospa.models.regret import SCALES
from dospa.models.select import load_models
from tests import reference

PAIRS = {"3-5": (3, 5), "3-8": (3, 8), "5-8": (5, 8)}


def test_it_is_what_the_equations_give(run, tmp_path, client):
    out = tmp_path / "run"
    run(examples=3000, learners="linear,dos-2", pairs=list(PAIRS), out=out)
    found = dospa.regret(out, cluster=client, save=False)
    Z, label = reference.rows(mnist.images("train")[:3000]), mnist.labels("train")[:3000]
    for fitted in load_models(out):
        scores = reference.scores(fitted.models["average"], Z)
        for number, (pair, (i, j)) in enumerate(PAIRS.items()):
            result = found.sel(learner=fitted.name, pair=pair)
            at, y = np.flatnonzero(np.isin(label, (i, j))), np.where(label == i, 1, -1)
            before, margins = at < result.point.values[:, None], (y * scores[:, number])[at]
            losses = min((np.maximum(1 - s * margins, 0) for s in SCALES), key=np.sum)
            np.testing.assert_allclose(result.comparator_loss, before @ losses, rtol=1e-3)
            np.testing.assert_array_equal(
                result.comparator_mistakes, before[:, margins <= 0].sum(1)
            )
            if fitted.name == "linear":
                online = np.maximum(1 - reference.iterates(np.zeros(785), Z[at], y[at])[1], 0)
                np.testing.assert_allclose(result.regret, before @ (online - losses), rtol=1e-3)
    assert not (out / "regret.safetensors").exists()


@pytest.mark.slow
def test_a_learner_that_stands_still_makes_the_mistakes_of_its_comparator(run, store, client):
    """So both saw the same examples, labels and order, at every point."""
    keys = {"data": store, "pairs": list(PAIRS), "features": "pca", "validation": 1000}
    first = run(learners="linear", examples=5000, **keys).attrs["folder"]
    stream = {"label_noise": 0.1, "reshuffle": True, "change": {"at": "80k", "relabel": {3: 8}}}
    still = ["linear/c=1e-30/variant=pa1", "linear/c=1e-30/order=1/variant=pa1"]
    results = run(
        learners=still, start_from=first, stream=stream, passes=2, examples=135_000, **keys
    )
    found = dospa.regret(
        results.attrs["folder"], against=first, model="last", cluster=client, save=False
    )
    assert found.mistakes[..., -1].min() > 1000 and not found.mistakes[0].equals(found.mistakes[1])
    np.testing.assert_allclose(found.comparator_mistakes, found.mistakes, atol=1)
    assert (found.regret[..., -1] >= -1e-2).all()  # a scale of 1 is among those tried


@pytest.mark.slow
def test_the_command_adds_a_section_that_goes_when_the_run_grows(run, tmp_path, client):
    out, mine = tmp_path / "run", "tests.extensions.perceptron:NoisyPerceptron"
    keys = {"learners": ["fm-2", "kernel-pa/budget=32", "svm/basis=8", mine], "pairs": "4-9"}
    run(examples=4000, out=out, **keys)
    arguments = ["regret", str(out), "--cluster", client.scheduler.address]
    done = CliRunner().invoke(command, [*arguments, "--json"])
    learners = json.loads(done.stdout)["learners"]
    assert "recorded no hinge_loss" in done.stderr and learners[mine]["regret"] is None
    assert learners["fm-2"]["comparator"] == "average of fm-2" and learners["fm-2"]["regret"] > 0
    assert "lower bound" in " ".join(CliRunner().invoke(command, arguments).stdout.split())
    rows = csv.DictReader((out / "report_files/regret_totals.csv").read_text().splitlines())
    assert float(next(rows)["regret"]) == learners["fm-2"]["regret"]
    assert "lower bound" in (out / "report.html").read_text()
    run(examples=5000, out=out, report=True, **keys)
    assert "lower bound" not in (out / "report.html").read_text()


def test_a_store_that_has_grown_is_not_taken_for_the_runs_passes(run, tmp_path, client):
    store = dospa.generate(tmp_path / "store", 1000, cluster=client)
    out = run(data=store, passes=2, learners="linear", pairs="4-9").attrs["folder"]
    dospa.generate(store, 1500, cluster=client)
    with pytest.raises(dospa.DospaError, match="has changed: it had 1,000 examples"):
        dospa.regret(out, cluster=client)
