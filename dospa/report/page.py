"""What a report holds, in which order, and its HTML."""

import base64
import hashlib
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import resources

import jinja2

from dospa.report import hardest, lead, regret, tables
from dospa.report.canvas import WIDTH, Picture, house_style
from dospa.report.drawing import NothingToDrawError
from dospa.report.figures import FIGURES, Draw, measure_figures
from dospa.report.notes import notes
from dospa.report.provenance import provenance
from dospa.report.study import Study
from dospa.report.table import Table
from dospa.runs.output.summary import has_uneven_classes

_MAX_FAMILY_FIGURES = 12
_RELOAD_SECONDS = 10


@dataclass(frozen=True)
class Layout:
    width: float = WIDTH  # of the figures, in inches
    pdf: bool = False
    is_running: bool = False  # the page then says so, and reloads itself


@dataclass(frozen=True)
class Section:
    title: str
    pictures: list[Picture] = field(default_factory=list)
    table: Table | None = None
    folded: bool = False


def _file_stem(name: str) -> str:
    """A name that LaTeX and every file system take. If that loses much, a digest tells it apart."""
    stem = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
    if re.fullmatch(r"[a-z0-9_/=.-]{1,100}", name):
        return stem
    return f"{stem[:60]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class _Painter:
    """Draws figures for the page, and leaves out those that the results hold nothing for."""

    study: Study
    width: float

    def one(self, name: str, draw: Draw) -> list[Picture]:
        try:
            return [Picture.of(_file_stem(name), lambda axes: draw(axes, self.study), self.width)]
        except NothingToDrawError:
            return []

    def named(self, *names: str) -> list[Picture]:
        return [picture for name in names for picture in self.one(name, FIGURES[name])]

    def measures(self) -> list[Picture]:
        figures = measure_figures(self.study).items()
        return [picture for name, draw in figures for picture in self.one(f"measure_{name}", draw)]

    def models_of_each_family(self) -> list[Picture]:
        study, pictures = self.study, []
        several = [family for family in study.scored_families if len(family.rows[0].models) > 1]
        for family in several[:_MAX_FAMILY_FIGURES]:
            of_run = f"run{study.runs.index(family.run) + 1}_" * (len(study.runs) > 1)
            painter = _Painter(study.of_family(family), self.width)
            pictures += painter.one(f"test_error_{of_run}{family.name}", FIGURES["test_error"])
        return pictures


def _about_classes(study: Study, paint: _Painter) -> list[Section]:
    """The part that depends on how many classes there are."""
    row, model = study.require_leader()
    if row.run.has_one_pair:
        return [Section("The two classes", paint.named("class_errors", "roc_curve", "misread"))]
    figures, worst = ["pair_map", "confusion", "misread"], []
    if row.run.has_many_classes:
        figures.insert(0, "pair_overview")
        worst = [
            Section("Hardest pairs", table=hardest.pairs_table(row, model)),
            Section("Most confused classes", table=hardest.classes_table(row, model)),
        ]
    elif has_uneven_classes(row.run.results):
        figures.append("class_errors")
    return [
        *worst,
        Section("Pairs and classes", paint.named(*figures), tables.pairs(study), folded=True),
        Section("Pair by pair", paint.named("pair_cumulative_error", "pair_test_error")),
    ]


def _sections(study: Study, paint: _Painter) -> list[Section]:
    online = paint.named("cumulative_error", "recent_error", "aggressive_updates")
    sections = [
        Section("Results", table=tables.headline(study)),
        Section("Uneven classes", table=tables.uneven_classes(study)),
        Section("What matters", paint.named("column_importance"), tables.words(study)),
        Section("Over seeds", table=tables.repeats(study)),
        Section("Online error", online),
    ]
    if study.leader:
        test_errors = paint.named("test_error") + paint.models_of_each_family()
        sections += [
            Section(f"{study.scored_on.capitalize()} error", test_errors),
            Section("Rank and time", paint.named("error_by_rank", "error_by_time")),
            Section("Paired tests", table=tables.paired_tests(study)),
            Section("Merging seeds", table=tables.merges(study)),
            *_about_classes(study, paint),
        ]
    sections += [
        Section("Measures", paint.measures()),
        Section("Regret", paint.named("regret", "extra_mistakes"), regret.table(study)),
        Section("Linear separability", table=tables.certificates(study)),
        Section("Data and weights", paint.named("samples", "factors", "strongest_features")),
    ]
    return [own for own in sections if own.pictures or (own.table and own.table.rows)]


def _running_note(study: Study) -> str:
    sound = [row for row in study.rows if not row.failure] or study.rows
    reached, planned = min(int(row["examples"]) for row in sound), study.runs[0].results.attrs
    return (
        f"This run is still going. At {datetime.now(UTC):%H:%M:%S UTC on %Y-%m-%d} it had saved"
        f" {reached:,} of {planned['examples']:,} examples. The page reloads itself. If that time"
        " stays the same for long, the run has stopped, and the same command resumes it."
    )


def render(study: Study, assets: str, layout: Layout) -> tuple[str, dict[str, bytes]]:
    """The page, and the files that go in the folder `assets` beside it."""
    files = {}
    with house_style(layout.width, embeds_fonts=layout.pdf):
        sections = _sections(study, _Painter(study, layout.width))
        for picture in (picture for section in sections for picture in section.pictures):
            for file_format in ["svg", "csv"] + ["pdf"] * layout.pdf:
                files[f"{picture.name}.{file_format}"] = picture.render(file_format)
    listed = [section.table for section in sections if section.table]
    for table in listed:
        files[f"{table.name}.csv"] = table.csv().encode()
    files["headline.md"] = listed[0].markdown().encode()
    files["headline.tex"] = listed[0].latex().encode()

    remarks = [_running_note(study)] if layout.is_running else []
    remarks += notes(study, layout.is_running)
    template = (resources.files("dospa.report") / "page.html.j2").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    page = environment.from_string(template).render(
        title=lead.title(study),
        lead=lead.result(study),
        selection=lead.selection(study),
        notes=remarks,
        sections=sections,
        runs=[provenance(run) for run in study.runs],
        embed=lambda name: base64.b64encode(files[f"{name}.svg"]).decode(),
        assets=assets,
        has_many_classes=study.has_many_classes,
        reload_seconds=_RELOAD_SECONDS if layout.is_running else None,
    )
    return page, files
