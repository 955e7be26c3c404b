from math import ceil

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification

import dospa
from dospa import DospaWarning, LearnerError
from dospa.models.select import load_models
from tests.support import digests, interrupt_at

SWEEP = [{"kind": "dos-2/variant=sgd", "rate": [1e-4, 1e-3, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6]}]
SWEEP += [{"kind": "linear/variant=pa1", "c": [1e-4, 0.01]}]
DIGITS = {"examples": 135_000, "pairs": ["3-5", "4-9"], "learners": SWEEP}


def survivors_by_hand(errors, rungs, share):
    """`errors` has a row for each learner, and a column for each point."""
    stopped, alive = {}, list(errors.index)
    for rung in rungs:
        ranked = errors.loc[alive, rung].sort_values(kind="stable").index
        kept = ranked[: ceil(len(alive) / share)]
        stopped |= {name: rung for name in alive if name not in kept}
        alive = [name for name in alive if name in kept]
    return stopped


def test_the_worst_stop_at_each_rung_and_the_rest_are_as_in_a_full_sweep(run, tmp_path):
    halved = run(**DIGITS, halving=3, report=True)
    stopped = halved.attrs["stopped"]
    assert sorted(stopped.values()) == [5000] * 6 + [15_000] * 2 + [45_000]
    at_rungs = {
        rung: run(**DIGITS | {"examples": rung}).cumulative_error.isel(point=-1).to_series()
        for rung in (5000, 15_000, 45_000)
    }
    assert stopped == survivors_by_hand(pd.DataFrame(at_rungs), at_rungs, 3)
    full = digests(run(**DIGITS | {"learners": [n for n in digests(halved) if n not in stopped]}))
    assert full.items() <= digests(halved).items()

    summary, (name, rung) = dospa.summarize(halved), next(iter(stopped.items()))
    assert summary["complete"] and summary["examples"] == 135_000
    assert summary["best"]["learner"] in full and summary["learners"][name]["examples"] == rung
    assert halved.test_error.sel(learner=name, test_point=rung).notnull().all()
    page = (tmp_path / halved.folder / "report.html").read_text()
    assert f"{name} (to 5k)" in page and "Halving stopped 9 learners" in page
    assert dospa.list_runs(halved.folder).set_index("learner").state[name] == "stopped"
    with pytest.warns(DospaWarning, match="halving stopped"):
        load_models(halved.folder, [name])
    kept = {
        path.name.partition("@")[0] for path in (tmp_path / halved.folder).glob("checkpoints/*")
    }
    assert len(kept) == 1
    with pytest.raises(dospa.DospaError, match="halving has stopped all of these"):
        run(**DIGITS | {"learners": [name]}, halving=3, out=halved.folder)
    run(**DIGITS | {"learners": list(full)}, halving=3, out=halved.folder)
    assert digests(run(**DIGITS, halving=3, out=halved.folder)) == digests(halved)


def test_the_outcome_is_the_same_across_workers_and_restarts(run, tmp_path):
    keys = DIGITS | {"halving": 3, "validation": 2000}
    straight = run(**keys, cluster=None)
    for position in (5000, 5001, 45_000, 100_000):
        with pytest.raises(KeyboardInterrupt):
            run(
                **keys,
                out=tmp_path / "again",
                progress=interrupt_at(position),
                checkpoint_seconds=0,
            )
    again = run(**keys, out=tmp_path / "again", pairs_per_task=1)
    assert again.attrs["stopped"] == straight.attrs["stopped"]
    assert digests(again) == digests(straight)
    np.testing.assert_array_equal(again.test_error, straight.test_error)
    errors = straight.test_error.min("model").to_pandas()
    assert errors[5000].nsmallest(4).max() <= errors[5000][errors[15_000].isna()].min()
    longer = run(**keys | {"examples": 200_000}, out=tmp_path / "again")
    assert longer.attrs["stopped"] == straight.attrs["stopped"] and longer.attrs["complete"]


def test_a_table_is_halved_on_validation_rows_and_seeds_stay_together(run, tmp_path):
    x, y = make_classification(1500, 8, n_informative=5, random_state=0)
    sweep = [{"kind": "dos-2/variant=sgd", "rate": [1e-5, 0.03, 1e-4], "seed": [0, 1]}]
    keys = {"learners": sweep, "halving": 3, "passes": 6, "out": tmp_path / "run"}
    keys |= {"data": x, "train_labels": y}
    with pytest.raises(KeyboardInterrupt):  # right at the rung
        run(**keys, progress=interrupt_at(2400))
    results = run(**keys)
    finished = results.learner.values[results.examples == 7200]
    assert len(finished) == 2 and all("rate=0.03" in name for name in finished)
    assert results.validation_error.notnull().all()


def test_a_learner_that_fails_leaves_its_place_to_another(run):
    learners = ["linear", "dos-2", "tests.extensions.plain:Refuse", "perceptron"]
    with pytest.raises(LearnerError) as failure:
        run(examples=3000, pairs=["4-9"], learners=learners, halving=2)
    results = failure.value.results
    assert sorted(results.attrs["stopped"].values()) == [750, 1500]
