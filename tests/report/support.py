"""What the tests of reports share."""

import contextlib
import csv
import shutil

HOSTILE = "<script>alert(1)</script> 50%_a&b $x$"
FIGURES = """cumulative_error recent_error aggressive_updates test_error test_error_linear
test_error_dos-1 test_error_dos-2 error_by_rank error_by_time pair_map confusion misread
pair_cumulative_error pair_test_error samples factors measure_hinge_loss measure_step_size
measure_weight_norm reliability""".split()  # noqa: SIM905


def table(folder, name):
    with (folder / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@contextlib.contextmanager
def browser_page(width):
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        yield browser.new_page(viewport={"width": width, "height": 800})
