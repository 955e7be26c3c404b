"""What may change between two sittings of a run, and what is refused."""

import numpy as np
import pytest

import dospa
from dospa.data.source import BLOCK
from tests.cluster import saboteurs
from tests.support import digests, files_of

# Each entry is stopped, continued and interrupted, and must end as an undisturbed run does.
EXPERIMENTS = [
    {"features": "pixels", "learners": ["linear", "dos-2", "linear/order=1"]},
    {"features": "gradient", "learners": ["dos-2", "svm/basis=16/batch_size=100"]},
]

PAIRS = ["4-9", "3-5"]
N = 70_001
COUNTS = ["seen", "mistakes", "updates", "pair_test_mistakes", "prediction", "model_sha256"]
each_experiment = pytest.mark.parametrize("keys", EXPERIMENTS, ids=lambda keys: keys["features"])


def first_position(events):
    return next(event.done for event in events if event.text == "Training")


def interrupt_at(position):
    def progress(event):
        if event.text == "Training" and event.done >= position:
            raise KeyboardInterrupt

    return progress


@each_experiment
def test_stopping_and_continuing_changes_nothing(run, tmp_path, keys):
    keys = keys | {"pairs": PAIRS}
    straight = run(examples=2 * N, **keys)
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


def test_a_longer_run_extends_its_own_store(run, tmp_path):
    keys = {"learners": ["linear/order=1"], "pairs": PAIRS}
    run(data=None, examples=N, out=tmp_path / "own", **keys)
    continued = run(data=None, examples=2 * N, out=tmp_path / "own", **keys)
    assert digests(continued) == digests(run(examples=2 * N, **keys))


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
        ({"learners": ["linear"]}, "dos-2 is missing"),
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


def test_a_damaged_checkpoint_is_named_and_can_be_removed(run, tmp_path):
    keys = {"learners": ["linear"], "pairs": PAIRS}
    run(examples=N, out=tmp_path / "run", **keys)
    checkpoint = tmp_path / "run/checkpoints/linear.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-1] + b"?")
    with pytest.raises(dospa.DospaError, match=f"{checkpoint} is damaged"):
        run(examples=N + 1, out=tmp_path / "run", **keys)
    checkpoint.unlink()
    again = run(examples=N + 1, out=tmp_path / "run", **keys)
    assert digests(again) == digests(run(examples=N + 1, **keys))
