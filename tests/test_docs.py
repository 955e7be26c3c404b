import re

import dospa
from dospa.settings import read_toml
from tests.support import ROOT


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    page, names = (ROOT / "docs" / "python.md").read_text(), {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        if file := re.match(r"# (\w+\.py)\n", code):
            (tmp_path / file[1]).write_text(code)
        else:
            exec(code, names)
    assert "mine" in names
    assert [name for name in dospa.__all__ if not re.search(rf"`(dospa\.)?{name}`", page)] == []


def test_the_map_follows_the_layers():
    page = (ROOT / "docs" / "developing.md").read_text()
    layers = read_toml(ROOT / "pyproject.toml")["tool"]["importlinter"]["contracts"][0]["layers"]
    folders = [name for layer in layers for name in layer.split(" | ")]
    folders = [name for name in folders if (ROOT / "dospa" / name).is_dir()]
    assert re.findall(r"^\| `(\w+)/` \|", page, re.MULTILINE) == folders


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
