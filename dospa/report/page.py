"""What a report holds, in which order, and its HTML."""

import base64
import json
import shlex
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

import jinja2

from dospa.report import curves, hardest, images, pair_figures, regret, tables
from dospa.report.canvas import Picture, house_style
from dospa.report.study import Run, Study
from dospa.report.table import Table, percent
from dospa.runs.spec import Spec

_FLAGS = ("data", "examples", "learners", "seed", "pairs")


@dataclass(frozen=True)
class Section:
    title: str
    pictures: list[Picture] = field(default_factory=list)
    table: Table | None = None
    folded: bool = False


def _sections(study: Study) -> list[Section]:
    sections = [
        Section("Results", table=tables.headline(study)),
        Section("Uneven classes", table=tables.uneven_classes(study)),
        Section("Over seeds", table=tables.repeats(study)),
    ]
    if any(run.results.sizes["point"] for run in study.runs):
        sections.append(Section("Online error", list(curves.training_curves(study))))
        sections.append(Section("Measures", list(curves.measure_curves(study))))
        sections.append(Section("Regret", list(regret.curves(study)), regret.table(study)))
    if study.best:
        row, model = study.best
        results = row.run.results
        families = [family for family in study.families if family.results is results]
        by_pair = [*pair_figures.class_maps(row, model), *images.misread(row, model)]
        by_pair += pair_figures.pair_curves(row, model, families)
        worst = []
        if row.run.has_many_classes:
            worst = [
                Section("Hardest pairs", table=hardest.pairs_table(row, model)),
                Section("Most confused classes", table=hardest.classes_table(row, model)),
            ]
        sections += [
            Section(f"{study.scored_on.capitalize()} error", list(curves.test_curves(study))),
            Section("Rank and time", list(curves.trade_offs(study))),
            Section("Paired tests", table=tables.paired_tests(study)),
            Section("Merging seeds", table=tables.merges(study)),
            *worst,
            Section("Pairs and classes", by_pair, tables.pairs(study), folded=True),
            Section("Linear separability", table=tables.certificates(study)),
            Section("Data and weights", [*images.samples(results), *images.factors(results)]),
        ]
    return [
        section
        for section in sections
        if section.pictures or (section.table and section.table.rows)
    ]


def _lead(study: Study) -> str:
    if study.best is None:
        return "No model has been scored yet."
    row, model = study.best
    estimate, results = row.estimate(model), row.run.results
    assert estimate
    how = f"by the vote of {results.sizes['pair']:,} pairs on {int(results.test_size):,} examples"
    if results.attrs["scored_by"] == "pairs" or results.sizes["pair"] == 1:
        how = f"over {int(results.test_size):,} decisions of the chosen pairs on their own classes"
    scored_on = results.attrs["scored_on"]
    error = percent(estimate.value)
    return f"The lowest {scored_on} error is {error}, from {row.label} ({model}), {how}."


def _as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_as_toml(v)}" for k, v in value.items()) + "}"
    return json.dumps(value)


def repeat_command(spec: dict[str, Any]) -> str:
    """Flags for the keys that have one, and `--set` for any other that is not at its default."""
    kind = spec["features"]["kind"]
    defaults, words = Spec(features=kind).stored_keys(), ["dospa", "run", "--features", kind]
    for key, value in spec.items():
        items = value if isinstance(value, list) else [value]
        if key in _FLAGS and not (isinstance(value, list) and "," in "".join(items)):
            words += [f"--{key}", ",".join(map(str, items))]
        elif isinstance(value, dict) and value != defaults.get(key):
            words += [w for k, v in value.items() for w in ("--set", f"{key}.{k}={_as_toml(v)}")]
        elif value != defaults.get(key) and key != "name":
            words += ["--set", f"{key}={json.dumps(value)}"]
    return shlex.join(words)


def _provenance(run: Run) -> dict[str, Any]:
    about = run.results.attrs
    cpus = ", ".join(about["cpus"]) or "processor not yet recorded"
    facts = {
        "Data": about["data"]["description"],
        "Examples": f"{about['examples']:,}",
        "Hardware": f"{about['threads']} worker threads; {cpus}",
        "Wall time": f"{about['seconds']:,.0f} s",
        "Versions": ", ".join(f"{name} {version}" for name, version in about["versions"].items()),
    }
    digests = {
        str(n): d
        for n, d in zip(run.results.learner.values, run.results.model_sha256.values, strict=True)
        if d
    }
    return {
        "title": run.title,
        "facts": facts,
        "digests": digests,
        "command": repeat_command(about["spec"]),
        "spec": about["spec_toml"],
        "uses_mnist": about["data"]["generator"] is not None,
    }


def render(study: Study, assets: str, pdf: bool = False) -> tuple[str, dict[str, bytes]]:
    """The page, and the files that go in the folder `assets` beside it."""
    files = {}
    with house_style():
        sections = _sections(study)
        for picture in (picture for section in sections for picture in section.pictures):
            for file_format in ("svg", "pdf") if pdf else ("svg",):
                files[f"{picture.name}.{file_format}"] = picture.render(file_format)
    for table in (section.table for section in sections if section.table):
        files[f"{table.name}.csv"] = table.csv().encode()
        if table.name == "headline":
            files |= {
                "headline.md": table.markdown().encode(),
                "headline.tex": table.latex().encode(),
            }

    template = (resources.files("dospa.report") / "page.html.j2").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    page = environment.from_string(template).render(
        title=" and ".join(run.title for run in study.runs),
        lead=_lead(study),
        notes=study.notes()
        + [
            f"{run.title}: " * (len(study.runs) > 1) + own
            for run in study.runs
            for own in run.advice
        ],
        sections=sections,
        runs=[_provenance(run) for run in study.runs],
        embed=lambda name: base64.b64encode(files[f"{name}.svg"]).decode(),
        assets=assets,
        has_many_classes=study.has_many_classes,
    )
    return page, files
