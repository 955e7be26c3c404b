"""The report's section on regret, for the runs that `dospa regret` has measured."""

from collections.abc import Iterator

import numpy as np

from dospa.report.canvas import Picture, log_axis, new_axes, show_count
from dospa.report.curves import draw_repeats, family_legend, shown_points
from dospa.report.study import Family, Study
from dospa.report.table import Column, Table
from dospa.runs.output.regret_file import EXPLANATION, summarize_regret

_FIGURES = {
    "regret": ("Regret", "hinge_loss", "comparator_loss", "Cumulative hinge loss"),
    "extra_mistakes": ("Extra mistakes", "mistakes", "comparator_mistakes", "Mistakes"),
}


def _excess(family: Family, own: str, fixed: str) -> tuple[np.ndarray, np.ndarray] | None:
    """The points, and for each measured seed the sum over the pairs."""
    regret = family.rows[0].run.regret
    names = [row.name for row in family.rows if regret and row.name in regret.learner]
    if not (regret and names):
        return None
    excess = (regret[own] - regret[fixed]).sel(learner=names).values.sum(axis=1)
    shown = shown_points(regret.point.values)
    return (regret.point.values[shown], excess[:, shown]) if np.isfinite(excess).any() else None


def curves(study: Study) -> Iterator[Picture]:
    for name, (title, own, fixed, what) in _FIGURES.items():
        found = {f: curve for f in study.families if (curve := _excess(f, own, fixed))}
        if found:
            axes = new_axes(title, legend=family_legend(list(found)))
            for family, curve in found.items():
                draw_repeats(axes, *curve, color=family.colour, linestyle=family.dash)
            log_axis(axes, "x", "Examples seen", show_count, limit=6)
            log_axis(axes, "y", "Sum over the pairs", show_count)
            caption = f"{what} of the learner, minus the comparator's. Only values above 0 show."
            yield Picture(name, caption, axes)


def table(study: Study) -> Table:
    titles = {"hinge_loss": "Loss", "comparator_loss": "Comparator's", "regret": "Regret"}
    titles |= {"mistakes": "Mistakes", "comparator_mistakes": "Comparator's"}
    columns = [
        Column("learner", "Learner"),
        Column("comparator", "Comparator"),
        *(Column(key, title, "{:,.0f}".format) for key, title in titles.items()),
        Column("growth", "Growth", "{:.2f}".format),
    ]
    finals = {run: summarize_regret(run.regret)["learners"] for run in study.runs if run.regret}
    rows = [
        [row.label, *(final[column.key] for column in columns[1:])]
        for row in study.rows
        if (final := finals.get(row.run, {}).get(row.name))
    ]
    caption = (
        f"Cumulative hinge loss and mistakes over all pairs. {EXPLANATION} Growth is the p for"
        " which regret grew as examples to the power p, since an eighth of the stream."
    )
    return Table("regret_totals", caption, columns, rows)
