import os
import pty
import re
import subprocess
from types import SimpleNamespace

import nbformat
import pytest
from nbclient import NotebookClient

import dospa
from dospa.cli import progress as displays
from dospa.progress import Event, Standing
from dospa.runs.engine.pace import Pace
from dospa.runs.planning import make_plan
from dospa.watching import Stage, Watch
from tests.support import DOSPA, ROOT


def training(done, standings):
    return Event("Training", done, 100, standings=standings)


@pytest.mark.parametrize("pairs", [None, "4-9,3-5"])
def test_events_carry_the_errors_that_the_results_have(run, pairs):
    events = []
    keys = {"examples": 70_000, "learners": "linear,dos-1", "pairs": pairs}
    results = run(progress=events.append, checkpoint_seconds=0, **keys)  # a segment per test point
    assert all(len(event) == 3 for event in events)
    calibrated = 70_000 - 8192
    events = [event for event in events if event.standings and event.done != calibrated]
    assert [event.done for event in events] == [4096, 8192, 16_384, 32_768, 65_536, 70_000]
    for event in events:
        then = results.sel(point=event.done, test_point=event.done, model="average")
        columns = then.learner, then.cumulative_error, then.default_model, then.test_error
        assert event.standings == list(zip(*(column.values for column in columns), strict=True))


def test_the_time_left_follows_the_latest_pace():
    stage = Stage()
    stage.advance(Event("", 500, 10_000), now=0)  # a resumed run
    assert stage.seconds_left is None
    for second in range(1, 61):
        stage.advance(Event("", stage.done + (1 if second <= 30 else 100), 10_000), second)
    assert stage.seconds_left == pytest.approx((10_000 - 3530) / 100)
    assert str(stage) == "3,530 of 10,000, about 65 s left"
    stage.advance(Event("", 3000, 10_000), 61)  # back to a checkpoint
    assert stage.seconds_left is None


def test_the_time_left_counts_test_points_apart():
    """With a second for each block and five for each test point, the first estimate is exact."""
    plan = make_plan(dospa.Spec(data="infimnist", examples=2**22, learners="linear"))
    pace, stage, now, estimates = Pace(plan), Stage(), 0, {}
    placement = SimpleNamespace(assignments=["a task"], threads=["a worker"])
    stage.advance(Event("Training", 0, 2**22, work=(0, 0)), now)
    for stop in range(2**16, 2**22 + 1, 2**16):
        segment = pace.next_segment(stop - 2**16, stop)
        timing = SimpleNamespace(in_stream=1, in_tests=5 * len(segment.tests), in_copying=0)
        pace.observe(segment, SimpleNamespace(timings=[timing]), placement)
        now += 1 + 5 * (stop in plan.scoring_grid)
        work = pace.spent, pace.spent + pace.seconds(stop, 2**22)
        stage.advance(Event("Training", stop, 2**22, work=work), now)
        estimates[now] = stage.seconds_left
    ends = [then + left for then, left in estimates.items() if left]
    assert ends == pytest.approx([now] * 62)


def test_a_slow_first_step_does_not_set_the_pace():
    stage = Stage()
    for done, now in [(0, 0), (10, 15), (20, 16)]:
        stage.advance(Event("", done, 100), now)
    assert stage.seconds_left == pytest.approx(8)


def test_a_large_sweep_shows_its_best():
    watch = Watch()
    watch(training(1, [Standing(f"n{k}", 1 / k, "average", None) for k in range(1, 101)]))
    header, first, *rest = watch.table()
    assert (header[0], first[:3], len(rest)) == (
        "best 16 of 100 learners",
        ["n100", "1.00%", "-"],
        15,
    )


def test_a_log_gets_the_errors_now_and_then(capsys, monkeypatch):
    monkeypatch.setattr(displays, "_LOG_SECONDS", 0)
    with displays.showing_progress() as show:
        for done in (10, 20, 100):
            show(training(done, [Standing("linear", 0.0358, "average", 0.06)]))
    lines = [line.split() for line in capsys.readouterr().err.splitlines()]
    assert lines.count(["linear", "3.58%", "6.00%", "average"]) == 1


@pytest.mark.slow
def test_a_terminal_shows_errors_and_the_time_left(tmp_path):
    ours, theirs = pty.openpty()
    command = [*DOSPA, "run", "--data", "infimnist", "--examples", "3M", "--learners", "dos-8"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, cwd=tmp_path, stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):  # a terminal ends with an error, not with an empty read
            while True:
                shown += os.read(ours, 65536)
    assert process.returncode == 0
    assert re.search(rb"of 3,000,000, about \d+ (s|min) left", shown)
    assert re.search(rb"dos-8 +\d\.\d\d% +\d\.\d\d% +average", shown)


@pytest.mark.slow
def test_the_notebook_runs_and_shows_a_bar_and_tables(tmp_path):
    notebook = nbformat.read(ROOT / "pipelines" / "first_run.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell('results.sel(learner="linear")'))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    _, (bar,), (table,), (figure,), _, (runs,), (one,) = outputs
    assert '<progress value="200000" max="200000">' in bar.data["text/html"]
    error = dospa.inspect(tmp_path / "runs/notebook")["learners"]["dos-8"]["test_error"]["tail"]
    assert f"<td>{error:.2%}</td></tr></tbody>" in "".join(table.data["text/html"].split())
    assert "image/png" in figure.data and "dos-8" in runs.data["text/html"]
    assert "xarray.Dataset" in one.data["text/html"] and "<td>" not in one.data["text/html"][:300]
