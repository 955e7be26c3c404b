import csv
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

import dospa
from tests.support import ROOT


@pytest.fixture
def project(tmp_path, monkeypatch):
    dospa.init(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def script(*arguments):
    return subprocess.check_output([sys.executable, *arguments], text=True, timeout=600)


def test_init_keeps_edited_files(project):
    (project / "pipelines" / "quick.toml").write_text("# mine")
    with pytest.raises(dospa.DospaError, match=r"quick\.toml already exists"):
        dospa.init(project)
    assert (project / "pipelines" / "quick.toml").read_text() == "# mine"


@pytest.mark.slow
def test_every_recipe_and_spec_runs(project, client):
    study = project / "pipelines/drift-study.toml"
    assert dospa.study(study, examples=2000, repeats=1, cluster=client).error.max() < 0.45
    for recipe in sorted(project.glob("data_prep/infimnist-*.toml")):
        store = dospa.generate(recipe=recipe, examples=2000, cluster=client)
        assert dospa.inspect(store)["examples"] == 2000
    for spec in sorted({*project.glob("pipelines/*.toml")} - {study}):
        results = dospa.run(spec, examples=2000, pairs="4-9", cluster=client, report=False)
        assert results.test_error.min() < 0.25


@pytest.mark.system
def test_the_scripts_do_their_jobs(project, client):
    assert "\n1: 116\n" in script(
        "data_prep/prepare.py", "data_prep/infimnist-2M.toml", "--examples=1k"
    )
    address = client.scheduler.address
    listed = script(
        "pipelines/all_pairs.py", "pipelines/quick.toml", "--examples=50k", "--scheduler", address
    )
    assert "4-9" in listed
    (folder,) = project.glob("runs/*")
    shown = script("pipelines/equivalent_models.py", folder, "dos-8", "data/infimnist-2M.zarr")
    itself, *means = map(float, re.findall(r"([\d.]+)%", shown))
    assert means[1::2] == [itself, itself] and min(means[0::2]) > 2 * itself
    stores = ["--stores", "data/infimnist-2M.zarr", "--cluster", address]
    rows = list(
        csv.DictReader(
            script("pipelines/batch_evaluate.py", "--runs", folder, *stores).splitlines()
        )
    )
    assert (
        float(rows[-1]["error"]) == dospa.inspect(folder)["learners"]["dos-8"]["test_error"]["tail"]
    )


@pytest.mark.system
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_job_from_another_folder(tmp_path, origin):
    uv = os.environ.get("UV") or shutil.which("uv")
    if not uv:
        pytest.skip("needs uv")
    if origin == "wheel":
        subprocess.run(
            [uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path], cwd=ROOT, check=True
        )
    requirement = next(tmp_path.glob("*.whl")) if origin == "wheel" else f"git+file://{ROOT}"
    subprocess.run(
        [uv, "venv", "--quiet", "--python", sys.executable, tmp_path / "env"], check=True
    )
    subprocess.run(
        [uv, "pip", "install", "-q", "--python", tmp_path / "env", requirement], check=True
    )
    command = tmp_path / "env" / "bin" / "dospa"
    subprocess.run([command, "init", "project"], cwd=tmp_path, check=True)
    assert (tmp_path / "project" / "cluster" / "slurm.toml").exists()
    printed = subprocess.check_output([command, "run", "--examples", "20k", "--json"], cwd=tmp_path)
    assert json.loads(printed)["learners"]["dos-8"]["test_error"]["average"] < 0.1


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and poppler")
def test_the_slides_figures_and_the_headline_table_compile_in_latex(project, run):
    results = run(examples="140k", learners="linear,dos-1,dos-4,dos-4/variant=sgd")
    assert len((project / "pipelines/slide_figures.py").read_text().splitlines()) < 40
    script("pipelines/slide_figures.py", results.attrs["folder"])
    for name in ("cumulative", "last", "averaged"):
        about = subprocess.check_output(["pdfinfo", f"paper/{name}.pdf"], text=True)
        assert re.search(r"Page size: +234 x", about)  # 3.25 inches
    latex = ["pdflatex", "-halt-on-error", "-output-directory", "paper"]
    log = subprocess.check_output([*latex, "pipelines/slide_figures.tex"], text=True)
    text = subprocess.check_output(["pdftotext", "paper/slide_figures.pdf", "-"], text=True)
    assert "Overfull" not in log and text.count("rank 4") == 4 and "sgd" not in text
    assert f"{results.test_error.sel(learner='dos-4', model='tail')[-1].item():.2%}" in text
