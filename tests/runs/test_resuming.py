"""What may change between two starts of a run, and what is refused."""

import json

import numpy as np
import pytest
import xarray as xr

import dospa
from dospa.data.source import BLOCK
from dospa.learners.pa.dos import DoS
from dospa.storage.folder import Folder
from tests.cluster import saboteurs
from tests.support import ALTERED, ALTERNATIVES, digests, files_of, first_is_quick, interrupt_at

# Each entry is stopped, continued and interrupted, and must end as an undisturbed run does.
EXPERIMENTS = [
    {"features": "pixels", "learners": ["linear", "dos-2", "linear/order=1"]},
    {"features": "gradient", "learners": ["dos-2", "svm/basis=16/batch_size=100"]},
    {"features": "pixels", "learners": ALTERNATIVES, "stream": ALTERED},
]

PAIRS = ["4-9", "3-5"]
N = 70_001
COUNTS = ["seen", "mistakes", "updates", "pair_test_mistakes", "prediction", "model_sha256"]
COUNTS += ["hinge_loss", "step_size", "weight_norm"]
each_experiment = pytest.mark.parametrize(
    "keys", first_is_quick(EXPERIMENTS), ids=lambda keys: keys["learners"][0]
)


def first_position(events):
    return next(event.done for event in events if event.text == "Training")


@each_experiment
def test_stopping_and_continuing_changes_nothing(run, tmp_path, keys):
    keys = keys | {"pairs": PAIRS}
    straight = run(examples=2 * N, pairs_per_task=2, **keys)
    out, events = tmp_path / "continued", []
    run(examples=1001, out=out, **keys)
    run(examples=N, out=out, **keys)
    continued = run(examples=2 * N, out=out, progress=events.append, **keys)
    assert first_position(events) == BLOCK
    assert continued[COUNTS].equals(straight[COUNTS])

    out, events = tmp_path / "interrupted", []
    with pytest.raises(KeyboardInterrupt):
        run(examples=2 * N, out=out, progress=interrupt_at(2 * BLOCK), **keys)
    assert not dospa.load_results(out).attrs["complete"]
    resumed = run(examples=2 * N, out=out, progress=events.append, **keys)
    assert first_position(events) >= BLOCK
    assert resumed[COUNTS].equals(straight[COUNTS])


@pytest.mark.slow
def test_reshuffled_passes_can_be_stopped_regrouped_and_continued(run, store, tmp_path):
    keys = {"data": store, "passes": 4, "pairs": PAIRS, "learners": "arow,linear/order=1"}
    keys["stream"], out = ALTERED | {"reshuffle": True}, tmp_path / "run"
    for examples in (1001, N + 9):
        run(examples=examples, out=out, pairs_per_task=1, **keys)
    with pytest.raises(KeyboardInterrupt):
        run(out=out, progress=interrupt_at(2 * N), shared_memory=0, **keys)
    assert run(out=out, **keys)[COUNTS].equals(run(pairs_per_task=2, **keys)[COUNTS])


@pytest.mark.slow
def test_a_longer_run_extends_its_own_store(run, tmp_path):
    keys = {"learners": ["linear/order=1"], "pairs": PAIRS}
    run(data=None, examples=N, out=tmp_path / "own", **keys)
    continued = run(data=None, examples=2 * N, out=tmp_path / "own", **keys)
    assert digests(continued) == digests(run(examples=2 * N, **keys))


@pytest.mark.slow
def test_an_added_learner_trains_alone(run, tmp_path, client):
    old = saboteurs.name(saboteurs.Watched)
    keys = {"pairs": PAIRS, "out": tmp_path / "grown"}
    run(examples=N, learners=[old], **keys)
    assert any(starts for starts, _ in client.run(saboteurs.take_notes).values())
    grown = run(examples=N, learners=[old, "dos-2"], **keys)
    assert not any(starts for starts, _ in client.run(saboteurs.take_notes).values())
    assert digests(grown) == digests(run(examples=N, learners=[old, "dos-2"], pairs=PAIRS))

    client.run(saboteurs.take_notes)
    learners = [old, "dos-2", "linear/order=1"]
    longer = run(examples=2 * N, learners=learners, **keys)
    notes = client.run(saboteurs.take_notes).values()
    assert min(np.concatenate([starts for starts, _ in notes])) == BLOCK
    assert longer[COUNTS].equals(run(examples=2 * N, learners=learners, pairs=PAIRS)[COUNTS])


@pytest.fixture(scope="module")
def finished(tmp_path_factory, client):
    keys = {"examples": 2000, "learners": ["linear", "dos-2"], "pairs": PAIRS, "data": "infimnist"}
    keys["out"] = tmp_path_factory.mktemp("finished")
    dospa.run(cluster=client, report=False, **keys)
    return keys


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"pairs": ["4-9"]}, "pairs was 4-9,3-5 and is now 4-9"),
        ({"examples": 1999}, "examples was 2000 and can only grow"),
        ({"validation": 100}, "validation was unset and is now 100"),
        ({"evaluation": {"per_doubling": 1}}, "evaluation was"),
        ({"generator": {"seed": 5}}, "the data was .*seed 0.* and is now .*seed 5"),
        ({"features": "pca"}, "features was .*pixels.* and is now .*pca"),
        ({"generator": {"seed": 5}, "data": None}, "the data was .*seed 0.* and is now .*seed 5"),
    ],
)
def test_any_other_change_is_refused(run, finished, change, difference):
    before = files_of(finished["out"])
    with pytest.raises(dospa.DospaError, match=difference):
        run(**finished | change)
    assert files_of(finished["out"]) == before


def test_a_finished_run_is_left_alone(run, finished, store):
    before = files_of(finished["out"])
    results = run(**finished | {"pairs_per_task": 1, "data": store, "pairs": ["3-5", "9-4"]})
    assert results.attrs["complete"]
    assert files_of(finished["out"]) == before


def test_a_folder_of_other_files_is_refused(run, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(dospa.DospaError, match="is not a dospa run"):
        run(out=tmp_path, examples=100)
    assert files_of(tmp_path) == {tmp_path / "notes.txt": b"mine"}


def test_a_second_driver_is_refused(run, tmp_path):
    keys = {"examples": 2000, "learners": ["linear"], "pairs": PAIRS}
    refusals = []

    def intrude(event):
        with pytest.raises(dospa.DospaError, match="another dospa process is writing") as refusal:
            run(out=tmp_path / "busy", **keys)
        refusals.append(refusal)

    assert digests(run(out=tmp_path / "busy", progress=intrude, **keys)) == digests(run(**keys))
    assert refusals


@pytest.mark.parametrize("file", ["linear@*[0-9a-f][0-9a-f].safetensors", "linear@*.0.safetensors"])
def test_a_damaged_checkpoint_is_named_and_can_be_removed(run, tmp_path, file):
    keys = {"learners": ["linear"], "pairs": PAIRS}
    run(examples=N, out=tmp_path / "run", **keys)
    (checkpoint,) = (tmp_path / "run/checkpoints").glob(file)
    checkpoint.write_bytes(checkpoint.read_bytes()[:-4] + b"????")
    with pytest.raises(dospa.DospaError, match=f"{checkpoint} is damaged"):
        run(examples=N + 1, out=tmp_path / "run", **keys)
    checkpoint.unlink()
    again = run(examples=N + 1, out=tmp_path / "run", **keys)
    assert digests(again) == digests(run(examples=N + 1, **keys))


@pytest.mark.slow
def test_a_slip_leaves_the_finished_run_to_every_command(run, tmp_path, store, client):
    out, pairs = tmp_path / "run", "3-5,3-8,5-8"
    keys = {"learners": "dos-2,dos-2/seed=1", "pairs": pairs, "out": out, "certificates": True}
    first = run(examples=2000, **keys)
    x = xr.open_zarr(store, group="test").x.values[:200]

    def answers():
        dospa.write_report(out)
        return [
            dospa.predict(out, x).tolist(),
            dospa.load_estimator(out, "dos-2").decision_function(x).tolist(),
            dospa.evaluate(out, store, cluster=client).error.values.tolist(),
            dospa.merge(out, cluster=client).error.values.tolist(),
            dospa.check_certificates(out),
            dospa.inspect(out),
            files_of(out / "report_files"),
            (out / "summary.json").read_text(),
        ]

    before = answers()
    with pytest.raises(KeyboardInterrupt):
        run(examples="2G", progress=interrupt_at(2 * BLOCK), checkpoint_seconds=0, **keys)
    with pytest.warns(dospa.DospaWarning, match="2,000,000,000 examples, is unfinished"):
        assert answers() == before
    assert dospa.inspect(out, latest=True)["examples"] >= BLOCK
    assert run(examples=2000, **keys)[COUNTS].equals(first[COUNTS])

    events = []
    run(examples=3 * BLOCK, progress=events.append, **keys | {"certificates": False})
    assert first_position(events) >= BLOCK  # the interrupted work was kept too


def test_a_run_can_end_where_it_was_interrupted(run, tmp_path):
    keys, events = {"learners": "linear", "pairs": PAIRS, "checkpoint_seconds": 0}, []
    keys["evaluation"] = {"per_doubling": 1, "shortest": 2**20}
    with pytest.raises(KeyboardInterrupt):
        run(examples="2G", out=tmp_path / "run", progress=interrupt_at(2 * BLOCK), **keys)
    reached = dospa.inspect(tmp_path / "run")["examples"]
    ended = run(examples=reached, out=tmp_path / "run", progress=events.append, **keys)
    assert first_position(events) == reached
    assert ended[COUNTS].equals(run(examples=reached, **keys)[COUNTS])


def test_a_folder_where_nothing_was_reached_takes_any_run(run, tmp_path):
    keys = {"examples": 2000, "learners": "linear", "pairs": PAIRS}
    with pytest.raises(KeyboardInterrupt):
        run(out=tmp_path / "run", features="pca", progress=interrupt_at(0), **keys)
    assert digests(run(out=tmp_path / "run", **keys)) == digests(run(**keys))


def test_two_names_for_one_learner_are_not_a_family(run):
    with pytest.warns(dospa.DospaWarning, match="differs in nothing"):
        results = run(learners="dos-2,dos-2/seed=0", examples=2000, pairs="4-9")
    assert len(set(digests(results).values())) == 1
    assert len(set(results.family.values)) == 2 and "merge_mistakes" not in results


def test_saved_work_keeps_its_meaning_when_defaults_change(run, tmp_path, monkeypatch):
    keys = {"learners": "dos-2/variant=pa1", "pairs": "4-9"}
    expected, out = digests(run(examples=2 * N, **keys)), tmp_path / "run"
    run(examples=N, out=out, **keys)
    estimator = dospa.DoSClassifier(variant="pa1").fit(np.eye(4), [0, 1, 0, 1])
    estimator.save(tmp_path / "estimator")
    monkeypatch.setattr(DoS, "default_c", 0.2)
    with pytest.warns(dospa.DospaWarning, match="keeps the defaults"):
        assert digests(run(examples=2 * N, out=out, **keys)) == expected
    for model in (estimator, loaded := dospa.load_estimator(tmp_path / "estimator")):
        model.partial_fit(np.eye(4), [1, 0, 1, 0])
    np.testing.assert_array_equal(loaded.weights_, estimator.weights_)


def test_a_spec_key_that_a_run_does_not_know_takes_its_default(run, tmp_path):
    keys = {"examples": 2000, "learners": "linear", "pairs": PAIRS, "out": tmp_path / "run"}
    run(**keys)
    manifest = json.loads((tmp_path / "run/run.json").read_text())
    del manifest["spec"]["passes"]
    (tmp_path / "run/run.json").write_text(json.dumps(manifest))
    assert run(**keys | {"examples": 3000}).attrs["complete"]


def test_a_slip_keeps_the_finished_runs_checkpoint(run, tmp_path):
    keys, events = {"learners": "linear", "pairs": "4-9", "out": tmp_path / "run"}, []
    run(examples=N, **keys)
    with pytest.raises(KeyboardInterrupt):
        run(examples="2G", progress=interrupt_at(4 * BLOCK), **keys)
    run(examples=N, **keys)
    run(examples=N + 5, progress=events.append, **keys)
    assert first_position(events) == BLOCK


def test_each_name_keeps_its_own_work_when_defaults_change(run, tmp_path, monkeypatch):
    names = ["dos-2/variant=pa1", "dos-2/c=0.2/variant=pa1"]
    keys = {"examples": 2000, "pairs": "4-9", "out": tmp_path / "run"}
    before = digests(run(learners=names, **keys))
    monkeypatch.setattr(DoS, "default_c", 0.2)
    after = digests(run(learners=["dos-2/seed=0/variant=pa1", *names], **keys))
    assert before.items() <= after.items() and after["dos-2/seed=0/variant=pa1"] == before[names[1]]


def test_results_without_their_models_are_kept_and_can_get_them_again(run, tmp_path):
    keys = {"examples": 2000, "learners": "linear", "pairs": "4-9", "out": tmp_path / "run"}
    before = digests(run(**keys))
    (tmp_path / "run/models/linear.safetensors").unlink()
    with pytest.raises(dospa.DospaError, match="seed was 0"):
        run(seed=1, **keys)
    assert digests(run(**keys)) == before and dospa.load_estimator(tmp_path / "run")


def test_a_users_files_among_the_results_stay(run, tmp_path):
    keys = {"learners": "linear", "pairs": "4-9", "out": tmp_path / "run"}
    run(examples=500, **keys)
    mine = [tmp_path / "run/results.zarr" / name for name in ("notes.txt", "mine/c/0", "seen/x")]
    for file in mine:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    longer = run(examples=1000, **keys)
    assert [file.read_text() for file in mine] == ["mine"] * 3
    assert dospa.load_results(tmp_path / "run").equals(longer)


def test_a_finished_run_is_repeated_in_a_folder_that_cannot_be_written(run, tmp_path, monkeypatch):
    keys = {"examples": 500, "learners": "linear", "pairs": "4-9", "out": tmp_path / "run"}
    first = run(**keys)
    before = files_of(tmp_path / "run")

    def refuse(folder, *arguments, **options):  # root may write anywhere, whatever the modes
        raise dospa.DospaError(f"cannot write {folder}: Read-only file system")

    for name in ("write", "create", "remove"):
        monkeypatch.setattr(Folder, name, refuse)
    with pytest.warns(dospa.DospaWarning, match="the report is left as it is"):
        assert run(report=True, **keys).equals(first)
    assert files_of(tmp_path / "run") == before
