"""Squares of classes for the leading model: the errors of its pairs, and its confusions."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from dospa.report.drawing import Drawing, NothingToDrawError, font_to_fit, plain, shorten
from dospa.report.hardest import hardest_pairs
from dospa.report.study import Row, Run, Study

_MAX_LABELLED_CLASSES = 12
_MAX_CELLS_ACROSS = 64  # a smaller cell is lost on a phone


def _shade(axes: Axes, values: np.ndarray, edge: float) -> AxesImage:
    """NaN is left blank."""
    top, extent = np.nanmax(values, initial=0) or 1, (-0.5, edge, edge, -0.5)
    axes.set_frame_on(False)
    axes.grid(False)
    return axes.imshow(values, cmap="Blues", vmin=0, vmax=top, interpolation="none", extent=extent)


def _add_scale(axes: Axes, image: AxesImage) -> None:
    axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0.15, 0.04, 0.7)))


def _class_map(
    axes: Axes, run: Run, classes: np.ndarray, values: np.ndarray, show: Callable[[float], str]
) -> None:
    values, longest = values[np.ix_(classes, classes)], 20 if run.has_many_classes else 9
    names = [plain(shorten(str(name), longest)) for name in run.results["class"].values[classes]]
    image = _shade(axes, values, len(names) - 0.5)
    axes.set_xticks(range(len(names)), names, rotation=90 if max(map(len, names)) > 2 else 0)
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(length=0)
    if len(names) > _MAX_LABELLED_CLASSES:
        return _add_scale(axes, image)
    texts = {(i, j): show(values[i, j]) for i, j in np.argwhere(np.isfinite(values))}
    across = len(names) * (max(map(len, texts.values()), default=1) + 0.3)
    size = font_to_fit(axes, across + max(map(len, names)))
    for (i, j), text in texts.items():
        colour = "white" if values[i, j] > 0.6 * image.get_clim()[1] else "black"
        axes.text(j, i, text, ha="center", va="center", color=colour, fontsize=size)


def _first_classes(run: Run, order: np.ndarray) -> np.ndarray:
    """The classes of the pairs in this order, as many as a map can label, partners side by side."""
    sides = run.results.first_class.values[order], run.results.second_class.values[order]
    in_turn = dict.fromkeys(np.column_stack(sides).ravel().tolist())
    return np.array(list(in_turn)[:_MAX_LABELLED_CLASSES])


def _pair_errors(row: Row, model: str) -> tuple[np.ndarray, pd.DataFrame]:
    """In percent as a square of classes, and as fractions in a list."""
    results, errors = row.run.results, row.by_pair("pair_test_error", model)
    first, second = results.first_class.values, results.second_class.values
    square, names = np.full((results.sizes["class"],) * 2, np.nan), results["class"].values
    square[first, second] = square[second, first] = 100 * errors
    listed = {"first_class": names[first], "second_class": names[second], "error": errors}
    return square, pd.DataFrame(listed)


def pair_map(axes: Axes, study: Study) -> Drawing:
    row, model = study.require_leader()
    run, (errors, numbers) = row.run, _pair_errors(row, model)
    caption = f"Each pair on the {study.scored_on} examples of its own two classes."
    classes, show = run.classes, "{:.2f}".format
    if run.has_many_classes:
        classes = _first_classes(run, hardest_pairs(row, model))
        has_room = np.nanmax(errors, initial=0) < 9.95  # a cell has room for two digits
        show = "{:.1f}".format if has_room else "{:.0f}".format
        caption += f" These are the {len(classes)} classes of the hardest pairs."
        shown = run.results["class"].values[classes]
        numbers = numbers[numbers.first_class.isin(shown) & numbers.second_class.isin(shown)]
    _class_map(axes, run, classes, errors, show)
    axes.set(xlabel="Class", ylabel="Class")
    return Drawing(f"Error of each pair in percent: {study.leader_label}", caption, numbers, (), 1)


def pair_overview(axes: Axes, study: Study) -> Drawing:
    """All classes, by number. Cells are joined by their maximum, so that no hard pair fades."""
    row, model = study.require_leader()
    errors, numbers = _pair_errors(row, model)
    size, side = len(errors), math.ceil(len(errors) / _MAX_CELLS_ACROSS)
    starts = np.arange(0, size, side)
    cells = np.fmax.reduceat(np.fmax.reduceat(errors, starts, axis=0), starts, axis=1)
    _add_scale(axes, _shade(axes, cells, side * len(starts) - 0.5))
    axes.set(xlabel="Class number", ylabel="Class number")
    names = row.run.results["class"].values
    caption = f"All classes, from {names[0]} (0) to {names[-1]} ({size - 1})."
    if side > 1:
        caption += f" A cell shows the hardest pair of {side} by {side} classes."
    return Drawing(f"Error of each pair in percent: {study.leader_label}", caption, numbers, (), 1)


def confusion(axes: Axes, study: Study) -> Drawing:
    row, model = study.require_leader()
    if row.wrong(model) is None:
        raise NothingToDrawError("a confusion matrix needs the vote of all pairs of its classes")
    run, counts, classes = row.run, row.confusion(model), row.run.classes
    caption = "Counts of misread examples. Correct ones are left out."
    if run.has_many_classes:
        both_ways = (counts + counts.T)[run.results.first_class, run.results.second_class]
        classes = _first_classes(run, np.argsort(-both_ways, kind="stable"))
        caption += f" These are the {len(classes)} classes most often taken for one another."
    misread = np.where(np.eye(len(counts), dtype=bool), np.nan, counts)
    _class_map(axes, run, classes, misread, "{:.0f}".format)
    axes.set(xlabel="Predicted", ylabel="True")
    names = run.results["class"].values
    cells = [(names[i], names[j], counts[i, j]) for i in classes for j in classes]
    numbers = pd.DataFrame(cells, columns=["true", "predicted", "examples"])
    return Drawing(f"Confusion matrix: {study.leader_label}", caption, numbers, (), 1)
