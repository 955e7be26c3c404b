"""What a run says beside its errors: what to try, and measures for uneven classes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.preprocessing import StandardScaler

import dospa
from dospa.cli.output import print_summary
from dospa.data.source import DataInfo
from dospa.features.standard import Standard
from dospa.learners.rows import to_dense
from tests import reference
from tests.data.files import blobs, documents

X, Y = blobs(["a", "b"], each=500, width=6)
TABLE = pd.DataFrame({"town": Y, "age": X[:, 0], "income": 5000 * X[:, 1], "size": X[:, 2]})


def test_standard_features_are_scikit_learns_but_for_indicators():
    x = np.column_stack([X * [1, 1e6, 1e-6, 1, 1, 0] + 5e-6, Y == "a", np.zeros(1000)]).astype("f4")
    info = DataInfo(identity="", description="", classes=(), n_features=8, dtype="float32")
    features, every = Standard(), np.arange(1000)
    rows = features.packer(info, features.fit(info, x, every))(x, every)
    expected = np.column_stack([StandardScaler().fit_transform(x[:, :6].astype(float)), x[:, 6:]])
    expected = reference.rows(expected / np.sqrt(np.sum(expected**2) / 1000), features.bias, False)
    np.testing.assert_allclose(to_dense(rows), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("x", "features", "expected"),
    [
        (X, "pixels", None),
        (X * [1, 1, 1, 1, 5000, 1], "pixels", "feature column 5 vary"),
        (TABLE, "pixels", "the column 'income' vary"),
        (X + 40, "pixels", "far from zero"),
        (X + 40, "standard", None),
    ],
)
def test_unscaled_columns_are_pointed_out(run, tmp_path, x, features, expected):
    store = dospa.import_data(tmp_path / "store", x, Y)
    advice = dospa.summarize(run(data=store, learners="linear", features=features, passes=2)).get(
        "advice", []
    )
    assert [expected in own and "--features standard" in own for own in advice] == [True] * bool(
        expected
    )


@pytest.mark.slow
def test_a_falling_online_error_asks_for_more_passes(run, tmp_path, capsys):
    store = dospa.import_data(tmp_path / "store", *documents(30_000, words=5000))
    once, often = (run(data=store, learners="linear", passes=n, report=n == 1) for n in (1, 10))
    print_summary(dospa.summarize(once), False)
    assert "--set passes=10" in capsys.readouterr().out and "advice" not in often
    assert "--set passes=10" in Path(once.attrs["folder"], "report.html").read_text()
    assert often.test_error[0, 2, -1] < once.test_error[0, 2, -1]
    assert "balanced_error" not in dospa.summarize(once)["learners"]["linear"]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.slow
def test_uneven_classes_get_scikit_learns_measures(run, tmp_path, classes, capsys):
    x, y = documents(3000, classes=7)
    y = np.minimum(y, classes - 1)
    store = dospa.import_data(tmp_path / "store", x[:2000], y[:2000], x[2000:], y[2000:])
    results = run(data=store, learners="dos-2,dos-2/seed=0", report=True)
    folder, summary = Path(results.attrs["folder"]), dospa.summarize(results)
    model = dospa.load_estimator(folder, "dos-2", "tail")
    for found in summary["learners"].values():
        accuracy = metrics.balanced_accuracy_score(y[2000:], model.predict(x[2000:]))
        assert found["balanced_error"]["tail"] == pytest.approx(1 - accuracy)
        assert ("auc" in found) == (classes == 2)
        if classes == 2:
            area = metrics.roc_auc_score(y[2000:], model.decision_function(x[2000:]))
            assert found["auc"]["tail"] == pytest.approx(area)
    print_summary(summary, False)
    assert "Balanced error" in capsys.readouterr().out
    assert ("auc" in (folder / "report_files/uneven_classes.csv").read_text()) == (classes == 2)
