"""Going on from saved models: `start_from`, `keep_models` and `partial_fit`."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import dospa
from dospa.data.infimnist import mnist
from dospa.models.select import load_models
from tests import reference
from tests.support import digests

KEYS = {"data": "infimnist", "pairs": "3-5,3-8,5-8"}
LEARNERS = ["linear", "dos-2", "perceptron", "arow", "fm-2", "kernel-pa/budget=64"]
LEARNERS += ["svm/basis=16/batch_size=20"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory, client):
    """A run on pixels and one on PCA. Each model file stands for 4,096 examples."""
    folder, keys = tmp_path_factory.mktemp("saved"), {"cluster": client, "report": False, **KEYS}
    dospa.run(out=folder / "pixels", examples=4096, learners=LEARNERS, **keys)
    dospa.run(
        out=folder / "pca", examples=4096, learners="dos-2,dos-2/seed=1", features="pca", **keys
    )
    return folder


def digits(start, stop):
    x, y = mnist.images("train")[start:stop], mnist.labels("train")[start:stop]
    return x[np.isin(y, (3, 5, 8))], y[np.isin(y, (3, 5, 8))]


@pytest.mark.slow
def test_a_second_run_from_the_first_is_a_second_pass(run, tmp_path):
    store = dospa.import_data(tmp_path / "store", *digits(0, 3000), *digits(3000, 3500))
    plain = {"data": store, "validation": 0, "stream": {"reshuffle": False}}
    keys = plain | {"learners": "linear,dos-2,dos-2/variant=sgd,perceptron,kernel-pa"}
    first = run(features="pca", passes=1, **keys).attrs["folder"]
    second = load_models(run(start_from=first, passes=1, **plain).attrs["folder"])
    both = load_models(run(features="pca", passes=2, **keys).attrs["folder"])
    for ours, theirs, start in zip(second, both, load_models(first), strict=True):
        np.testing.assert_array_equal(ours.models["last"], theirs.models["last"])
        assert ours.entry.started_from == start.sha256()


def test_every_learner_starts_where_it_was_on_new_data(run, saved):
    keys = {"generator": {"seed": 3}, "examples": 200, "stream": {"label_noise": 0.01}}
    warm, cold = run(start_from=saved / "pixels", **keys), run(learners=LEARNERS, **KEYS, **keys)
    assert warm.learner.values.tolist() == LEARNERS and warm.sizes["pair"] == 3
    assert (warm.cumulative_error[:, -1] < 0.7 * cold.cumulative_error[:, -1]).all()


def test_another_rule_goes_on_from_the_same_weights(run, saved):
    name, keys = "dos-2/rate=0.1/variant=sgd", {"examples": 300, "pairs": "3-8"}
    out = run(start_from=saved / "pixels", learners=name, **keys).attrs["folder"]
    (start,), (x, y) = load_models(saved / "pixels", ["dos-2"]), digits(0, 300)
    Z, signs = reference.rows(x[y != 5]), np.where(y[y != 5] == 3, 1, -1)
    models, _ = reference.iterates(start.models["last"][1], Z, signs, variant="sgd", rate=0.1)
    np.testing.assert_allclose(load_models(out)[0].models["naive"][0], models.mean(0), atol=1e-4)


def test_a_run_that_has_begun_needs_its_start_no_more(run, saved, tmp_path, client):
    dospa.merge(saved / "pca", out=tmp_path / "merged.safetensors", cluster=client)
    keys = {"start_from": tmp_path / "merged.safetensors"}
    straight = run(examples=70_000, pairs_per_task=1, **keys)
    run(examples=66_000, out=tmp_path / "run", **keys)
    (tmp_path / "merged.safetensors").unlink()
    resumed = run(examples=70_000, out=tmp_path / "run", **keys)
    assert digests(resumed) == digests(straight)


@pytest.mark.parametrize(
    ("start", "keys", "message"),
    [
        ("pixels", {"learners": "dos-4"}, "no learner of the kind and rank of dos-4"),
        ("pixels", {"learners": "kernel-pa/budget=64/gamma=9"}, "trained with another gamma"),
        ("pixels", {"features": "pca"}, "trained on other features"),
        ("pixels", {"pairs": "4-9"}, "only some of the pairs"),
        (
            "pixels",
            {"data": "tests.extensions.clouds:Clouds", "pairs": "red-blue"},
            "other classes",
        ),
        ("pca", {"learners": "dos-2/seed=7"}, "could start from dos-2, dos-2/seed=1"),
        ("absent", {}, "does not exist"),
    ],
)
def test_a_start_that_does_not_fit_is_refused_first(run, saved, tmp_path, start, keys, message):
    with pytest.raises(dospa.DospaError, match=message):
        run(start_from=saved / start, out=tmp_path / "run", **keys)
    assert not (tmp_path / "run").exists()


def test_kept_models_are_those_of_shorter_runs(run, saved, tmp_path):
    keys = KEYS | {"learners": LEARNERS[:2], "evaluation": {"shortest": 2048}, "examples": 7000}
    results = run(keep_models=True, out=tmp_path / "run", **keys)
    kept = sorted((tmp_path / "run/kept_models").glob("dos-2@*"))
    assert [load_models(path)[0].position for path in kept] == results.test_point.values.tolist()
    assert load_models(kept[1])[0].sha256() == load_models(saved / "pixels", ["dos-2"])[0].sha256()
    assert digests(results) == digests(run(**keys))


@pytest.mark.parametrize("name", ["linear", "dos-2", "perceptron", "kernel-pa/budget=64"])
def test_partial_fit_goes_on_as_the_run_would(run, saved, tmp_path, name):
    (longer,) = load_models(run(examples=6000, learners=name, **KEYS).attrs["folder"])
    for model in ("last", "naive"):
        estimator = dospa.load_estimator(saved / "pixels", name, model)
        estimator.partial_fit(*digits(4096, 6000)).save(tmp_path / "further.safetensors")
        weights = load_models(tmp_path / "further.safetensors")[0].models[model]
        np.testing.assert_allclose(weights, longer.models[model], atol=1e-4 * (model != "last"))


@pytest.mark.parametrize(("folder", "name"), [*(("pixels", n) for n in LEARNERS), ("pca", "dos-2")])
def test_partial_fit_keeps_what_was_learned_and_survives_saving(saved, tmp_path, folder, name):
    model, test = None if name.startswith("svm") else "tail", digits(50_000, 53_000)
    estimator = dospa.load_estimator(saved / folder, name, model)
    before = estimator.predict(test[0])
    with threadpool_limits(1):
        estimator.partial_fit(*digits(4096, 4200)).save(tmp_path / "file")
        assert np.mean(estimator.predict(test[0]) == before) > 0.95
        loaded = dospa.load_estimator(tmp_path / "file").partial_fit(*digits(4200, 9000))
        scores = estimator.partial_fit(*digits(4200, 9000)).decision_function(test[0])
    np.testing.assert_array_equal(loaded.decision_function(test[0]), scores)
    assert (estimator.predict(test[0]) != before).any()


def test_names_that_resolve_alike_keep_their_own_starts(run):
    first = run(learners="dos-2,dos-2/seed=0", seed=5, examples=500, pairs="4-9").attrs["folder"]
    assert len(set(digests(run(start_from=first, examples=500)).values())) == 2


@pytest.mark.parametrize("learner", ["linear", "arow"])
def test_partial_fit_knows_classes_that_are_not_in_the_order_of_text(run, tmp_path, learner):
    x, y = np.eye(3)[np.arange(60) % 3], np.array(["2", "10", "other"] * 20)
    store = dospa.import_data(tmp_path / "store", x, y, x, y)
    estimator = dospa.load_estimator(
        run(data=store, learners=learner).attrs["folder"], model="last"
    )
    assert estimator.classes_.tolist() == ["2", "10", "other"]
    assert estimator.partial_fit(x, y, classes=y[:3]).score(x, y) == 1
