"""What a report holds, and in which order. The page leaves out what the results lack."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from matplotlib.axes import Axes

from dospa.report.figures import curves
from dospa.report.figures.drawing import Draw, Drawing
from dospa.report.figures.plotting import FIGURES, measure_figures
from dospa.report.results.selection import Family, Selection
from dospa.report.tables import learners, parts
from dospa.report.tables.table import ReportTable
from dospa.runs.output.summary import has_uneven_classes

_MAX_FAMILY_FIGURES = 12


@dataclass(frozen=True)
class Section:
    title: str
    figures: dict[str, Draw]  # by the names of their files
    table: Callable[[Selection], ReportTable] | None = None
    is_folded: bool = False


def _named(*names: str) -> dict[str, Draw]:
    return {name: FIGURES[name] for name in names}


def _all_models(family: Family, axes: Axes, selection: Selection) -> Drawing:
    choice = selection.choice.model_copy(update={"models": tuple(family.members[0].models)})
    return curves.test_error(axes, replace(selection, families=[family], choice=choice))


def _test_errors(selection: Selection) -> dict[str, Draw]:
    figures = _named("test_error")
    several = [family for family in selection.scored_families if len(family.members[0].models) > 1]
    for family in several[:_MAX_FAMILY_FIGURES]:
        of_run = f"run{selection.runs.index(family.run) + 1}_" * (len(selection.runs) > 1)
        figures[f"test_error_{of_run}{family.name}"] = partial(_all_models, family)
    return figures


def _about_classes(selection: Selection) -> list[Section]:
    """The sections that depend on how many classes there are, if any."""
    run = selection.require_leader()[0].run
    if selection.is_regression:
        return [Section("Residuals", _named("residuals", "residual_histogram"), learners.residuals)]
    if run.is_binary:
        return [Section("The two classes", _named("class_errors", "roc_curve", "misread"))]
    if run.has_one_part:
        figures = _named("confusion", *["class_errors"] * (not run.has_many_classes), "misread")
        return [Section("Classes", figures, parts.classes if run.has_many_classes else None)]
    noun, figures, worst = run.problem.noun, _named("pair_map", "confusion", "misread"), []
    if run.has_many_classes:
        figures = _named("pair_overview") | figures
        worst = [
            Section(f"Hardest {noun}s", {}, parts.hardest_parts),
            Section("Most confused classes", {}, parts.classes),
        ]
    elif has_uneven_classes(run.results):
        figures |= _named("class_errors")
    panels = _named(f"{noun}_cumulative_error", f"{noun}_test_error")
    return [
        *worst,
        Section(f"{noun.capitalize()}s and classes", figures, parts.all_parts, is_folded=True),
        Section(f"{noun.capitalize()} by {noun}", panels),
    ]


def sections(selection: Selection) -> list[Section]:
    measures = {f"measure_{name}": draw for name, draw in measure_figures(selection).items()}
    in_order = ("prequential_error", "window_error") * any(
        run.is_prequential for run in selection.runs
    )
    return [
        Section("Results", {}, learners.headline),
        Section("Test, then train", _named(*in_order), learners.prequential),
        Section("Uneven classes", {}, learners.uneven_classes),
        Section("What matters", _named("column_importance"), parts.words),
        Section("Over seeds", {}, learners.repeats),
        Section("Online error", _named("cumulative_error", "recent_error", "aggressive_updates")),
        Section(selection.error_label, _test_errors(selection)),
        Section("Rank and time", _named("error_by_rank", "error_by_time")),
        Section("Paired tests", {}, learners.paired_tests),
        Section("Merging seeds", {}, learners.merges),
        *(_about_classes(selection) if selection.leader else ()),
        Section("Probabilities", _named("reliability"), learners.probabilities),
        Section("Measures", measures),
        Section("Regret", _named("regret", "extra_mistakes"), learners.regret),
        Section("Linear separability", {}, parts.certificates),
        Section("Data and weights", _named("samples", "factors", "strongest_features")),
    ]
