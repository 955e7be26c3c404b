import re
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix

import dospa
from tests.report.support import FIGURES, table
from tests.support import PLAIN


@pytest.fixture(scope="module")
def digits(tmp_path_factory, client):
    out = tmp_path_factory.mktemp("ovr") / "rest"
    keys = {"data": "infimnist", "examples": 12_000, "learners": "linear,dos-2"}
    dospa.run(multiclass="ovr", out=out, cluster=client, **keys)
    return out


def test_the_report_of_digits_speaks_of_parts(digits):
    files, results = digits / "report_files", dospa.load_results(digits)
    expected = {name.replace("pair", "part") for name in FIGURES} - {"part_map", "test_error_dos-1"}
    assert {path.stem for path in files.glob("*.svg")} == expected
    page = re.sub('src=".*?"', "", (digits / "report.html").read_text())
    assert "highest of 10 one-vs-rest scores" in page and "--multiclass ovr" in page
    assert not re.search(r"(?i)\bpairs?\b", page)
    row = next(row for row in table(files, "parts") if row["part"] == "4-rest")
    final = results.sel(learner="linear", part="4-rest", model="tail").isel(test_point=-1)
    assert (int(row["seen"]), float(row["tail"])) == (12_000, final.part_test_error)


def test_figures_have_the_numbers_of_the_results(digits):
    results = dospa.load_results(digits)
    predicted = results.prediction.sel(learner="linear", model="average")
    drawn = dospa.figure_data(results, "confusion", learners="linear")
    assert drawn.examples.tolist() == list(confusion_matrix(results.test_label, predicted).flat)
    panels = dospa.figure_data(results, "part_cumulative_error", learners="linear")
    mistakes = results.mistakes.sel(learner="linear").values[:, -1]
    assert panels.groupby("part").cumulative_error.last().tolist() == list(mistakes / 12_000)
    assert dospa.plot(results, "class_errors", ax=Figure().add_subplot()).has_data()


@pytest.mark.parametrize(
    ("figure", "choice"),
    [("pair_map", {}), ("pair_overview", {}), ("test_error", {"pairs": "4-9"})],
)
def test_what_needs_pairs_is_refused(digits, figure, choice):
    with pytest.raises(dospa.DospaError, match="one-vs-one"):
        dospa.figure_data(digits, figure, **choice)


@pytest.mark.slow
def test_regret_is_summed_over_the_parts(digits, client, tmp_path):
    copy = shutil.copytree(digits, tmp_path / "run")
    found = dospa.regret(copy, cluster=client).regret.sel(learner="linear").sum("part")
    assert float(table(copy / "report_files", "regret_totals")[0]["regret"]) == found[-1]
    assert dospa.figure_data(copy, "regret", learners="linear").regret.iloc[-1] == found[-1]


@pytest.mark.slow
def test_both_schemes_can_be_compared_and_listed(digits, sweep, tmp_path):
    with pytest.warns(dospa.DospaWarning, match="differ in their multiclass scheme"):
        dospa.write_report([sweep, digits], tmp_path / "both.html", learners="linear")
    assert len(table(tmp_path / "both_files", "paired_tests")) == 1
    assert {"4-9", "4-rest"} <= {row["part"] for row in table(tmp_path / "both_files", "parts")}
    listed = dospa.list_runs([sweep, digits]).groupby("run").first()
    assert listed.multiclass.to_dict() == {"rest": "ovr", "sweep": "ovo"}


@pytest.mark.slow
def test_a_table_shows_the_columns_that_matter(run):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"noise": random.random(1500), "size": random.random(1500)})
    frame["kind"] = np.array(["small", "medium", "large"])[(3 * frame["size"]).astype(int)]
    results = run(data=frame, label="kind", multiclass="ovr", report=True)
    files = Path(results.attrs["folder"], "report_files")
    assert [row["column"] for row in table(files, "column_importance")] == ["size", "noise"]


@pytest.mark.slow
def test_text_shows_the_words_of_each_class(run):
    random, filler = np.random.default_rng(0), [f"w{k}" for k in range(200)]
    tone = random.choice(["glad", "sad", "calm"], 900)
    texts = [" ".join(random.permutation([*random.choice(filler, 8), f"{t}ly"])) for t in tone]
    results = run(data=pd.DataFrame({"review": texts, "tone": tone}), multiclass="ovr", report=True)
    files = Path(results.attrs["folder"], "report_files")
    first = {row["class"]: row["words"].split(", ")[0] for row in table(files, "words")}
    assert first == {"calm": "calmly", "glad": "gladly", "sad": "sadly"}
    top, *_, bottom = table(files, "strongest_features")
    assert (top["feature"], bottom["class"]) == (f"{top['class']}ly", "rest")


@pytest.mark.slow
def test_ten_thousand_classes_get_a_small_report_in_little_memory(run, tmp_path):
    random = np.random.default_rng(0)
    names = np.array([f"kind {number:04}" for number in range(10_000)])
    centres = random.normal(size=(10_000, 16)).astype(np.float32)
    centres[200] = centres[3]  # twins, which nothing can tell apart
    twins = np.repeat([3, 200], 300)
    train, test = random.permutation(np.r_[:10_000, twins]), np.r_[:10_000:10, twins]
    arrays = centres[train], names[train], centres[test], names[test]
    store = dospa.import_data(tmp_path / "store", *arrays, task="classification")
    results = run(
        data=store, learners="linear", multiclass="ovr", out=(out := tmp_path / "run"), **PLAIN
    )
    tracemalloc.start()
    dospa.write_report(out)
    errors = dospa.figure_data(results, "class_errors")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000**2  # less than a byte for each two classes

    page, files = (out / "report.html").read_text(), out / "report_files"
    assert len(page) < 1e6 and len(table(files, "parts")) == 10_000
    assert len(errors) == len(table(files, "classes")) == len(set(test))
    assert {row["first_class"] for row in table(files, "hardest_parts")[:2]} == {*names[[3, 200]]}
    assert {row["predicted"] for row in table(files, "confusion")[:2]} == {*names[[3, 200]]}
    seen, mistakes = (results[key].values[0].sum(axis=0) for key in ("seen", "mistakes"))
    recent = [float(row["recent_error"]) for row in table(files, "recent_error")]
    assert recent[-4:] == list(np.diff(mistakes) / np.diff(seen))[-4:]
    assert "latest half of the stream" in page
