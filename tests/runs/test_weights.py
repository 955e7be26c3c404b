import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

import dospa
from dospa.features.packed_block import PackedBlock
from dospa.models.select import load_models
from tests.support import ALTERNATIVES, PLAIN, digests

X, Y = datasets.make_classification(
    900, 6, n_informative=4, n_classes=3, weights=[0.8, 0.15], class_sep=0.6, random_state=0
)
X = X.astype(np.float32)
WEIGHTS = np.random.default_rng(0).choice([0.25, 1, 3], len(Y))
FRAME = pd.DataFrame(X).add_prefix("x").assign(w=WEIGHTS, label=Y)
ARRAYS = {"data": X, "train_labels": Y, "test": X, "test_labels": Y, "cluster": None} | PLAIN


def weights_of(results):
    return load_models(results.attrs["folder"])[0].models["average"]


@pytest.mark.parametrize("class_weight", [None, "balanced", {2: 5}])
@pytest.mark.parametrize("multiclass", ["ovo", "ovr", "joint"])
@pytest.mark.parametrize("variant", ["pa", "pa1"])
def test_a_run_weighs_as_the_estimators_do(run, variant, multiclass, class_weight):
    keys = {"multiclass": multiclass, "class_weight": class_weight}
    results = run(learners=f"dos-2/variant={variant}", train_weights=WEIGHTS, **ARRAYS, **keys)
    model = dospa.DoSClassifier(2, variant=variant, normalize=True, passes=1, shuffle=False, **keys)
    np.testing.assert_array_equal(weights_of(results), model.fit(X, Y, WEIGHTS).weights_)


def test_a_regression_weighs_as_its_estimator_does(run):
    y = X[:, 0] * X[:, 1]
    results = run(
        learners="linear", train_weights=WEIGHTS, **ARRAYS | {"train_labels": y, "test_labels": y}
    )
    model = dospa.LinearPARegressor(normalize=True, variant="pa").partial_fit(X, y, WEIGHTS)
    np.testing.assert_array_equal(weights_of(results), model.weights_)


def test_weights_come_from_a_column_a_file_or_vowpal_wabbits_text(run, tmp_path):
    keys = {"learners": "linear", "cluster": None, "test_share": 0} | PLAIN
    expected = weights_of(run(data=X, train_labels=Y, train_weights=WEIGHTS, **keys))
    FRAME.to_csv(tmp_path / "all.csv", index=False)
    FRAME.drop(columns="w").to_csv(tmp_path / "rest.csv", index=False)
    np.savetxt(tmp_path / "weights.txt", WEIGHTS)
    values = (" ".join(f"x{k}:{value!s}" for k, value in enumerate(row)) for row in X)
    (tmp_path / "all.vw").write_text("".join(map("{} {} | {}\n".format, Y, WEIGHTS, values)))
    for data in (
        {"data": tmp_path / "rest.csv", "train_weights": tmp_path / "weights.txt"},
        {"data": tmp_path / "all.vw"},
        {"data": tmp_path / "all.csv", "weight": "w"},
    ):
        np.testing.assert_array_equal(weights_of(results := run(**data, **keys)), expected)
    said = (dospa.predict(results.attrs["folder"], new) for new in (FRAME, FRAME.drop(columns="w")))
    np.testing.assert_array_equal(*said)


def test_a_weight_of_zero_drops_the_example(run):
    is_kept, keys = WEIGHTS >= 1, ARRAYS | {"learners": "dos-2"}
    dropped = run(**keys | {"data": X[is_kept], "train_labels": Y[is_kept]})
    assert digests(run(train_weights=is_kept * 1.0, **keys)) == digests(dropped)


@pytest.mark.parametrize("name", [*ALTERNATIVES[:4], "svm/batch_size=16"])
def test_every_learner_favours_a_class_of_more_weight(run, name):
    keys = ARRAYS | {"learners": name, "passes": 3, "multiclass": "ovo"}
    plain, weighted = (run(class_weight=given, **keys) for given in (None, {2: 20}))
    assert (weighted.prediction[0, -1] == 2).sum() > 1.5 * (plain.prediction[0, -1] == 2).sum() + 5
    assert digests(run(class_weight={2: 20}, pairs_per_task=1, **keys)) == digests(weighted)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"data": FRAME.assign(w=-WEIGHTS)}, "a weight must be 0, or a number"),
        ({"data": FRAME.assign(w=FRAME.w.where(FRAME.index != 5))}, "example 6: a weight must"),
        ({"data": FRAME.assign(w=0)}, "every weight is 0"),
        ({"weight": "size"}, "has no column 'size'"),
        ({"data": X, "train_labels": Y}, "see --train-weights"),
        ({"weight": None, "train_weights": WEIGHTS[1:]}, "899 weights"),
        ({"class_weight": {"3": 2}}, "has no class '3'"),
        ({"class_weight": {"1": -2}}, "a weight must be 0, or a number"),
        ({"class_weight": {"1": 0, "2": 0}}, "must leave two classes"),
        ({"class_weight": "even"}, "expected 'balanced'"),
        ({"learners": "tests.extensions.perceptron:NoisyPerceptron"}, "would ignore the weights"),
    ],
)
def test_bad_weights_are_refused(keys, cause):
    with pytest.raises(dospa.DospaError, match=cause):
        dospa.dry_run(**{"data": FRAME, "weight": "w"} | keys)


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_later_passes_reuse_the_packed_rows_and_change_no_bit(run, monkeypatch, layout):
    keys = {"data": FRAME.assign(w=WEIGHTS - 0.25), "weight": "w", "layout": layout, "passes": 9}
    keys |= {"cluster": None, "stream": {"reshuffle": "later", "label_noise": 0.1}}
    packings, pack = [], PackedBlock._pack
    monkeypatch.setattr(PackedBlock, "_pack", lambda *args: packings.append(1) or pack(*args))
    found, count = digests(run(**keys)), len(packings)
    monkeypatch.setattr("dospa.data.stream.Stream.repeated_rows", lambda *_: "")
    assert digests(run(**keys)) == found and count < len(packings) - count
