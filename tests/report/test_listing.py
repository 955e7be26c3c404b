import csv
import json
import shutil

import pytest
from click.testing import CliRunner

import dospa
from dospa.cli.commands import dospa as command
from tests.support import interrupt_at


@pytest.fixture(scope="module")
def runs(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("runs")
    keys = {"data": "infimnist", "pairs": "4-9", "cluster": client, "report": False}
    dospa.run(name="=1+1", examples=3000, learners="linear,dos-2", out=folder / "a", **keys)
    features = {"kind": "pca", "components": 15}
    dospa.run(examples=2000, learners="linear", features=features, out=folder / "b", **keys)
    with pytest.raises(KeyboardInterrupt):
        dospa.run(examples="9M", out=folder / "c", progress=interrupt_at(1), **keys)
    (folder / "notes.txt").write_text("not a run")
    (folder / "other").mkdir()
    (folder / "other" / "run.json").write_text("{}")
    return folder


def test_each_learner_of_each_run_has_its_settings_and_errors(runs):
    table = dospa.list_runs(runs).set_index(["run", "learner"])
    assert list(table.index[:3]) == [("a", "linear"), ("a", "dos-2"), ("b", "linear")]
    final = dospa.load_results(runs / "a").sel(learner="dos-2").isel(point=-1, test_point=-1)
    row = table.loc["a", "dos-2"]
    assert (row.cumulative_error, row.model_sha256) == (final.cumulative_error, final.model_sha256)
    assert [row.error, row.error_last] == list(final.test_error.sel(model=["average", "last"]))
    assert (row.state, row.examples, row.pairs) == ("finished", 3000, "4-9")
    assert "rank=2" in row.options
    assert table.features["b", "linear"] == "pca/components=15"
    assert set(table.loc["c"].state) == {"unfinished"}


def test_a_lost_summary_changes_nothing_and_a_damaged_run_is_named(runs, tmp_path):
    copy = shutil.copytree(runs, tmp_path / "runs")
    (copy / "a" / "summary.json").unlink()
    (copy / "b" / "run.json").write_text('{"format": "dospa run", "format_version": 99}')
    with pytest.warns(dospa.DospaWarning, match="b is left out.*newer dospa"):
        table = dospa.list_runs(copy).drop(columns="folder")
    assert table.equals(dospa.list_runs([runs / "a", runs / "c"]).drop(columns="folder"))
    for folder, message in [("other", "no dospa run in"), ("absent", "does not exist")]:
        with pytest.raises(dospa.DospaError, match=message):
            dospa.list_runs(copy / folder)


@pytest.mark.parametrize("name", ["run.json", "results.zarr/zarr.json"])
def test_json_that_is_no_object_is_named(runs, tmp_path, name):
    copy = shutil.copytree(runs / "a", tmp_path / "a")
    (copy / name).write_text("[1]")
    with pytest.raises(dospa.DospaError, match=f"{name} is damaged: it is not a JSON object"):
        dospa.load_results(copy)


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(b""), lambda path: path.unlink()])
def test_damaged_results_give_way_to_the_models(runs, tmp_path, damage):
    copy = shutil.copytree(runs / "a", tmp_path / "a")
    damage(copy / "results.zarr" / "cumulative_error" / "c" / "0" / "0")
    with pytest.warns(dospa.DospaWarning, match="results.zarr is damaged"):
        found = dospa.load_results(copy)
    assert found.cumulative_error.equals(dospa.load_results(runs / "a").cumulative_error)


def test_the_command_prints_text_csv_and_json(runs):
    def printed(*flags):
        return (
            CliRunner().invoke(command, ["list", str(runs), *flags], catch_exceptions=False).stdout
        )

    table = dospa.list_runs(runs)
    shared, _, rows = printed().partition("\n\n")
    assert "4-9" in shared and "4-9" not in rows and "pca/components=15" in rows
    assert rows.splitlines()[1].endswith(f"{table.error[0]:.2%}")
    first = next(csv.DictReader(printed("--csv").splitlines()))
    assert (first["name"], float(first["error"])) == ("'=1+1", table.error[0])
    assert [row["name"] for row in json.loads(printed("--json"))[1:3]] == ["=1+1", None]
