"""Figures of how final models decide: class by class, at other thresholds, and by feature."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from dospa.report.curves import family_legend
from dospa.report.drawing import (
    Curves,
    Drawing,
    NothingToDrawError,
    log_axis,
    plain,
    shorten,
    show_rate,
)
from dospa.report.statistics import wilson
from dospa.report.study import Study

_COLUMNS_SHOWN = 20


def class_errors(axes: Axes, study: Study) -> Drawing:
    voting = [
        family
        for family in study.scored_families
        if family.rows[0].wrong(family.rows[0].main_model) is not None
    ]
    if not voting:
        raise NothingToDrawError("errors by class need the vote of all pairs of those classes")
    lines: dict[str, int] = {}  # by the name of a class, since runs may number them differently
    rows = []
    for number, family in enumerate(voting):
        row, shift = family.rows[0], 0.6 * ((number + 0.5) / len(voting) - 0.5)
        counts = row.confusion(model := row.main_model or "")
        for label in np.flatnonzero(sizes := counts.sum(axis=1)):
            name, size = str(family.results["class"].values[label]), int(sizes[label])
            error = wilson(size - int(counts[label, label]), size)
            y = lines.setdefault(name, len(lines)) + shift
            axes.plot([error.low, error.high], [y, y], color=family.dot["color"], linewidth=1)
            axes.plot([error.value], [y], **family.dot, markersize=5)
            rows.append((row.label, study.choice.label(model), name, size, *error))
    axes.set_yticks(range(len(lines)), [plain(shorten(name, 16)) for name in lines])
    axes.set(xlim=(0, None), ylim=(len(lines) - 0.5, -0.5), ylabel="True class")
    axes.set_xlabel(f"{study.scored_on.capitalize()} error")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.grid(True)
    caption = "The share of each class's examples that is misread, with its 95% Wilson interval."
    caption += " Of several seeds, the first is shown." * study.has_seeds
    columns = ["learner", "model", "class", "examples", "error", "error_low", "error_high"]
    legend = [(family.label, family.dot) for family in voting]
    shape = float(np.clip(0.025 * len(rows), 0.62, 2))
    return Drawing("Error by class", caption, pd.DataFrame(rows, columns=columns), legend, shape)


def roc_curve(axes: Axes, study: Study) -> Drawing:
    families = [f for f in study.scored_families if "true_positive_rate" in f.results]
    if not families:
        raise NothingToDrawError("a ROC curve needs a finished run of one pair")
    curves = Curves(axes, "false_positive_rate", "true_positive_rate")
    for family in families:
        model, x = family.rows[0].main_model or "", family.results.false_positive_rate.values
        rates = family.stack("true_positive_rate")[:, family.rows[0].models[model]]
        curves.add(x, rates, family.line, learner=family.label, model=study.choice.label(model))
    log_axis(axes, "x", "False positive rate", show_rate)
    axes.set_ylabel("True positive rate")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.grid(True)
    caption = (
        f"What other thresholds on the score would give on the {study.scored_on} examples. The"
        f" positive class is {families[0].run.classes_of(0)[1]}."
    )
    return Drawing("ROC curve", caption, curves.numbers(), family_legend(families))


def column_importance(axes: Axes, study: Study) -> Drawing:
    run, importance = study.kept("column_importance", "a finished run on a table")
    order = np.argsort(-importance.values, kind="stable")
    names, rises = run.results.column.values[order], importance.values[order]
    shown = range(min(len(names), _COLUMNS_SHOWN))
    axes.barh(shown, rises[: len(shown)], color="#0072B2")
    axes.set_yticks(shown, [plain(shorten(str(names[k]), 22)) for k in shown])
    axes.set(ylim=(len(shown) - 0.4, -0.6), xlabel="Rise in the error", ylabel="Column")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.grid(True)
    caption = (
        f"Permutation importance: how far the {study.scored_on} error rises when a column's cells"
        " are shuffled among the rows. Columns that say the same can stand in for each other."
    )
    label, about = study.choice.label, importance.attrs
    title = f"Columns that matter: {shorten(label(about['learner']), 60)}, {label(about['model'])}"
    numbers = pd.DataFrame({"column": names, "importance": rises})
    return Drawing(title, caption, numbers, [], shape=max(0.3, 0.04 * len(shown)))


def strongest_features(axes: Axes, study: Study) -> Drawing:
    run, effects = study.kept("strongest_effect", "a finished run on a sparse store")
    names = run.results.strongest_name.values
    learner, model = effects.attrs["learner"], effects.attrs["model"]
    first, second = run.classes_of(effects.attrs["pair"])
    sides = {first: "#0072B2", second: "#D55E00"}
    speaks_for = np.where(effects.values >= 0, first, second)
    axes.barh(range(len(names)), effects.values, color=[sides[side] for side in speaks_for])
    axes.set_yticks(range(len(names)), [plain(shorten(str(name), 22)) for name in names])
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel="Change in the score", ylabel="Feature")
    axes.xaxis.grid(True)
    caption = (
        "The score of an example that has only this feature, minus that of an empty one."
        " A feature without a name goes by its column, counted from 0."
    )
    caption += " This is the pair with the most mistakes." * (not run.has_one_pair)
    label = study.choice.label
    title = f"Strongest features: {shorten(label(learner), 60)}, {label(model)}"
    numbers = pd.DataFrame({"feature": names, "effect": effects.values, "class": speaks_for})
    legend = [(f"For {side}", {"color": own, "linewidth": 6}) for side, own in sides.items()]
    return Drawing(title, caption, numbers, legend, shape=max(0.3, 0.04 * len(names)))
