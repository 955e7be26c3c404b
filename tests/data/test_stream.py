import tracemalloc
from collections import Counter

import numpy as np
import pytest
from distributed import Client

import dospa
from dospa.cluster import open_pool
from dospa.data import holdout
from dospa.data.infimnist import mnist
from dospa.data.infimnist.generator import Infimnist
from dospa.data.source import BLOCK, CHUNK, DataInfo, Fetched, Part, Source
from dospa.data.stream import Stream
from dospa.models.select import load_models
from dospa.runs.planning import make_plan

DIGITS = np.arange(10)


def test_validation_holds_out_originals_with_all_their_deformations():
    stream = Stream(Infimnist(), 200_000, validation=5000)
    held = stream.read_evaluation(True, DIGITS, 0)
    np.testing.assert_array_equal(held.in_order(), mnist.images("train")[held.position])
    trained = np.concatenate([e.position for *_, e in stream.read(0, 200_000, DIGITS)])
    assert len(held) == 5000
    np.testing.assert_array_equal(
        trained, np.flatnonzero(~np.isin(np.arange(200_000) % 60_000, held.position))
    )


@pytest.mark.parametrize("features", ["pca", "gradient"])
@pytest.mark.slow
def test_no_test_or_validation_digit_reaches_training_or_fitting(monkeypatch, tmp_path, features):
    """Replace those digits with noise: not one bit of what is learned may change."""
    learners = ("dos-2", "linear/order=1", "svm/basis=16")
    keys = {"data": "infimnist", "examples": 130_000, "validation": 20_000, "pairs": "4-9"}
    plan = make_plan(dospa.Spec(learners=learners, features=features, out=tmp_path / "run", **keys))

    monkeypatch.setattr(open_pool, "runs_here", lambda *_: True)  # where the digits are replaced

    def learn(images):
        monkeypatch.setattr(mnist, "images", images.get)
        out = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        dospa.run(learners=learners, features=features, out=out, report=False, **keys)
        models = load_models(out)
        return b"".join(
            array.tobytes()
            for fitted in models
            for arrays in (fitted.fitted, fitted.prepared, fitted.arrays)
            for array in arrays.values()
        )

    held = plan.stream.read_evaluation(True, DIGITS, 0).position
    images = {group: mnist.images(group).copy() for group in ("train", "test")}
    kept = np.setdiff1d(np.flatnonzero(mnist.labels("train") == 4), held)[0]
    expected, random = learn(images), np.random.default_rng(0)
    images["test"][:] = random.integers(0, 256, (10_000, 784))
    images["train"][held] = random.integers(0, 256, (len(held), 784))
    assert learn(images) == expected
    images["train"][kept] = 255  # and the test would notice
    assert learn(images) != expected


def test_a_sweep_reports_on_validation_and_chooses_by_it(run):
    summary = dospa.summarize(
        run(examples=20_000, validation=4000, learners="linear,dos-8", pairs="4-9")
    )
    errors = {
        (n, m): e for n, s in summary["learners"].items() for m, e in s["validation_error"].items()
    }
    assert tuple(summary["best"].values()) == min(errors, key=errors.get)
    assert "test_error" not in summary["learners"]["linear"]


@pytest.mark.parametrize(("period", "count"), [(2, 1), (999, 499), (60_000, 5000), (70_001, 1)])
def test_the_held_out_examples_are_the_start_of_numpys_permutation(monkeypatch, period, count):
    monkeypatch.setattr(holdout, "_SLOTS_AT_ONCE", 4096)
    expected = np.sort(np.random.RandomState(0).permutation(period)[:count])
    np.testing.assert_array_equal(holdout.choose_held_out(period, count), expected)


@pytest.mark.slow
def test_choosing_them_takes_no_memory_for_each_row(monkeypatch):
    monkeypatch.setattr(holdout, "_SLOTS_AT_ONCE", 2**16)
    peaks = []
    for period in (2**18, 2**20):
        tracemalloc.start()
        holdout.choose_held_out(period, 100)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 2**20 / 4  # a permutation takes 8 bytes a row


def test_validation_reads_a_store_once_however_many_test_points(run, tmp_path, monkeypatch):
    x = np.random.default_rng(0).normal(size=(3 * BLOCK, 2)).astype(np.float32)
    y = (x[:, 0] > x[:, 1] ** 2).astype(int)
    store, reads, real = (
        dospa.import_data(tmp_path / "store", x, y, x[:1], y[:1]),
        Counter(),
        Stream.read_evaluation,
    )

    def read_evaluation(stream, on_validation, classes, block):
        reads[block] += 1
        return real(stream, on_validation, classes, block)

    monkeypatch.setattr(Stream, "read_evaluation", read_evaluation)
    quiet = {"dashboard_address": "127.0.0.1:0", "host": "127.0.0.1", "set_as_default": False}
    with Client(
        processes=False, protocol="tcp://", n_workers=1, threads_per_worker=1, **quiet
    ) as threads:
        results = run(data=store, validation=500, learners="dos-2,dos-2/seed=1", cluster=threads)
    assert results.sizes["test_point"] > 5 and reads == {0: 1, 1: 1, 2: 1}
    held = np.sort(np.random.RandomState(0).permutation(len(x))[:500])
    predicted = dospa.predict(results.attrs["folder"], x[held], learner="dos-2").astype(int)
    final = results.test_error.sel(learner="dos-2", model="average")[-1]
    assert final == np.mean(predicted != y[held])


def test_a_source_may_override_fetch_with_the_documented_names():
    class Ramp(Source):
        @property
        def info(self):
            sizes = {"classes": ("a", "b"), "n_features": 1, "dtype": "float32"}
            return DataInfo(identity="ramp", description="ramp", **sizes)

        def length(self, group):
            return CHUNK

        def fetch(self, group, block, keep=None):
            position = self.positions(group, block)
            x, label = position[:, None].astype(np.float32), (position % 2).astype(np.int16)
            row = np.flatnonzero(keep(label, position))
            return Fetched(label[row], position[row], parts=iter([Part(lambda: x, row)]))

    ((*_, examples),) = Stream(Ramp(), CHUNK).read(0, CHUNK, np.array([1]))
    assert examples.in_order().ravel().tolist() == list(range(1, CHUNK, 2))
