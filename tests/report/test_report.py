import contextlib
import csv
import html
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import auc, roc_curve

import dospa
from dospa.data.infimnist import mnist
from dospa.models.select import load_models
from dospa.progress import Event
from dospa.report.loading import load_study
from dospa.report.table import Column, Table
from dospa.report.tables import paired_tests
from tests import reference
from tests.report.conftest import HOSTILE
from tests.support import PLAIN, dospa_command, first_is_quick, interrupt_at

FIGURES = """cumulative_error recent_error aggressive_updates test_error test_error_linear
test_error_dos-1 test_error_dos-2 error_by_rank error_by_time pair_map confusion misread
pair_cumulative_error pair_test_error samples factors measure_hinge_loss measure_step_size
measure_weight_norm""".split()  # noqa: SIM905


def table(folder, name):
    with (folder / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def wrong_answers(saved, model):
    scores = reference.scores(saved.models[model], reference.rows(mnist.images("test")))
    return reference.vote(scores, list(saved.problem)) != mnist.labels("test")


def test_the_headline_is_what_numpy_finds_from_the_saved_models(sweep):
    for row, saved in zip(
        table(sweep / "report_files", "headline"), load_models(sweep), strict=True
    ):
        seen, mistakes, _ = saved.history.counts[-1].sum(axis=0)
        assert (row["learner"], seen) == (saved.name, 9 * 12_000)
        assert float(row["cumulative_error"]) == mistakes / seen
        assert int(row["parameters"]) == saved.models["last"].size
        for model in ("last", "average"):
            assert float(row[model]) == pytest.approx(
                wrong_answers(saved, model).mean(), abs=1.01e-4
            )
            interval = binomtest(round(float(row[model]) * 1e4), 10_000).proportion_ci(
                method="wilson"
            )
            assert [float(row[f"{model}_{end}"]) for end in ("low", "high")] == pytest.approx(
                interval
            )


def lead_of(page):
    return html.unescape(re.search(r'<p class="lead">(.*?)</p>\s*<p[^>]*>(.*?)</p>', page)[0])


def test_the_lead_is_chosen_without_the_test_errors(sweep):
    first = load_models(sweep, [dospa.inspect(sweep)["best"]["learner"]])[0]
    lead = lead_of((sweep / "report.html").read_text())
    assert f">{first.name} (average) has a test error" in lead and "cumulative error" in lead
    tests = table(sweep / "report_files", "paired_tests")
    assert all(f"{first.name} (average)" in (row["first"], row["second"]) for row in tests)

    results = dospa.load_results(sweep)
    results.test_mistakes.loc[{"learner": "dos-1", "model": "last"}] = 0
    row, model = load_study(results).leader
    assert (row.name, model) == (first.name, "average")


def test_one_pair_gets_figures_for_two_classes_and_a_plain_title(run, tmp_path):
    out = tmp_path / "linear-0123abcd"
    results = run(examples=9000, learners="linear", pairs="4-9", out=out, report=True)
    page, files = (out / "report.html").read_text(), out / "report_files"
    assert "<h1>linear for 4 against 9, on 9k INFIMNIST digits</h1>" in page
    assert "0123abcd" not in page and not list(files.glob("pair_*")) + list(files.glob("conf*"))
    own = np.isin(mnist.labels("train")[:9000], [4, 9]).sum()
    for figure in ("cumulative_error", "test_error"):
        assert int(table(files, figure)[-1]["examples"]) == own

    (saved,), labels = load_models(out), mnist.labels("test")
    x, is_nine = mnist.images("test")[np.isin(labels, [4, 9])], labels[np.isin(labels, [4, 9])] == 9
    scores = -reference.scores(saved.models["average"], reference.rows(x))[:, 0]
    assert [float(row["error"]) for row in table(files, "class_errors")] == pytest.approx(
        [np.mean(scores[~is_nine] > 0), np.mean(scores[is_nine] <= 0)]
    )
    false, true, _ = roc_curve(is_nine, scores, drop_intermediate=False)
    for row in table(files, "roc_curve"):
        best = true[false <= float(row["false_positive_rate"]) + 1e-12].max()
        assert float(row["true_positive_rate"]) == pytest.approx(best, abs=1.1e-3)
    assert results.test_auc.sel(model="average").item() == pytest.approx(auc(false, true), abs=1e-5)


@pytest.mark.slow
def test_a_sparse_run_shows_the_features_that_decide(run, tmp_path):
    random = np.random.default_rng(0)
    x, y = random.random((3000, 60)) < 0.1, random.integers(2, size=3000)
    x[:, 7], x[:, 41], x[:, 20:30] = y == 0, y == 1, False
    store = dospa.import_data(tmp_path / "data", x.astype(np.float32), y, layout="sparse")
    folder = Path(run(data=store, learners="linear", report=True, **PLAIN).attrs["folder"])
    top, *_, bottom = table(folder / "report_files", "strongest_features")
    assert [(row["feature"], row["class"]) for row in (top, bottom)] == [("7", "0"), ("41", "1")]
    weights = load_models(folder)[0].models["average"].ravel()
    assert float(top["effect"]) == pytest.approx(weights[7], rel=1e-4)


@pytest.mark.slow
def test_the_command_takes_choices_labels_and_a_width(sweep, tmp_path):
    choices = ["--learners", "dos-2,linear", "--pairs", "9-4,3-5", "--models", "tail,last"]
    labels = ["--label", "dos-2", "k=2, $5", "--label", "tail", "Tail"]
    out = ["--width", "84mm", "--out", tmp_path / "part.html"]
    done = dospa_command("report", sweep, *choices, *labels, *out)
    assert done.returncode == 0 and "Only 2 of the 45 pairs" in done.stderr
    rows = table(files := tmp_path / "part_files", "headline")
    assert [row["learner"] for row in rows[2:]] == ["k=2, $5/seed=2", "linear"]
    assert "average" not in rows[0]
    own = dospa.load_results(sweep).sel(learner="linear", pair=["3-5", "4-9"], model="tail")
    pooled = own.pair_test_mistakes[:, -1].sum() / own.pair_test_size.sum()
    assert float(rows[-1]["tail"]) == pooled
    figure = ElementTree.parse(files / "test_error.svg").getroot()
    assert float(figure.get("width").removesuffix("pt")) == pytest.approx(84 / 25.4 * 72)
    assert {"k=2, $5", "Tail", "Position in the stream"} <= set(figure.itertext())
    with pytest.raises(dospa.DospaError, match="not a length from 2 to 20 inches"):
        dospa.write_report(sweep, tmp_path / "wide.html", width="240")


def test_seeds_show_their_mean_and_spread(sweep):
    errors = [float(row["tail"]) for row in table(sweep / "report_files", "headline")[2:]]
    (row,) = table(sweep / "report_files", "repeats")
    assert float(row["tail_mean"]) == pytest.approx(np.mean(errors))
    assert float(row["tail_sd"]) == pytest.approx(np.std(errors, ddof=1))
    assert [row["learner"] for row in table(sweep / "report_files", "merges")] == ["dos-2"]


@pytest.mark.slow
def test_a_comparison_tests_pairs_and_warns_of_other_data(sweep, run, tmp_path):
    other = run(name="=1+1", examples=9000, learners="linear", generator={"seed": 3}).attrs[
        "folder"
    ]
    events: list[Event] = []
    dospa.write_report([sweep, other], tmp_path / "both.html", pdf=True, progress=events.append)
    files = tmp_path / "both_files"
    assert "differ in their data" in events[0].text
    assert "differ in their data" in (tmp_path / "both.html").read_text()
    assert (files / "confusion.pdf").read_bytes().startswith(b"%PDF")

    tests = {(row["first"], row["second"]): row for row in table(files, "paired_tests")}
    row = tests[f"{HOSTILE}: linear (average)", "'=1+1: linear (average)"]
    first, second = (
        wrong_answers(load_models(r, ["linear"])[0], "average") for r in (sweep, other)
    )
    counts = int(row["only_first_wrong"]), int(row["only_second_wrong"])
    assert counts == pytest.approx((np.sum(first & ~second), np.sum(second & ~first)), abs=1)
    assert float(row["p"]) == pytest.approx(binomtest(counts[0], sum(counts)).pvalue)
    assert r"\textless{}script\textgreater{}" in (files / "headline.tex").read_text()
    labels = ElementTree.parse(files / "cumulative_error.svg").getroot().itertext()
    assert f"{HOSTILE}: linear" in labels


def test_other_test_examples_with_the_same_labels_are_not_paired(sweep):
    results = dospa.load_results(sweep).isel(learner=[0])
    data = results.attrs["data"] | {"generator": None}
    own, other = (results.assign_attrs(data=data | {"identity": name}) for name in "ab")
    assert len(paired_tests(load_study([own, own])).rows) == 1
    assert not paired_tests(load_study([own, other])).rows


@pytest.mark.parametrize("stop_at", [0, 131_072])
def test_an_unfinished_run_has_a_report_that_says_so(run, tmp_path, stop_at):
    interrupt = interrupt_at(stop_at)
    with pytest.raises(KeyboardInterrupt):
        run(examples="5M", learners="linear", pairs="4-9", out=tmp_path / "run", progress=interrupt)
    dospa.write_report(tmp_path / "run")
    assert "is unfinished" in (tmp_path / "run" / "report.html").read_text()
    assert bool(
        table(tmp_path / "run" / "report_files", "headline")[0]["cumulative_error"]
    ) == bool(stop_at)


@pytest.mark.parametrize("mine", ["page.html", "page_files/headline.csv"])
def test_a_report_replaces_only_its_own_files(run, tmp_path, mine):
    folder = run(examples=100, learners="linear", pairs="4-9").attrs["folder"]
    (tmp_path / "page_files").mkdir()
    (tmp_path / mine).write_text("mine")
    with pytest.raises(dospa.DospaError, match="is not from a dospa report"):
        dospa.write_report(folder, tmp_path / "page.html")
    assert (tmp_path / mine).read_text() == "mine"


def test_names_stay_text_in_every_format():
    names = ["<script>x</script>", "=1+1", "50%_a&b", "-3", "[a|b]"]
    made = Table("t", "", [Column("name", "Name")], [[name] for name in names])
    assert made.csv().split() == ["name", "<script>x</script>", "'=1+1", "50%_a&b", "-3", "[a|b]"]
    assert r"50\%\_a\&b \\" in made.latex() and r"{[}a\textbar{}b] \\" in made.latex()
    assert "&lt;script&gt;" in made.markdown() and r"| \[a\|b\] |" in made.markdown()


@contextlib.contextmanager
def browser_page(width):
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        yield browser.new_page(viewport={"width": width, "height": 800})


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
@pytest.mark.parametrize("width", first_is_quick([1280, 360]))
def test_the_page_works_offline_in_a_browser(sweep, tmp_path, width):
    alone, trouble, requests = shutil.copy(sweep / "report.html", tmp_path), [], []
    with browser_page(width) as page:
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: trouble.append(problem))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"file://{alone}")
        drawn = page.eval_on_selector_all(
            "figure img", "all => all.filter(i => i.naturalWidth > 0).map(i => i.parentNode.id)"
        )
        assert sorted(drawn) == sorted(FIGURES)
        assert trouble == [] and [url for url in requests if url[:5] != "data:"] == [
            f"file://{alone}"
        ]
        assert page.inner_text("h1") == HOSTILE and page.locator("script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert all((sweep / "report_files" / f"{name}.svg").exists() for name in FIGURES)
    assert all(table(sweep / "report_files", name) for name in FIGURES)
