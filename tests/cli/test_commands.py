import json
import logging
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import dospa
from dospa.cli import main
from dospa.report.page.provenance import repeat_command
from tests.cluster import saboteurs
from tests.support import ROOT, dospa_command, files_of


@pytest.fixture
def refused(tmp_path, monkeypatch, capsys, small_disk):
    """Run a command in this process, and return its one line of complaint."""
    monkeypatch.chdir(tmp_path)
    for process_wide in (
        "signal.signal",
        "gc.set_threshold",
        "gc.freeze",
    ):
        monkeypatch.setattr(process_wide, lambda *_: None)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def refused(*arguments):
        before = files_of(tmp_path), sorted(tmp_path.rglob("*"))
        monkeypatch.setattr(sys, "argv", ["dospa", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert stop.value.code and not out and len(err.splitlines()) == 1
        assert (files_of(tmp_path), sorted(tmp_path.rglob("*"))) == before
        assert logging.root.manager.disable == logging.NOTSET
        return err

    return refused


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run --exampels 5", "--exampels"),
        ("run --examples lots", "'lots' is not a count"),
        ("run --examples 1.5", "'1.5' is not a count"),
        ("run --examples nan", "'nan' is not a count"),
        ("run --examples 1e999999", "at most 1e12"),
        ("run --examples 0", "examples"),
        ("run --examples 9e9", "not enough space"),
        ("run --learners liner", "unknown learner 'liner'; did you mean 'linear'"),
        ("run --learners dos-0", "rank"),
        ("run --learners dos-99999", "rank"),
        ("run --learners dos-8,dos", "dos-8 is listed twice"),
        ("run --learners linear/c=0.1", "add variant"),
        ("run --learners dos-8/ranck=2", "unknown key 'ranck'"),
        ("run --learners no.such:Thing", "cannot import"),
        ("run --learners json:JSONDecoder", "not a subclass"),
        ("run --learners dos-8/seed", "write each option once"),
        ("run --learners dos-8/rank=2", "rank twice"),
        ("run --learners dos-8/order=x", "order"),
        ("run --set passes", "KEY=VALUE"),
        ("run --set pairs=[4-9", "KEY=VALUE"),
        ("run --set report=false", "unknown key 'report'"),
        ("run --set evaluation.every=2", "evaluation: unknown key 'every'"),
        ("run --set seed.x=2", "seed"),
        ("run --seed 1 --set seed=2", "both"),
        ("run --data no.such:Thing", "cannot import the source"),
        ("run --features sift", "unknown features 'sift'"),
        ("run --pairs 4-4", "'4-4' does not name two different classes"),
        ("run --seed -1", "seed"),
        ("run --workers 0", "number of workers"),
        ("run --workers 2 --cluster x.toml", "not both"),
        ("run --data absent.zarr", "absent.zarr does not exist"),
        ("run absent.toml", "cannot read absent.toml"),
        ("generate --examples 5", "--out"),
        ("generate --out new.zarr", "--examples"),
        ("inspect absent", "does not exist"),
        ("report absent", "does not exist"),
        ("evaluate absent", "--data"),
    ],
)
def test_bad_input_gets_one_message(refused, command, cause):
    assert cause in refused(*command.split())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("exampels = 5", "spec.toml: unknown key 'exampels'; did you mean 'examples'"),
        ("[evaluation]\nevery = 2", "evaluation: unknown key 'every'"),
        ("learners = []", "at least one"),
        ("[[learners]]\nrank = 2", "kind"),
        ("examples = 2M", "not valid TOML"),
        ("examples = true", "not a count"),
    ],
)
def test_a_bad_spec_gets_one_message(refused, tmp_path, text, cause):
    (tmp_path / "spec.toml").write_text(text)
    assert cause in refused("run", "spec.toml")


def test_more_examples_than_the_store_holds_are_refused(refused, store):
    assert "holds 70,001" in refused("run", "--data", store, "--examples", "1M")


@pytest.mark.parametrize("command", ["run", "generate"])
@pytest.mark.parametrize("out", ["mine", "mine/notes.txt"])
def test_other_peoples_files_are_left_alone(refused, tmp_path, command, out):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("keep")
    assert "is not a dospa" in refused(command, "--examples", 100, "--out", out)


def test_a_dry_run_shows_the_needs_and_writes_nothing(tmp_path):
    (tmp_path / "spec.toml").write_bytes(b'\xef\xbb\xbfexamples = 1e8\r\nlearners = "dos-8"\r\n')
    flags = ["--examples", "10M", "--workers", "2", "--dry-run", "--json"]
    result = dospa_command("run", "spec.toml", *flags, cwd=tmp_path)
    plan = json.loads(result.stdout)
    assert (plan["examples"], plan["learners"], plan["useful_workers"]) == (10**7, ["dos-8"], 45)
    assert 3.1e9 < plan["store_bytes"] < 3.2e9 and 0 < plan["worker_memory_bytes"] < 1e9
    assert [path.name for path in tmp_path.iterdir()] == ["spec.toml"]


@pytest.mark.slow
def test_the_job_runs_from_the_command_line_and_again_from_its_results(tmp_path):
    command = ["run", "--examples", "3k", "--learners", "linear,dos-2", "--pairs", "4-9"]
    first = dospa_command(*command, cwd=tmp_path)
    assert first.returncode == 0, first.stderr
    assert "Training: 3,000 of 3,000" in first.stderr and "dos-2" in first.stdout
    (folder,) = (tmp_path / "runs").iterdir()
    assert (folder / "report.html").exists()
    again = dospa_command(*command, "--json", cwd=tmp_path)
    assert "already complete" in again.stderr
    assert json.loads(again.stdout) == json.loads((folder / "summary.json").read_text())


def test_help_loads_no_heavy_library():
    code = (
        "import sys, dospa.cli.commands; print({'numpy', 'dask', 'pydantic'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_dry_run_also_shows_a_plan_that_does_not_fit(tmp_path, small_disk):
    plan = dospa.dry_run(examples="9e9", out=tmp_path / "run")
    assert plan["store_bytes"] > 1e12 and "not enough space" in plan["warning"]


def test_a_learner_in_the_working_directory_is_found(tmp_path):
    (tmp_path / "mine.py").write_text("from dospa.learners.pa.linear import Linear as Mine")
    command = [Path(sys.executable).with_name("dospa"), "run", "--learners=mine:Mine", "--dry-run"]
    assert "mine:Mine" in subprocess.check_output(command, cwd=tmp_path, text=True)


@pytest.mark.slow
def test_set_reaches_every_key_and_the_report_repeats_it(tmp_path, client):
    (tmp_path / "base.toml").write_text('features = "pca"\n[evaluation]\nshortest = 512')
    settings = ["features.components=7", "evaluation.per_doubling=2", "name=2024", "examples=2k"]
    settings += ['learners=[{kind="dos", rank=[1, 2]}]', "generator.seed=3", "validation=100"]
    settings += ["pairs=4-9", "data=infimnist", f"cluster={client.scheduler.address}"]
    flags = [word for setting in settings for word in ("--set", setting)]
    done = dospa_command("run", "base.toml", *flags, "--out", "first", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    spec = dospa.load_results(tmp_path / "first").attrs["spec"]
    assert (spec["features"]["kind"], spec["features"]["components"]) == ("pca", 7)
    assert spec["evaluation"] == {"per_doubling": 2, "shortest": 512}
    assert (spec["name"], spec["learners"]) == ("2024", ["dos-1", "dos-2"])

    _, *again = shlex.split(repeat_command(spec))
    done = dospa_command(*again, "--set=name=2024", "--out", "first", cwd=tmp_path)
    assert "already complete" in done.stderr


@pytest.mark.slow
def test_a_failed_learner_sets_the_exit_status_and_debug_shows_where(tmp_path, client):
    learners = f"linear,{saboteurs.name(saboteurs.Failing)}"
    command = ["run", "--data=infimnist", "--examples=200k", "--pairs=4-9", "--learners", learners]
    command += ["--out", tmp_path / "run", "--cluster", client.scheduler.address]
    client.run(saboteurs.mend, False)
    plain, debug = (dospa_command(*first, *command, cwd=ROOT) for first in ([], ["--debug"]))
    assert (plain.returncode, debug.returncode) == (1, 1)
    assert "Failing (failed)" in plain.stdout and "Traceback" not in plain.stderr
    assert re.search(r"^Error: training .*KeyError: 'no such luck'.*--out", plain.stderr, re.M)
    assert re.search(r'saboteurs.py", line \d+, in strike', debug.stderr)


@pytest.mark.slow
def test_debug_shows_the_traceback_of_a_task_and_of_a_refusal(tmp_path, client):
    (tmp_path / "spec.toml").write_text("examples = 2M")
    assert "TOMLDecodeError" in dospa_command("--debug", "run", tmp_path / "spec.toml").stderr
    source = f"{saboteurs.__name__}:BrokenSource"
    where = ["--out", tmp_path / "run", "--cluster", client.scheduler.address]
    done = dospa_command("--debug", "run", "--data", source, *where, cwd=ROOT)
    assert done.returncode == 1 and ", in examples" in done.stderr


def test_a_warning_is_one_line(tmp_path):
    (tmp_path / "a.csv").write_text("label,a\n" + "1,5\n2,6\n" * 9 + "1,5")
    done = dospa_command("import", "--train", "a.csv", "--out", "store", cwd=tmp_path)
    (line,) = (line for line in done.stderr.splitlines() if "line ending" in line)
    assert line.startswith("Warning: a.csv, line 20")


def test_a_small_run_never_loads_distributed(tmp_path):
    script = (
        "import sys, dospa; dospa.run(examples=2000, learners='linear', report=False);"
        " print('distributed' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).strip() == b"False"
