"""Figures of how final models decide: class by class, at other thresholds, and by feature."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from dospa.report.figures.drawing import (
    GREY,
    Curves,
    Drawing,
    log_axis,
    model_title,
    show_rate,
    tick_labels,
)
from dospa.report.results.selection import NothingToShowError, Selection

_BLUE, _ORANGE = "#0072B2", "#D55E00"
_COLUMNS_SHOWN, _MAX_CLASS_NAMES = 20, 40


def class_errors(axes: Axes, selection: Selection) -> Drawing:
    firsts = {family: family.members[0] for family in selection.scored_families}
    families = [f for f, first in firsts.items() if first.wrong(first.main_model) is not None]
    if not families:
        raise NothingToShowError("errors by class need the vote of all pairs of those classes")
    lines: dict[str, int] = {}  # by the name of a class, since runs may number them differently
    rows = []
    for number, family in enumerate(families):
        first, names = firsts[family], family.run.class_names
        errors, model = first.class_errors(first.main_model), selection.models[first.main_model]
        shift = 0.6 * ((number + 0.5) / len(families) - 0.5)
        y = [lines.setdefault(names[k], len(lines)) + shift for k in errors]
        value, low, high = np.transpose([error for _, error in errors.values()])
        axes.hlines(y, low, high, color=family.dot["color"], linewidth=1)
        axes.plot(value, y, **family.dot, markersize=5)
        rows += [(first.label, model, names[k], n, *error) for k, (n, error) in errors.items()]
    step = -(-len(lines) // _MAX_CLASS_NAMES)
    axes.set_yticks(range(0, len(lines), step), tick_labels(list(lines)[::step], 16))
    axes.set(xlim=(0, None), ylim=(len(lines) - 0.5, -0.5))
    axes.set(xlabel=selection.error_label, ylabel="True class")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.grid(True)
    caption = "The share of each class's examples that is misread, with its 95% Wilson interval."
    caption += " Of several seeds, the first is shown." * selection.has_seeds
    columns = ["learner", "model", "class", "examples", "error", "error_low", "error_high"]
    shape = float(np.clip(0.025 * len(rows), 0.62, 2))
    return Drawing("Error by class", caption, pd.DataFrame(rows, columns=columns), shape)


def roc_curve(axes: Axes, selection: Selection) -> Drawing:
    families = [f for f in selection.scored_families if "true_positive_rate" in f.run.results]
    if not families:
        raise NothingToShowError("a ROC curve needs a finished run of one pair")
    curves = Curves(axes, "false_positive_rate", "true_positive_rate")
    for family in families:
        model, x = family.members[0].main_model, family.run.results.false_positive_rate.values
        rates = family.stack("true_positive_rate")[:, family.members[0].models[model]]
        curves.add(x, rates, family.line, learner=family.label, model=selection.models[model])
    log_axis(axes, "x", "False positive rate", show_rate)
    axes.set_ylabel("True positive rate")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.grid(True)
    caption = (
        f"What other thresholds on the score would give on the {selection.scored_on} examples. The"
        f" positive class is {families[0].run.class_names[families[0].run.problem.classes[1]]}."
    )
    return curves.drawing("ROC curve", caption)


def reliability(axes: Axes, selection: Selection) -> Drawing:
    records = []
    for family in (f for f in selection.scored_families if "bin_size" in f.run.results):
        first, keys = family.members[0], ("bin_probability", "bin_frequency", "bin_size")
        model = first.main_model
        stated, found, size = (first[key][first.models[model]] for key in keys)
        axes.plot(stated[size > 0], found[size > 0], **family.line, linewidth=1)
        axes.scatter(
            stated, found, 6 + 90 * np.sqrt(size / size.sum()), family.dot["color"], linewidths=0
        )
        bins = zip(stated, found, size, strict=True)
        records += [(first.label, selection.models[model], *row) for row in bins if row[-1] > 0]
    if not records:
        raise NothingToShowError(
            "a reliability diagram needs a finished run that gives probabilities"
        )
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6, zorder=0)
    axes.set(
        xlabel="Stated probability", ylabel="Observed share", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03)
    )
    axes.grid(True)
    of_what = "second" if all(run.is_binary for run in selection.runs) else "predicted"
    caption = (
        f"The {selection.scored_on} examples in ten bins, by the probability of the {of_what}"
        " class. Calibrated bins lie on the diagonal. A larger dot has more examples."
    )
    columns = ["learner", "model", "probability", "frequency", "examples"]
    return Drawing("Reliability", caption, pd.DataFrame(records, columns=columns), shape=0.75)


def _bars(axes: Axes, names: np.ndarray, values: np.ndarray, colour: Any) -> float:
    """Returns the shape."""
    axes.barh(range(len(names)), values, color=colour, tick_label=tick_labels(names, 22))
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.xaxis.grid(True)
    return max(0.3, 0.04 * len(names))


def column_importance(axes: Axes, selection: Selection) -> Drawing:
    learner, model, importance = selection.kept("column_importance", "a finished run on a table")
    order = np.argsort(-importance.values, kind="stable")
    names, rises = importance.column.values[order], importance.values[order]
    shape = _bars(axes, names[:_COLUMNS_SHOWN], rises[:_COLUMNS_SHOWN], _BLUE)
    axes.set(xlabel=f"Rise in the {selection.error_name}", ylabel="Column")
    if not selection.is_regression:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    caption = (
        f"Permutation importance: how far the {selection.scored_on} error rises when a column's"
        " cells are shuffled among the rows. Columns that say the same can stand in for each other."
    )
    numbers = pd.DataFrame({"column": names, "importance": rises})
    return Drawing(model_title("Columns that matter", learner, model), caption, numbers, shape)


def strongest_features(axes: Axes, selection: Selection) -> Drawing:
    learner, model, effects = selection.kept("strongest_effect", "a finished run on a sparse store")
    run, is_positive = learner.run, effects.values >= 0
    names, (first, second) = run.results.strongest_name.values, ("more", "less")
    if "class" in effects.attrs:
        first, second = run.class_names[effects.attrs["class"]], "rest"
    elif not selection.is_regression:
        first, second = run.sides_of(effects.attrs[run.problem.noun])
    shape = _bars(axes, names, effects.values, np.where(is_positive, _BLUE, _ORANGE))
    axes.set(xlabel="Change in the score", ylabel="Feature")
    caption = (
        "The score of an example that has only this feature, minus that of an empty one."
        " A feature without a name goes by its column, counted from 0."
    )
    caption += f" This is the {run.problem.noun} with the most mistakes." * (not run.has_one_part)
    speaks_for = np.where(is_positive, first, second)
    numbers = pd.DataFrame({"feature": names, "effect": effects.values, "class": speaks_for})
    for side, colour in (first, _BLUE), (second, _ORANGE):
        axes.plot([], [], color=colour, linewidth=6, label=f"For {side}")
    return Drawing(model_title("Strongest features", learner, model), caption, numbers, shape)
