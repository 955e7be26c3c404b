import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import datasets

import dospa
from dospa.report.figures.plotting import FIGURES
from tests.report.support import table

X, Y = datasets.make_friedman1(900, 5, random_state=0)
CLASSES = np.digitize(Y, [12, 17])
CHANGE = {"change": {"at": 500, "relabel": {"0": "2", "2": "0"}}}
RUNS = {
    "regression": {"train_labels": Y, "learners": "linear,dos-2,dos-2/seed=1"},
    "joint": {"train_labels": CLASSES},
    "prequential": {"train_labels": CLASSES, "protocol": "prequential", "stream": CHANGE},
    "delayed": {"train_labels": Y, "protocol": "prequential", "delay": 20, "learners": "linear,fm"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("problems"), pd.DataFrame(X).add_prefix("x")
    for name, keys in RUNS.items():
        dospa.run(data=frame, out=folder / name, **keys)
    return folder


def text_of(run):
    return re.sub('src=".*?"|<style>.*</style>', "", (run / "report.html").read_text(), flags=re.S)


def test_a_regression_has_residuals_and_no_classes(folder):
    page, results = text_of(folder / "regression"), dospa.load_results(folder / "regression")
    best, files = dospa.summarize(results)["best"], folder / "regression/report_files"
    assert "has a test RMSE of" in page and not re.search(r"\d\.\d+%|\bpairs?\b|mistakes", page)
    chosen = results.sel(learner=best["learner"], model=best["model"])
    drawn = [float(row["residual"]) for row in table(files, "residuals")]
    np.testing.assert_allclose(drawn, results.test_label - chosen.prediction)
    assert sum(int(row["examples"]) for row in table(files, "residual_histogram")) == len(drawn)
    assert {"mae", "rmse", "r2"} < table(files, "residual_sizes")[0].keys()
    assert table(files, "merges") and table(files, "recent_error") and table(files, "repeats")


def test_a_joint_model_has_classes_and_probabilities_and_no_parts(folder):
    page, files = text_of(folder / "joint"), folder / "joint/report_files"
    assert not re.search(r"\b(pair|part)s?\b", page) and "--multiclass joint" in page
    assert sum(int(row["examples"]) for row in table(files, "confusion")) == 180
    assert pd.read_csv(files / "reliability.csv").groupby("learner").examples.sum().eq(180).all()
    assert {"log_loss", "auc"} < table(files, "probabilities")[0].keys()


def test_a_window_shows_the_change_on_linear_axes(folder):
    axes = dospa.plot(folder / "prequential", "window_error", ax=Figure().add_subplot())
    assert (axes.get_xscale(), axes.get_yscale()) == ("linear", "linear")
    assert [500, 500] in [list(line.get_xdata()) for line in axes.lines]
    drawn = dospa.figure_data(folder / "prequential", "window_error")
    curves = drawn.pivot(index="position", columns="learner", values="window_error")
    own = curves.drop(columns=["The last label", "The majority so far"]).squeeze()
    assert own.loc[501:540].mean() > 1.5 * own.loc[400:500].mean()


def test_a_prequential_report_leads_with_that_error(folder):
    summary = dospa.inspect(folder / "delayed")
    error = summary["learners"][summary["best"]["learner"]]["prequential_error"]
    page = text_of(folder / "delayed")
    assert f"prequential RMSE of {error:#.4g} on 879 examples, with each label 20" in page
    assert "best only in hindsight" in page
    rows = table(folder / "prequential/report_files", "prequential")
    assert [bool(row["kappa"]) for row in rows] == [True, False, False]


def test_runs_are_compared_only_within_a_task(folder, tmp_path):
    with pytest.warns(dospa.DospaWarning, match="differ in their protocol"):
        dospa.write_report([folder / "joint", folder / "prequential"], tmp_path / "both.html")
    with pytest.raises(dospa.DospaError, match="cannot be compared"):
        dospa.write_report([folder / "joint", folder / "regression"], tmp_path / "no.html")
    assert set(dospa.list_runs(folder).task) == {"classification", "regression"}


@pytest.mark.parametrize("name", RUNS)
def test_every_figure_is_drawn_or_refused_in_words(folder, name):
    results, drawn = dospa.load_results(folder / name), 0
    for figure in FIGURES:
        try:
            drawn += len(dospa.figure_data(results, figure)) > 0
        except dospa.DospaError:
            continue
    assert drawn >= 5
