import csv
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.stats import binomtest

import dospa
from dospa.data.infimnist import mnist
from dospa.models.select import load_models
from dospa.progress import Event
from dospa.report.table import Column, Table
from tests import reference
from tests.report.conftest import HOSTILE

FIGURES = """cumulative_error recent_error aggressive_updates test_error test_error_1 test_error_2
test_error_3 error_by_rank error_by_time pair_map confusion misread pair_cumulative_error
pair_test_error samples factors measure_1 measure_2 measure_3""".split()  # noqa: SIM905


def table(folder, name):
    with (folder / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def wrong_answers(saved, model):
    scores = reference.scores(saved.models[model], reference.rows(mnist.images("test")))
    return reference.vote(scores, saved.pairs) != mnist.labels("test")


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


def test_seeds_show_their_mean_and_spread(sweep):
    errors = [float(row["tail"]) for row in table(sweep / "report_files", "headline")[2:]]
    (row,) = table(sweep / "report_files", "repeats")
    assert float(row["tail_mean"]) == pytest.approx(np.mean(errors))
    assert float(row["tail_sd"]) == pytest.approx(np.std(errors, ddof=1))
    assert [row["learner"] for row in table(sweep / "report_files", "merges")] == ["dos-2"]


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


@pytest.mark.parametrize("stop_at", [0, 131_072])
def test_an_unfinished_run_has_a_report_that_says_so(run, tmp_path, stop_at):
    def interrupt(event):
        if event.text == "Training" and event.done >= stop_at:
            raise KeyboardInterrupt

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


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_works_offline_in_a_browser(sweep, tmp_path, width):
    from playwright.sync_api import sync_playwright

    alone = shutil.copy(sweep / "report.html", tmp_path)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page, trouble, requests = browser.new_page(viewport={"width": width, "height": 800}), [], []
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
