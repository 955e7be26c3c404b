"""Tasks that fail, models that overflow, and workers that go away."""

import os
import signal

import pytest

import dospa
from dospa.data.source import BLOCK
from dospa.runs.engine.pace import Pace
from tests.cluster import saboteurs
from tests.cluster.harness import LONG, summary_of, undisturbed, wait_until
from tests.cluster.saboteurs import name
from tests.support import digests

KEYS = {"examples": 200_000, "pairs": ["4-9", "3-5"], "pairs_per_task": 1}


@pytest.fixture(autouse=True)
def _unmended(client):
    client.run(saboteurs.mend, False)


@pytest.fixture
def linear_digest(run):
    return digests(run(learners=["linear"], **KEYS))["linear"]


def test_a_task_that_keeps_failing_is_named_and_work_is_kept(
    run, client, tmp_path, linear_digest, monkeypatch
):
    monkeypatch.setattr(Pace, "observe", lambda *_: None)  # a block a segment
    learner, events = name(saboteurs.Failing), []
    keys = KEYS | {"learners": [learner], "out": tmp_path / "run"}
    with pytest.raises(dospa.DospaError, match="on pair 4-9 failed: KeyError: 'no such luck'"):
        run(**keys)
    summary = summary_of(tmp_path / "run")
    assert (summary["complete"], summary["examples"]) == (False, 2 * BLOCK)

    client.run(saboteurs.mend, True)
    assert digests(run(progress=events.append, **keys)) == {learner: linear_digest}
    assert events[0].text == "Resuming from example 131,072"


@pytest.mark.slow
def test_the_others_finish_whatever_goes_wrong_with_some(
    run, tmp_path, linear_digest, store, client
):
    kinds = saboteurs.Failing, saboteurs.Overflowing, saboteurs.Unstartable, saboteurs.Unscorable
    bad = [
        *map(name, (*kinds, saboteurs.Unprepared, saboteurs.Unsavable)),
        "svm/basis=20/eta0=1000000000.0",
    ]
    out = tmp_path / "run"
    with pytest.raises(dospa.LearnerError) as failure:
        run(learners=[*bad, "linear"], out=out, report=True, **KEYS)
    assert failure.value.failures.keys() == set(bad)
    assert digests(failure.value.results)["linear"] == linear_digest
    summary = dospa.inspect(out)
    assert not summary["complete"] and "eta0" in summary["learners"][bad[-1]]["failure"]
    assert "no such luck" in (out / "report.html").read_text()
    with pytest.warns(dospa.DospaWarning, match="is left out"):
        assert dospa.evaluate(out, store, cluster=client).learner.values.tolist() == ["linear"]

    corrected = run(learners=["linear", "svm/basis=20"], out=out, **KEYS)
    assert corrected.attrs["complete"]
    assert digests(corrected) == digests(run(learners=["linear", "svm/basis=20"], **KEYS))


def test_a_task_that_runs_twice_counts_once(run, client, linear_digest):
    learner = name(saboteurs.Flaky)
    assert digests(run(learners=[learner], **KEYS)) == {learner: linear_digest}
    assert any(client.run(lambda: saboteurs.mended).values())


def test_a_model_that_stops_being_finite_is_reported(run, tmp_path):
    keys = KEYS | {"pairs": ["0-1", "3-5", "4-9"], "pairs_per_task": 3, "out": tmp_path / "run"}
    with pytest.raises(
        dospa.DospaError, match="Overflowing on pair 4-9 failed: the model stopped being"
    ):
        run(learners=[name(saboteurs.Overflowing)], **keys)
    assert not (tmp_path / "run/models").exists()
    assert not summary_of(tmp_path / "run")["complete"]


@pytest.mark.system
def test_a_learner_that_keeps_killing_its_worker_is_found(run, tmp_path, linear_digest):
    keys = KEYS | {"learners": ["linear", name(saboteurs.Deadly)], "out": tmp_path / "run"}
    with pytest.raises(dospa.DospaError, match=r"Deadly on pair.* 4-9 failed: its worker died"):
        run(cluster=None, workers=2, checkpoint_seconds=0, **keys)
    linear, deadly = summary_of(tmp_path / "run")["learners"].values()
    assert linear["model_sha256"] == linear_digest and deadly["examples"] >= BLOCK


def test_a_lost_worker_costs_only_the_work_since_the_checkpoint(run, client):
    learner, events = name(saboteurs.Watched), []
    with dospa.connect(useful_workers=2) as own:

        def kill_once(event):
            events.append(event)
            if event.done == 4 * BLOCK and events.count(event) == 1:
                own.run(saboteurs.take_notes)
                os.kill(min(own.run(os.getpid).values()), signal.SIGKILL)

        results = run(cluster=own, progress=kill_once, **LONG | {"learners": [learner]})
        wait_until(lambda: own.nthreads(), "a worker")
        starts = [start for notes, _ in own.run(saboteurs.take_notes).values() for start in notes]
    assert any(event.text.startswith("Lost a worker") for event in events)
    assert min(starts) >= 3 * BLOCK
    assert digests(results) == {learner: undisturbed(client)["linear"]}
