"""Squares of classes: the leading model's confusions, and its errors on one-vs-one's pairs."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dospa.learners.one_vs_one import Pairs
from dospa.report.figures.drawing import Drawing, font_to_fit, model_title, tick_labels
from dospa.report.results.runs import LearnerResults, Run
from dospa.report.results.selection import NothingToShowError, Selection

_MAX_LABELLED_CLASSES = 12
_MAX_CELLS_ACROSS = 64  # a smaller cell is lost on a phone


def _shade(axes: Axes, values: np.ndarray, edge: float, has_scale: bool) -> float:
    """Returns the value of the darkest shade. NaN is left blank."""
    top, extent = np.nanmax(values, initial=0) or 1, (-0.5, edge, edge, -0.5)
    axes.set_frame_on(False)
    axes.grid(False)
    image = axes.imshow(values, cmap="Blues", vmin=0, vmax=top, interpolation="none", extent=extent)
    if has_scale:
        axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0.15, 0.04, 0.7)))
    return top


def _class_map(axes: Axes, run: Run, classes: np.ndarray, values: np.ndarray, digits: int) -> None:
    names = tick_labels(run.class_names[classes], 20 if run.has_many_classes else 9)
    top = _shade(axes, values, len(names) - 0.5, has_scale=len(names) > _MAX_LABELLED_CLASSES)
    axes.tick_params(left=False, bottom=False, pad=0)
    axes.set_xticks(range(len(names)), names, rotation=90 if max(map(len, names)) > 2 else 0)
    axes.set_yticks(range(len(names)), names)
    if len(names) <= _MAX_LABELLED_CLASSES:
        across = len(names) * (len(f"{top:.{digits}f}") + 0.3)
        size = font_to_fit(axes, across + max(map(len, names)))
        for i, j in np.argwhere(np.isfinite(values)):
            text, colour = f"{values[i, j]:.{digits}f}", "w" if values[i, j] > 0.6 * top else "k"
            axes.text(j, i, text, ha="center", va="center", color=colour, fontsize=size)


def _first_classes(classes: np.ndarray) -> np.ndarray:
    """As many different ones as a map can label, in the order in which they first occur."""
    return pd.unique(classes.ravel())[:_MAX_LABELLED_CLASSES]


def _pair_errors(learner: LearnerResults, model: str) -> tuple[np.ndarray, pd.DataFrame]:
    """In percent as a square of classes, and as fractions in a list."""
    if not isinstance((run := learner.run).problem, Pairs):
        raise NothingToShowError("a map of pairs needs a one-vs-one run")
    errors = learner.latest("part_test_error", model)
    (first, second), names = run.problem.array.T, run.class_names
    square = np.full((len(names), len(names)), np.nan)
    square[first, second] = square[second, first] = 100 * errors
    listed = {"first_class": names[first], "second_class": names[second], "error": errors}
    return square, pd.DataFrame(listed)


def pair_map(axes: Axes, selection: Selection) -> Drawing:
    learner, model = selection.require_leader()
    run, (errors, numbers) = learner.run, _pair_errors(learner, model)
    caption = f"Each pair on the {selection.scored_on} examples of its own two classes."
    classes, digits = run.problem.classes, 2
    if run.has_many_classes:
        classes = _first_classes(run.problem.array[learner.hardest_parts(model)])
        digits = int(np.nanmax(errors, initial=0) < 9.95)  # a cell has room for two digits
        caption += f" These are the {len(classes)} classes of the hardest pairs."
        numbers = numbers[np.isin(run.problem.array, classes).all(axis=1)]
    _class_map(axes, run, classes, errors[np.ix_(classes, classes)], digits)
    axes.set(xlabel="Class", ylabel="Class")
    title = model_title("Error of each pair in percent", learner, model)
    return Drawing(title, caption, numbers, shape=1)


def pair_overview(axes: Axes, selection: Selection) -> Drawing:
    """All classes, by number. Cells are joined by their maximum, so that no hard pair fades."""
    learner, model = selection.require_leader()
    names, (errors, numbers) = learner.run.class_names, _pair_errors(learner, model)
    starts = np.arange(0, len(names), side := math.ceil(len(names) / _MAX_CELLS_ACROSS))
    cells = np.fmax.reduceat(np.fmax.reduceat(errors, starts, axis=0), starts, axis=1)
    _shade(axes, cells, side * len(starts) - 0.5, has_scale=True)
    axes.set(xlabel="Class number", ylabel="Class number")
    caption = f"All classes, from {names[0]} (0) to {names[-1]} ({len(names) - 1})."
    caption += f" A cell shows the hardest pair of {side} by {side} classes." * (side > 1)
    title = model_title("Error of each pair in percent", learner, model)
    return Drawing(title, caption, numbers, shape=0.9)


def confusion(axes: Axes, selection: Selection) -> Drawing:
    learner, model = selection.require_leader()
    if learner.wrong(model) is None:
        raise NothingToShowError("a confusion matrix needs the vote of all pairs of its classes")
    run, counts, classes = learner.run, learner.confusion(model), learner.run.problem.classes
    caption = "Counts of misread examples. Correct ones are left out."
    if run.has_many_classes:
        confused = sorted({(min(cell), max(cell)) for cell in counts if cell[0] != cell[1]})
        confused.sort(key=lambda cell: -counts[cell] - counts[cell[::-1]])
        classes = _first_classes(np.append(np.array(confused, int), classes))
        caption += f" These are the {len(classes)} classes most often taken for one another."
    square = np.array([[counts[i, j] for j in classes] for i in classes])
    _class_map(axes, run, classes, np.where(np.eye(len(classes)), np.nan, square), digits=0)
    axes.set(xlabel="Predicted", ylabel="True")
    index = pd.MultiIndex.from_product([run.class_names[classes]] * 2, names=["true", "predicted"])
    numbers = pd.DataFrame({"examples": square.ravel()}, index).reset_index()
    return Drawing(model_title("Confusion matrix", learner, model), caption, numbers, shape=1)
