import re
import shutil
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import dospa
from dospa.report import of_run
from tests.report.support import browser_page, table
from tests.support import interrupt_at

KEYS = {"learners": "linear", "pairs": "4-9", "checkpoint_seconds": 0, "report": True}
KEYS |= {"report_seconds": 0, "evaluation": {"per_doubling": 1}}
RELOADS = 'http-equiv="refresh"'


class Waiting(ThreadPoolExecutor):
    """Holds up training until each page is drawn, so that no checkpoint is skipped."""

    def submit(self, *arguments):
        wait([future := super().submit(*arguments)])
        return future


@pytest.mark.slow
def test_the_report_follows_the_run_and_then_stands_still(run, tmp_path, monkeypatch):
    monkeypatch.setattr(of_run, "ThreadPoolExecutor", Waiting)
    page, seen = tmp_path / "run" / "report.html", {}

    def look(event):
        if page.exists():
            saved = re.search(r"had saved ([\d,]+) of 140,000", text := page.read_text())[1]
            seen[saved] = RELOADS in text, table(page.parent / "report_files", "test_error")[-1]

    results = run(examples=140_000, out=page.parent, progress=look, **KEYS)
    assert seen.pop("112,000") == seen["65,536"]  # training stops there to calibrate
    assert list(seen) == [f"{2**power:,}" for power in range(12, 18)]
    errors = results.test_error.sel(model="average").values[0, :-1].tolist()
    assert [(reloads, float(row["test_error"])) for reloads, row in seen.values()] == [
        (True, error) for error in errors
    ]
    assert RELOADS not in page.read_text() and "still going" not in page.read_text()


@pytest.mark.slow
def test_a_stopped_extension_leaves_the_finished_report(run, tmp_path):
    out = tmp_path / "run"
    run(examples=9000, out=out, **KEYS)
    before = (out / "report.html").read_text()
    with pytest.raises(KeyboardInterrupt):
        run(examples="9M", out=out, progress=interrupt_at(100_000), **KEYS)
    assert (out / "report.html").read_text() == before


def test_a_report_that_cannot_be_written_does_not_stop_the_training(run, tmp_path):
    out = tmp_path / "run"

    def intrude(event):
        if event.text == "Training":
            (out / "report.html").write_text("mine")

    refused = pytest.raises(dospa.DospaError, match="not from a dospa report")
    with refused, pytest.warns(dospa.DospaWarning, match="will not follow this run"):
        run(examples=70_000, out=out, progress=intrude, **KEYS)
    assert dospa.inspect(out)["complete"] and (out / "report.html").read_text() == "mine"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_an_open_page_comes_to_show_the_finished_run(run, tmp_path):
    file = tmp_path / "run" / "report.html"
    with browser_page(1280) as page:

        def open_it(event):
            if event.text.startswith("The report so far"):
                page.goto(file.as_uri())
                assert "still going" in page.inner_text(".note")

        run(examples=70_000, out=file.parent, progress=open_it, **KEYS)
        assert page.url == file.as_uri()
        page.get_by_text("still going").wait_for(state="detached", timeout=60_000)
        page.get_by_role("heading", name="Data and weights").wait_for()
