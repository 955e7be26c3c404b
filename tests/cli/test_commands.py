import json
import subprocess
import sys
from pathlib import Path

import pytest

import dospa
from dospa.cli import main
from tests.support import dospa_command, files_of


@pytest.fixture
def refused(tmp_path, monkeypatch, capsys):
    """Run a command in this process, and return its one line of complaint."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def refused(*arguments):
        before = files_of(tmp_path), sorted(tmp_path.rglob("*"))
        monkeypatch.setattr(sys, "argv", ["dospa", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert stop.value.code and not out and len(err.splitlines()) == 1
        assert (files_of(tmp_path), sorted(tmp_path.rglob("*"))) == before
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
    result = dospa_command(
        "run", "spec.toml", "--examples", "10M", "--dry-run", "--json", cwd=tmp_path
    )
    plan = json.loads(result.stdout)
    assert (plan["examples"], plan["learners"], plan["useful_workers"]) == (10**7, ["dos-8"], 45)
    assert 2e9 < plan["store_bytes"] < 2.2e9 and 0 < plan["worker_memory_bytes"] < 1e9
    assert [path.name for path in tmp_path.iterdir()] == ["spec.toml"]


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


def test_a_dry_run_also_shows_a_plan_that_does_not_fit(tmp_path):
    plan = dospa.dry_run(examples="9e9", out=tmp_path / "run")
    assert plan["store_bytes"] > 1e12 and "not enough space" in plan["warning"]


def test_a_learner_in_the_working_directory_is_found(tmp_path):
    (tmp_path / "mine.py").write_text("from dospa.learners.linear import Linear as Mine")
    command = [Path(sys.executable).with_name("dospa"), "run", "--learners=mine:Mine", "--dry-run"]
    assert "mine:Mine" in subprocess.check_output(command, cwd=tmp_path, text=True)
