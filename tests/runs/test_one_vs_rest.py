"""A part for each class, through every command."""

import numpy as np
import pytest
from sklearn.linear_model import SGDClassifier

import dospa
from dospa.data.infimnist import mnist
from dospa.data.source import BLOCK
from dospa.models.select import load_models
from tests import reference
from tests.support import ALTERNATIVES, PLAIN, digests, first_is_quick, interrupt_at

OVR = {"multiclass": "ovr"}
USERS = "tests.extensions.perceptron:NoisyPerceptron"


def test_linear_pa_equals_that_of_scikit_learn(run):
    results = run(examples=3000, learners="linear/variant=pa1/c=0.1", **OVR)
    Z, labels = reference.rows(mnist.images("train")[:3000]), mnist.labels("train")[:3000]
    options = {"penalty": None, "learning_rate": "pa1", "eta0": 0.1, "fit_intercept": False}
    peer = SGDClassifier(shuffle=False, **options).partial_fit(Z, labels, classes=range(10))
    (saved,) = load_models(results.attrs["folder"])
    np.testing.assert_allclose(saved.models["last"], peer.coef_, atol=1e-4)
    final = results.sel(model="last").isel(learner=0, test_point=-1)
    assert np.sum(final.prediction != peer.predict(reference.rows(mnist.images("test")))) <= 2
    assert results.part.values.tolist() == [f"{digit}-rest" for digit in range(10)]
    assert (results.seen.isel(point=-1) == 3000).all() and "pair" not in results.dims
    assert dospa.summarize(results)["multiclass"] == "ovr"


@pytest.mark.parametrize(
    "learners",
    first_is_quick([["dos-3", "linear", USERS], ["svm/basis=60/batch_size=50", *ALTERNATIVES]]),
)
def test_every_learner_learns_and_gives_the_same_bits_however_it_is_divided(run, learners):
    keys = {"examples": 3000, "learners": learners, "evaluation": {"shortest": BLOCK}} | OVR
    results = run(**keys)
    assert (results.test_error.isel(test_point=-1).min("model") < 0.5).all()
    apart = run(pairs_per_task=3, **keys)
    assert digests(apart) == digests(results)
    for name in ("mistakes", "part_test_mistakes", "prediction"):
        assert apart[name].equals(results[name])


def test_a_run_resumes_and_its_models_serve_every_command(run, store, client, tmp_path):
    keys, out = (
        {"learners": "dos-2,dos-2/seed=1", "examples": 2 * BLOCK + 9} | OVR,
        tmp_path / "run",
    )
    with pytest.raises(KeyboardInterrupt):
        run(out=out, progress=interrupt_at(2 * BLOCK), checkpoint_seconds=0, **keys)
    with pytest.raises(dospa.DospaError, match="multiclass was ovr and is now ovo"):
        run(out=out, **keys | {"multiclass": "ovo"})
    results = run(out=out, **keys)
    assert digests(results) == digests(run(**keys))

    final = results.sel(learner="dos-2", model="average").isel(test_point=-1)
    predicted = dospa.predict(out, mnist.images("test"), learner="dos-2").astype(int)
    np.testing.assert_array_equal(predicted, final.prediction)
    scores = dospa.evaluate(out, store, cluster=client)
    assert scores.error.sel(learner="dos-2", model="average") == final.test_error
    assert dospa.merge(out, cluster=client).error.sel(model="mean_form") < 0.1
    regret = dospa.regret(out, save=False, cluster=client).sel(learner="dos-2").isel(point=-1)
    np.testing.assert_array_equal(regret.mistakes, final.mistakes.isel(point=-1))
    assert (regret.regret > 0).all() and regret.sizes["part"] == 10
    continued = run(start_from=out, examples=100)
    assert continued.sizes["part"] == 10 and continued.test_error.max() < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("multiclass", ["ovr", None])
def test_ten_thousand_classes_need_no_flag(run, tmp_path, multiclass):
    random = np.random.default_rng(0)
    centres = random.normal(size=(10_000, 48)).astype(np.float32)
    y = random.permutation(np.arange(54_000) % 10_000)
    x = centres[y] + 0.1 * random.normal(size=(len(y), 48)).astype(np.float32)
    store = dospa.import_data(tmp_path / "store", x[:52_000], y[:52_000], x[52_000:], y[52_000:])
    keys = {"multiclass": multiclass, "evaluation": {"per_doubling": 1}} | PLAIN
    results = run(data=store, learners="linear", **keys)
    if multiclass:
        assert results.sizes["part"] == 10_000 and results.sizes["point"] < 12
    (saved,) = load_models(results.attrs["folder"])
    expected = (reference.rows(x[52_000:]) @ saved.models["last"].reshape(10_000, -1).T).argmax(
        axis=1
    )
    assert np.mean(results.prediction.sel(model="last") != expected) < 0.002
    assert results.test_error.isel(test_point=-1).min() < 0.5  # a guess has 99.99%
