"""The HTML of a report, and the files of its figures and tables."""

import base64
import hashlib
import re
from contextlib import suppress
from dataclasses import replace

import jinja2

from dospa.report.figures.canvas import WIDTH, house_style, render_figure
from dospa.report.page import lead
from dospa.report.page.notes import notes
from dospa.report.page.provenance import repeat_command
from dospa.report.page.sections import sections
from dospa.report.results.selection import NothingToShowError, Selection

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("dospa.report.page", ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


def _file_stem(name: str) -> str:
    """A name that LaTeX and every file system take. If that loses much, a digest tells it apart."""
    stem = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
    if re.fullmatch(r"[a-z0-9_/=.-]{1,100}", name):
        return stem
    return f"{stem[:60]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def render(
    selection: Selection, assets: str, is_running: bool, width: float = WIDTH, pdf: bool = False
) -> tuple[str, dict[str, bytes]]:
    """The page, and the files that go in the folder `assets` beside it."""
    files: dict[str, bytes] = {}
    shown = []
    with house_style(width, embeds_fonts=pdf):
        for section in sections(selection):
            drawings, table = {}, None
            for name, draw in section.figures.items():
                with suppress(NothingToShowError):
                    stem = _file_stem(name)
                    drawings[stem], contents = render_figure(draw, selection, width, pdf)
                    files |= {f"{stem}.{suffix}": contents[suffix] for suffix in contents}
            with suppress(NothingToShowError):
                if section.table and len((found := section.table(selection)).records):
                    table = replace(found, show_error=selection.show_error)
                    files[f"{found.name}.csv"] = found.csv().encode()
            if drawings or table:
                shown.append((section, drawings, table))
    if headline := shown[0][2]:
        files["headline.md"] = headline.markdown().encode()
        files["headline.tex"] = headline.latex().encode()
    page = TEMPLATES.get_template("page.html.j2").render(
        selection=selection,
        lead=lead,
        notes=notes(selection, is_running),
        sections=shown,
        embed=lambda name: base64.b64encode(files[f"{name}.svg"]).decode(),
        repeat_command=repeat_command,
        assets=assets,
        is_running=is_running,
    )
    return page, files
