"""The report's section on regret, for the runs that `dospa regret` has measured."""

from matplotlib.axes import Axes

from dospa.report.curves import family_legend, shown_points
from dospa.report.drawing import Curves, Drawing, NothingToDrawError, log_axis
from dospa.report.study import Study
from dospa.report.table import Column, Table
from dospa.runs.output.regret_file import EXPLANATION, summarize_regret


def regret(axes: Axes, study: Study) -> Drawing:
    return _excess(axes, study, "regret", "hinge_loss", "comparator_loss")


def extra_mistakes(axes: Axes, study: Study) -> Drawing:
    return _excess(axes, study, "extra_mistakes", "mistakes", "comparator_mistakes")


def _excess(axes: Axes, study: Study, key: str, own: str, fixed: str) -> Drawing:
    """How far the learners' variable `own` is above their comparators' `fixed`."""
    curves, drawn = Curves(axes, study.stream_key, key), []
    for family in study.families:
        found = family.run.regret
        names = [row.name for row in family.rows if found and row.name in found.learner]
        if found and names:
            excess = (found[own] - found[fixed]).sel(learner=names).values.sum(axis=1)
            shown = shown_points(found.point.values)
            x = study.along_stream(family.run, found.point.values[shown])
            curves.add(x, excess[:, shown], family.line, learner=family.label)
            drawn.append(family)
    if not drawn:
        raise NothingToDrawError("this figure needs a run's folder, after `dospa regret` on it")
    log_axis(axes, "x", study.stream_label)
    log_axis(axes, "y", title := key.replace("_", " ").capitalize())
    caption = (
        f"The learner's cumulative {own.replace('_', ' ')} minus the comparator's, summed over the"
        " pairs. Only values above 0 show."
    )
    return Drawing(title, caption, curves.numbers(), family_legend(drawn))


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
