"""The manual: its commands and code are taken from the pages themselves, and run."""

import csv
import json
import os
import re
import shlex
import shutil
import site
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import dospa
from dospa.settings import read_toml
from tests.support import ROOT

README, DOCS = ROOT / "README.md", ROOT / "docs"
FENCE = re.compile(r"^```(.*)\n((?s:.*?))^```$", re.MULTILINE)
POINTS = 0.15  # how far a printed error may be from the page's: CPUs differ in the last bits

# Each command of the README, by the test that runs it.
DEFAULT_JOB = "uv run dospa run"
THE_TESTS = "uv run --all-extras pytest"
OWN_FILE = "uv run dospa run --data data_prep/shapes.csv --label shape"
FULL_SIZE = (
    "uv run dospa generate data_prep/infimnist-100M.toml",
    "uv run dospa run pipelines/published-100M.toml",
)
INSTALL = "pip install ."


class Block(NamedTuple):
    language: str
    text: str
    file: str | None  # a block that starts with a name such as `# a.toml` is a file to save


def blocks_of(page):
    found = []
    for language, text in FENCE.findall(page.read_text()):
        named = re.match(r"# (\w+\.\w+)\n", text)
        found.append(Block(language, text[named.end() :] if named else text, named and named[1]))
    return found


def errors_in(text):
    """The table of errors that a run prints, by learner and column."""
    (_, *columns), *rows = map(
        str.split, re.search(r"^learner .*\n(.+%\n)+", text, re.MULTILINE)[0].splitlines()
    )
    return {
        (name, column): float(cell.removesuffix("%"))
        for name, *cells in rows
        for column, cell in zip(columns, cells, strict=True)
    }


def bash(script, folder, **variables):
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        cwd=folder,
        env=os.environ | {key: str(value) for key, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def uv(monkeypatch):
    """`uv run` uses the environment of these tests from any folder, and does not change it."""
    program = os.environ.get("UV") or shutil.which("uv")
    if not program:
        pytest.skip("needs uv")
    monkeypatch.setenv("PATH", str(Path(program).parent), prepend=os.pathsep)
    monkeypatch.setenv("UV_PROJECT", str(ROOT))
    monkeypatch.setenv("UV_PROJECT_ENVIRONMENT", sys.prefix)
    monkeypatch.setenv("UV_NO_SYNC", "1")
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)


@pytest.fixture
def clone(tmp_path, uv):
    """A folder with what the pages use of a clone, so that their runs stay out of the real one."""
    dospa.init(tmp_path / "clone")
    (tmp_path / "clone" / ".venv").symlink_to(sys.prefix)
    return tmp_path / "clone"


@pytest.mark.parametrize("page", [README, DOCS / "tutorial.md"], ids=lambda page: page.name)
def test_no_code_escapes_the_tests(page):
    assert not re.search(r"\n\n(    |\t)| ```|~~~", FENCE.sub("", page.read_text()))
    kinds = {"sh", "text"} if page == README else {"sh", "text", "python"}
    assert {block.language for block in blocks_of(page) if not block.file} <= kinds


def test_every_command_of_the_readme_has_a_test():
    shell = "".join(block.text for block in blocks_of(README) if block.language == "sh")
    commands = [line.partition("#")[0].strip() for line in shell.splitlines()]
    assert commands == [DEFAULT_JOB, THE_TESTS, OWN_FILE, *FULL_SIZE, INSTALL]


@pytest.mark.slow
def test_the_default_job_prints_the_errors_of_the_readme(clone):
    printed = bash(DEFAULT_JOB, clone)
    (shown,) = (block.text for block in blocks_of(README) if block.language == "text")
    assert errors_in(printed) == pytest.approx(errors_in(shown), abs=POINTS)
    (report,) = clone.glob("runs/*/report.html")
    assert printed.startswith("2,000,000 examples") and str(report) in printed
    assert dospa.inspect(report.parent)["pairs"] == 45


@pytest.mark.slow
def test_a_file_needs_only_its_label(clone):
    printed = bash(OWN_FILE, clone)
    assert float(re.search(r"Its test error is (.+)%", printed)[1]) < 10
    assert len(list(clone.glob("runs/shapes-*/report.html"))) == 1


@pytest.mark.slow
def test_the_readme_finds_the_tests(uv):
    listed = bash(f"{THE_TESTS} --collect-only -q", ROOT)
    for file in (ROOT / "tests").rglob("test_*.py"):
        assert f"{file.relative_to(ROOT)}::" in listed


@pytest.mark.slow
def test_the_full_experiment_trains_the_learners_of_the_headline(clone):
    _, printed = (bash(f"{command} --examples 6k", clone) for command in FULL_SIZE)
    headline = re.search(r"^\| 100M examples.*", README.read_text(), re.MULTILINE)[0]
    averages = {name: e for (name, model), e in errors_in(printed).items() if model == "average"}
    assert tuple(averages) == dospa.Spec.load(clone / "pipelines" / "published-100M.toml").learners
    assert [name for name in averages if "variant" not in name] == re.findall(r"`(.+?)`", headline)
    assert max(averages.values()) < 30
    assert (clone / "runs" / "published-100M" / "report.html").exists()


def test_the_headline_is_that_of_the_published_run():
    summary = json.loads((DOCS / "published" / "summary.json").read_text())
    learners = {name: own for name, own in summary["learners"].items() if "variant" not in name}
    rows = {
        "100M examples, 45 pairs": [f"`{name}`" for name in learners],
        "Cumulative error": [f"{own['cumulative_error']:.2%}" for own in learners.values()],
        "Test error of `average`": [f"{o['test_error']['average']:.2%}" for o in learners.values()],
    }
    for title, cells in rows.items():
        assert f"| {title} | {' | '.join(cells)} |" in README.read_text()
    by_gradient = (own for name, own in summary["learners"].items() if name not in learners)
    cells = " | ".join(f"{own['test_error']['average']:.2%}" for own in by_gradient)
    assert f"gradient step | | {cells} |" in README.read_text()

    page = (DOCS / "published-experiment.md").read_text()
    for name, own in summary["learners"].items():
        errors = own["cumulative_error"], *own["test_error"].values()
        assert f"| `{name}` | {' | '.join(f'{error:.2%}' for error in errors)} |" in page


@pytest.mark.system
def test_pip_installs_the_command(tmp_path, uv):
    """The new environment borrows the dependencies, which `test_starter.py` installs afresh."""
    bash(f"uv venv --quiet --seed --python {shlex.quote(sys.executable)} env", tmp_path)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    bash(f'source "$NEW/bin/activate"; {INSTALL}', ROOT, NEW=tmp_path / "env")
    assert (packages / "dospa" / "starter_files" / "pipelines" / "quick.toml").exists()
    assert "dos-8" in bash("env/bin/dospa run --dry-run", tmp_path)


def follow(blocks, folder, outputs):
    """Do what a reader would, in one shell. Returns what each block printed."""
    script = []
    for number, (language, text, file) in enumerate(blocks):
        if file:
            text = f"printf %s {shlex.quote(text)} > {file}"
        elif language == "python":
            text = f"python -c {shlex.quote(text)}"
        elif language == "text":
            text = ":"
        script.append(f'{{ {text}\n}} > "$OUTPUTS/{number}"')
    outputs.mkdir()
    bash("\n".join(script), folder, OUTPUTS=outputs)
    return [(outputs / str(number)).read_text() for number in range(len(blocks))]


@pytest.mark.slow
def test_the_tutorial_does_what_it_says(clone, tmp_path):
    blocks = blocks_of(DOCS / "tutorial.md")
    blocks.insert(1, next(b for b in blocks_of(DOCS / "python.md") if b.file == "perceptron.py"))
    printed = follow(blocks, clone, tmp_path / "outputs")
    folder = tmp_path / "dospa-tutorial"

    def output_of(words):
        (found,) = (out for block, out in zip(blocks, printed, strict=True) if words in block.text)
        return found

    # Output on the page is that of the block before it.
    for block, real in zip(blocks[1:], printed, strict=False):
        if block.language == "text" and not block.file:
            if "%" in block.text:
                assert errors_in(real) == pytest.approx(errors_in(block.text), abs=POINTS)
            else:
                assert real == block.text

    first, extended = (errors_in(output_of(f"--examples {n}")) for n in ("100k", "200k"))
    assert extended["dos-8", "cumulative"] < first["dos-8", "cumulative"]
    assert errors_in(output_of("dospa inspect")) == extended
    assert (folder / "runs" / "first" / "report.html").exists()

    sweep = {name for name, _ in errors_in(output_of("--dry-run"))}
    assert len(sweep) == 6 and "dos-4/seed=1" in sweep

    figures = folder / "paper" / "report_files"
    for drawing in figures.glob("*.svg"):
        assert drawing.with_suffix(".pdf").exists() and drawing.with_suffix(".csv").exists()
    numbers = (figures / "cumulative_error.csv").read_text()
    assert "Linear PA" in numbers and "Rank 8" in numbers and "dos-2" not in numbers
    assert (folder / "paper" / "errors.pdf").read_bytes().startswith(b"%PDF")
    assert "Rank 8" in output_of("dospa.figure_data")

    with (folder / "runs.csv").open() as file:
        listed = [row["learner"] for row in csv.DictReader(file)]
    assert len(listed) == 3 + 6 + 3 and sweep < set(listed)
    assert all(name in output_of("dospa list") for name in listed)
    assert "Perceptron" in (folder / "paper/study/report_files/error.tex").read_text()
    assert "on 3 data sets" in output_of("dospa study")


def run_python_page(page, folder, monkeypatch):
    """Returns the names that its programs define."""
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    names = {}
    for block in blocks_of(page):
        if block.file:
            (folder / block.file).write_text(block.text)
        else:
            exec(block.text, names)
    return set(names)


@pytest.mark.slow
def test_the_python_page_runs(tmp_path, monkeypatch):
    assert {"mine", "rings"} <= run_python_page(DOCS / "python.md", tmp_path, monkeypatch)


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^\.\. auto\w+:: dospa\.(\w+)$", (DOCS / "api.md").read_text(), re.M)
    assert sorted(listed) == sorted(dospa.__all__)


def test_every_spec_key_is_described():
    table = (DOCS / "runs.md").read_text().partition("## Spec keys")[2].partition("\n## ")[0]
    cells = " ".join(re.findall(r"^\| (`.+?) \|", table, re.MULTILINE))
    assert set(re.findall(r"`(\w+)[\w.]*`", cells)) == set(dospa.Spec.model_fields)


def test_the_map_follows_the_layers():
    page = (DOCS / "developing.md").read_text()
    layers = read_toml(ROOT / "pyproject.toml")["tool"]["importlinter"]["contracts"][0]["layers"]
    folders = [name for layer in layers for name in layer.split(" | ")]
    folders = [name for name in folders if (ROOT / "dospa" / name).is_dir()]
    assert re.findall(r"^\| `(\w+)/` \|", page, re.MULTILINE) == folders


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in [README, ROOT / "CHANGELOG.md", *DOCS.glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or anchor in anchors_of(target), (page, path, anchor)


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+\]\(docs/(.+)\) \|", README.read_text(), re.MULTILINE)
    assert {*listed, "index.md"} == {page.name for page in DOCS.glob("*.md")}
