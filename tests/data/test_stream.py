from itertools import pairwise

import numpy as np
import pytest

import dospa
from dospa.data import mnist
from dospa.data.infimnist import Generator, Infimnist
from dospa.data.store import Store
from dospa.data.stream import Stream
from dospa.experiment.job import Job, prepare
from dospa.experiment.plan import make_plan
from dospa.experiment.training import Advance, advance

DIGITS = np.arange(10)


def test_validation_holds_out_originals_with_all_their_deformations():
    stream = Stream(Infimnist(Generator()), 200_000, validation=5000)
    held = stream.scored(0, DIGITS)
    np.testing.assert_array_equal(held.in_order(), mnist.images("train")[held.position])
    trained = np.concatenate([e.position for *_, e in stream.read(0, 200_000, DIGITS)])
    assert len(held) == 5000
    np.testing.assert_array_equal(
        trained, np.flatnonzero(~np.isin(np.arange(200_000) % 60_000, held.position))
    )


@pytest.mark.parametrize("features", ["pca", "gradient"])
def test_no_test_or_validation_digit_reaches_training_or_fitting(monkeypatch, tmp_path, features):
    """Replace those digits with noise: not one bit of what is learned may change."""
    learners = ("dos-2", "linear/order=1", "svm/basis=16")
    keys = {"data": "infimnist", "examples": 130_000, "validation": 20_000, "pairs": "4-9"}
    plan = make_plan(dospa.Spec(learners=learners, features=features, out=tmp_path / "run", **keys))

    def learn(images):
        monkeypatch.setattr(mnist, "images", images.get)
        setups = dict.fromkeys(learners, plan.setup)
        job = Job(plan.stream, plan.pairs, plan.spec.features, {}, plan.entries, setups)
        fitted, prepared = prepare(job, learners[-1:])
        setups = {
            n: type(s)(s.width, s.bias, 10, True, prepared.get(n, {})) for n, s in setups.items()
        }
        job = Job(plan.stream, plan.pairs, plan.spec.features, fitted, plan.entries, setups)
        states = advance(job, plan.shares(1)[0], Advance({}), 0, 130_000).states
        return b"".join(
            a.tobytes() for arrays in (fitted, *states.values()) for a in arrays.values()
        )

    held = plan.stream.scored(0, DIGITS).position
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


def test_a_shuffle_is_a_permutation_however_it_is_read():
    stream = Stream(Infimnist(Generator()), 70_000)

    def read(cuts, classes, order=3):
        parts = [e for a, b in pairwise(cuts) for *_, e in stream.read(a, b, classes, order)]
        return np.concatenate([e.in_order() for e in parts]), np.concatenate(
            [e.label for e in parts]
        )

    (x, label), (plain, _) = read([0, 70_000], DIGITS), read([0, 70_000], DIGITS, None)
    assert sorted(map(bytes, x)) == sorted(map(bytes, plain)) and (x != plain).any()
    np.testing.assert_array_equal(read([0, 999, 66_000, 70_000], np.array([4]))[0], x[label == 4])


@pytest.mark.parametrize("order", [None, 1])
def test_reading_ahead_gives_what_reading_does(store, order):
    for source in (Store.open(store), Infimnist(Generator())):
        stream, span = Stream(source, 150_000), (5, 150_000, np.array([4, 9]), order)
        ranges = zip(stream.read(*span), stream.read_ahead(*span), strict=True)
        for (*bounds, plain), (*same_bounds, ahead) in ranges:
            assert bounds == same_bounds
            np.testing.assert_array_equal(ahead.in_order(), plain.in_order())
            np.testing.assert_array_equal(ahead.position, plain.position)
