import ast
import re

import dospa
from tests.support import ROOT

LAYERS = [
    "cli",
    "api",
    "report",
    "estimators",
    "experiment",
    "cluster",
    "data",
    "learners",
    "kernels",
]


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


def test_imports_point_down_the_architecture_page():
    page = (ROOT / "docs" / "architecture.md").read_text()
    assert re.findall(r"^\| `(\w+)(?:/|\.py)` \|", page, re.MULTILINE) == LAYERS

    def depth(name):
        return LAYERS.index(name) if name in LAYERS else len(LAYERS)

    for path in (ROOT / "dospa").rglob("*.py"):
        layer = path.relative_to(ROOT / "dospa").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if (
                isinstance(node, ast.ImportFrom)
                and node.module.startswith("dospa.")
                and layer != "__main__"
            ):
                assert depth(node.module.split(".")[1]) >= depth(layer), (path, node.module)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
