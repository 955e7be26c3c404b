import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

import dospa
from dospa.data.infimnist import mnist
from dospa.data.source import BLOCK
from tests import reference
from tests.support import digests, interrupt_at

X, Y = mnist.images("train")[:1500], mnist.labels("train")[:1500]
TABLE = datasets.load_wine(as_frame=True).frame


def test_a_run_its_estimator_and_its_regret_follow_the_equations(run):
    results = run(examples=1500, learners="linear", multiclass="joint", cluster=None)
    model, margins, Z = np.zeros((10, 785)), [], reference.rows(X)
    for z, label in zip(Z, Y, strict=True):
        model, margin = reference.joint_step(model, z, label)
        margins.append(margin)
    said = reference.scores(model, reference.rows(mnist.images("test"))).argmax(axis=1)
    assert np.mean(results.prediction.sel(model="last")[0] != said) < 1e-3
    loaded = dospa.load_estimator(results.attrs["folder"], model="last")
    own = dospa.LinearPAClassifier(normalize=True, multiclass="joint", average=False)
    np.testing.assert_array_equal(own.partial_fit(X, Y, range(10)).coef_, loaded.coef_)
    np.testing.assert_allclose(loaded.coef_, model[:, :-1], atol=1e-3)

    regret = dospa.regret(results.attrs["folder"], model="last", save=False).isel(point=-1)
    scores, is_label = reference.scores(model, Z), np.eye(10, dtype=bool)[Y]
    final = scores[is_label] - np.where(is_label, -np.inf, scores).max(axis=1)
    fixed = np.maximum(1 - regret.comparator_scale.item() * final, 0).sum()
    assert regret.regret.item() == pytest.approx(
        np.maximum(1 - np.array(margins), 0).sum() - fixed, 1e-3
    )


def test_seeds_merge_class_by_class(run):
    results = run(examples=4000, learners="dos-4,dos-4/seed=1", multiclass="joint", cluster=None)
    mistakes = results.merge_mistakes[0].to_series()
    assert mistakes["mean_form"] < results.test_mistakes.sel(model="average")[:, -1].min()
    assert mistakes["invariant"] < mistakes["plain"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, "joint"),
        ({"learners": "linear,dos"}, "joint"),
        ({"learners": "tests.extensions.supervised:JointPerceptron"}, "joint"),
        ({"learners": "linear,svm"}, "ovo"),
        ({"learners": "tests.extensions.perceptron:NoisyPerceptron"}, "ovo"),
        ({"pairs": "0-1"}, "ovo"),
        ({"certificates": True}, "ovo"),
        ({"multiclass": "ovr"}, "ovr"),
        ({"data": TABLE[TABLE.target > 0]}, "ovo"),
        ({"data": X.reshape(-1, 28, 28), "train_labels": Y}, "ovo"),
        ({"data": "infimnist"}, "ovo"),
    ],
)
def test_the_scheme_follows_the_data_and_the_learners(keys, expected):
    assert dospa.dry_run(**{"data": TABLE} | keys)["multiclass"] == expected


def test_a_run_keeps_its_scheme_when_its_learners_change(run, tmp_path):
    keys = {"data": TABLE, "out": tmp_path / "run", "cluster": None}
    run(learners="linear,arow", **keys)
    assert "pair" in run(learners="linear", **keys).dims


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"learners": "svm", "multiclass": "joint"}, "cannot learn a joint model"),
        ({"learners": "dos/variant=softmax"}, "or --multiclass joint"),
        ({"pairs": "0-1", "multiclass": "joint"}, "belong to one-vs-one"),
        ({"learners": "linear/epsilon=0.1"}, "belongs to regression"),
    ],
)
def test_what_does_not_fit_the_scheme_is_refused(keys, cause):
    with pytest.raises(dospa.DospaError, match=cause):
        dospa.dry_run(data="infimnist", **keys)


def test_a_users_joint_learner_predicts_and_gives_probabilities(run):
    results = run(data=TABLE, learners="tests.extensions.supervised:JointPerceptron")
    shares = dospa.predict(results.attrs["folder"], TABLE, probabilities=True)
    assert np.mean(shares.idxmax(axis=1).astype(int) == TABLE.target) > 0.9


def test_the_words_of_each_class_are_found(run):
    random, topics = np.random.default_rng(0), np.array(["rain", "goal", "vote"])
    y = random.integers(3, size=900)
    texts = [f"{topics[k]} the {random.integers(99)} and a{random.integers(99)}" for k in y]
    results = run(
        data=pd.DataFrame({"text": texts, "label": topics[y]}), layout="sparse", cluster=None
    )
    assert [words.split(",")[0] for words in results.words.values] == sorted(topics)


@pytest.mark.slow
def test_workers_and_restarts_change_no_bit(run, tmp_path):
    keys = {"examples": 2 * BLOCK + 20_000, "multiclass": "joint"}
    keys["learners"] = "linear,dos-2,dos-2/variant=softmax,kernel-pa/budget=32"
    expected = run(cluster=None, **keys)
    run(out=tmp_path / "run", **keys | {"examples": BLOCK + 5})
    with pytest.raises(KeyboardInterrupt):
        run(out=tmp_path / "run", progress=interrupt_at(2 * BLOCK), checkpoint_seconds=0, **keys)
    found = run(out=tmp_path / "run", shared_memory=0, **keys)
    same = ["prediction", "prequential_loss", "test_log_loss"]
    assert digests(found) == digests(expected) and found[same].equals(expected[same])


def test_a_finished_run_keeps_its_scheme_when_a_learner_is_added(run, tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 3))
    keys = {"data": x, "train_labels": x.argmax(axis=1), "out": tmp_path / "run", "passes": 1}
    run(learners="linear,arow", **keys)
    assert dospa.summarize(run(learners="linear,dos-2", **keys))["multiclass"] == "ovo"
