"""Scoring each example's own pairs first changes no prediction and no count."""

import numpy as np
import pytest

import dospa
from dospa.data.infimnist import mnist
from dospa.kernels.labels import COUNT
from dospa.learners.base import Setup
from dospa.learners.one_vs_one import Pairs
from dospa.learners.pa.linear import Linear
from dospa.learners.rows import SparsePacker
from dospa.runs.engine import own_pairs, training
from dospa.runs.engine.context import TaskContext
from dospa.runs.scoring import tally_models


@pytest.mark.parametrize("unseen", [[], [3], [1, 3, 7]])
def test_predictions_are_those_of_the_whole_vote(unseen):
    random, classes = np.random.default_rng(0), np.array([1, 3, 4, 6, 7, 8])
    pairs = Pairs(classes[Pairs.of(6).array])
    labels = random.choice(classes[:-1], 500).astype(np.int16)  # the last class has no example
    x = np.eye(10, dtype=np.float32)[labels] + (random.random((500, 10)) < 0.1)
    rows = SparsePacker(False, 0)(x, np.arange(500))
    right = np.subtract(*np.eye(11, dtype=np.float32)[pairs.array.T])
    noisy = right + random.integers(-1, 2, right.shape).astype(np.float32)  # with many ties
    models = {"right": right, "noisy": noisy, "again": noisy, "zero": 0 * right}
    seen = pairs.nothing_seen(10) + 1
    seen[COUNT, unseen] = 0
    given = Linear(), Setup(11, 0), models, pairs, seen, rows, labels
    found = own_pairs.tally_own_pairs_first(*given).scores()
    expected = tally_models(*given).scores()
    np.testing.assert_array_equal(found.predictions, expected.predictions)
    np.testing.assert_array_equal(found.part_errors, expected.part_errors)
    assert 0 < found.errors[0] < found.errors[1]


def test_a_run_scores_fewer_rows_and_gives_the_same_results(tmp_path, monkeypatch):
    scored, score = [], Linear.score

    def counting(self, setup, weights, parts, rows):
        scored[-1] += rows.n_rows * len(parts)
        return score(self, setup, weights, parts, rows)

    def run(name):
        scored.append(0)
        keys = {"data": "infimnist", "examples": 9000, "evaluation": {"shortest": 16}}
        return dospa.run(out=tmp_path / name, learners="linear", report=False, **keys)

    monkeypatch.setattr(Linear, "score", counting)
    found = run("own pairs")
    monkeypatch.setattr(training, "saves_time", lambda *_: False)
    expected = run("all pairs")
    assert scored[0] < 0.7 * scored[1]
    for name in ("prediction", "pair_test_mistakes", "test_error"):
        assert found[name].equals(expected[name])
    last = found.prediction.sel(model="average").isel(learner=0)
    predicted = dospa.predict(tmp_path / "own pairs", mnist.images("test"), model="average")
    np.testing.assert_array_equal(predicted.astype(int), last)


@pytest.mark.parametrize("saves_time", [False, True])
def test_a_failed_snapshot_costs_only_its_learner(tmp_path, monkeypatch, saves_time):
    snapshot = TaskContext.snapshot

    def failing(self, name, state, parts, position):
        if name == "linear" and position == 4096:  # a test point
            raise ValueError("no weights")
        return snapshot(self, name, state, parts, position)

    monkeypatch.setattr(TaskContext, "snapshot", failing)
    monkeypatch.setattr(training, "saves_time", lambda *_: saves_time)
    keys = {"data": "infimnist", "examples": 5000, "learners": ["linear", "perceptron"]}
    with pytest.raises(dospa.LearnerError, match="no weights") as raised:
        dospa.run(out=tmp_path / "run", report=False, **keys)
    assert list(raised.value.failures) == ["linear"]
    assert raised.value.results.test_error.sel(learner="perceptron").min() < 0.2
