"""Online errors count new examples, repeats differ, and unseen classes are not predicted."""

import numpy as np
import pytest

import dospa
from tests.support import PLAIN

RANDOM = np.random.default_rng(0)
# Fewer rows than features, with random labels: a learner can only learn them by heart.
WIDE, COIN = RANDOM.normal(size=(300, 600)).astype(np.float32), RANDOM.integers(2, size=300)
X = RANDOM.normal(size=(6000, 4)).astype(np.float32)
Y = X[:, :3].argmax(axis=1)


@pytest.fixture
def run(run):
    return lambda **keys: run(**PLAIN | keys)


@pytest.fixture
def coin(tmp_path):
    return dospa.import_data(tmp_path / "coin", WIDE, COIN, WIDE[:50], COIN[:50])


def cumulative(results, learner="linear"):
    return dospa.summarize(results)["learners"][learner]["cumulative_error"]


def test_later_passes_do_not_count_in_the_cumulative_error(run, coin):
    events = []
    once = run(data=coin, learners="linear")
    often = run(data=coin, learners="linear", passes=10, progress=events.append)
    assert cumulative(often) == cumulative(once) == once.mistakes[0, 0, -1] / 300
    assert cumulative(often) > 0.4 and often.mistakes[0, 0, -1] < 0.1 * 3000
    assert [e.standings for e in events if e.standings][-1][0].cumulative_error == cumulative(once)
    drawn = dospa.figure_data(often, "cumulative_error").iloc[-1]
    assert (drawn["examples"], drawn["cumulative_error"]) == (300, cumulative(once))


def test_examples_that_a_saved_learner_had_seen_do_not_count(run, coin):
    saved = run(data=coin, learners="linear", examples=128).attrs["folder"]
    further = run(data=coin, start_from=saved)
    mistakes = further.mistakes[0, 0].sel(point=[128, 300]).values
    assert cumulative(further) == (mistakes[1] - mistakes[0]) / (300 - 128)
    assert cumulative(further) == pytest.approx(0.5, abs=0.1)
    assert cumulative(run(data=coin, start_from=further.attrs["folder"])) is None


@pytest.mark.parametrize("kind", ["linear", "arow", "perceptron", "dos-2"])
def test_seeds_are_real_repeats(run, tmp_path, kind):
    store = dospa.import_data(tmp_path / "store", X, Y)
    results = run(data=store, learners=[{"kind": kind, "seed": [0, 1, 2]}])
    assert len(set(results.model_sha256.values)) == 3 and set(results.family.values) == {kind}
    assert results.model_sha256[0] == run(data=store, learners=kind).model_sha256[0]


def test_repeats_that_differ_in_nothing_are_no_family(run, tmp_path):
    rows = np.tile(np.float32([[1, 0]]), (40, 1))  # no order can matter
    store = dospa.import_data(tmp_path / "store", rows, ["a"] * 40, rows[:2], ["a", "b"])
    with pytest.warns(dospa.DospaWarning, match="differs in nothing"):
        results = run(data=store, learners="linear/order=1,linear/order=2")
    assert results.family.values.tolist() == ["linear", "linear/order=2 (same as linear/order=1)"]


@pytest.mark.parametrize("passes", [1, 3])
def test_repeats_of_a_drifting_stream_keep_its_drift(run, tmp_path, passes):
    turned = np.arange(len(X)) // 1000 % 2 == 1
    y = (X[:, 0] > 0) ^ turned
    store = dospa.import_data(tmp_path / "store", X, y, X[:100], y[:100])
    results = run(data=store, learners="linear,linear/order=1,linear/seed=2", passes=passes)
    plain, *repeats = results.cumulative_error[:, -1].values
    assert plain < 0.1 and repeats == pytest.approx([plain] * 2, abs=0.02)
    assert len(set(results.model_sha256.values)) == 3


@pytest.mark.filterwarnings("ignore::dospa.DospaWarning")
@pytest.mark.parametrize("learner", ["linear", "dos-2"])
def test_a_class_that_training_never_saw_is_never_predicted(run, tmp_path, learner):
    far = 100 * X[:500]
    store = dospa.import_data(tmp_path / "store", X[:30], Y[:30] + 1, far, np.arange(500) % 4)
    results = run(data=store, learners=learner)
    assert set(np.unique(results.prediction)) == {1, 2, 3}
    out = results.attrs["folder"]
    assert np.array_equal(
        dospa.predict(out, far).astype(int), results.prediction.sel(model="average")[0]
    )
