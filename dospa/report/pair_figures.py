"""Figures of one learner, pair by pair and class by class."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba

from dospa.report.canvas import GREY, LIGHT, Picture, new_axes, shorten, show_count, show_rate
from dospa.report.curves import shown_points
from dospa.report.hardest import hardest_pairs
from dospa.report.study import Family, Row, Run

_MAX_LABELLED_CLASSES = 12
_MAX_PANELS, _PANELS_ACROSS = 45, 5
_WIDE_PANELS, _WIDE_PANELS_ACROSS = 12, 3  # with room for two names in full
_MAX_CELLS_ACROSS = 64  # a smaller cell is lost on a phone


def _class_map(
    title: str,
    run: Run,
    classes: np.ndarray,
    values: np.ndarray,
    text: Any,
    labels: tuple[str, str],
) -> Any:
    """A square of these classes. NaN is left blank."""
    values, longest = values[np.ix_(classes, classes)], 20 if run.has_many_classes else 9
    names = [shorten(str(name), longest) for name in run.results["class"].values[classes]]
    margin = 0.5 + 0.065 * max(map(len, names))
    axes = new_axes(title, height=4.5 - margin, left=margin, bottom=margin)
    top = np.nanmax(values, initial=0) or 1
    image = axes.imshow(values, cmap="Blues", vmin=0, vmax=top, interpolation="none")
    axes.set_xticks(range(len(names)), names, rotation=90 if max(map(len, names)) > 2 else 0)
    axes.set_yticks(range(len(names)), names)
    axes.set(ylabel=labels[0], xlabel=labels[1], frame_on=False)
    axes.tick_params(length=0)
    if len(names) > _MAX_LABELLED_CLASSES:
        axes.figure.colorbar(image, ax=axes, shrink=0.7)
    else:
        for i, j in np.argwhere(np.isfinite(values)):
            colour = "white" if values[i, j] > 0.6 * top else "black"
            axes.text(j, i, text(values[i, j]), ha="center", va="center", color=colour, fontsize=8)
    return axes


def _overview(title: str, run: Run, errors: np.ndarray) -> Picture:
    """All classes, by number. Cells are joined by their maximum, so that no hard pair fades."""
    size, side = len(errors), math.ceil(len(errors) / _MAX_CELLS_ACROSS)
    starts = np.arange(0, size, side)
    cells = np.fmax.reduceat(np.fmax.reduceat(errors, starts, axis=0), starts, axis=1)
    axes, edge = new_axes(title, height=3.4), side * len(starts) - 0.5
    image = axes.imshow(
        cells,
        cmap="Blues",
        vmin=0,
        vmax=np.nanmax(cells, initial=0) or 1,
        interpolation="none",
        extent=(-0.5, edge, edge, -0.5),
    )
    axes.set(xlabel="Class number", ylabel="Class number", frame_on=False)
    axes.figure.colorbar(image, ax=axes, shrink=0.7)
    names = run.results["class"].values
    caption = f"All classes, from {names[0]} (0) to {names[-1]} ({size - 1})."
    if side > 1:
        caption += f" A cell shows the hardest pair of {side} by {side} classes."
    return Picture("pair_overview", caption, axes)


def _first_classes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The classes of the leading pairs, as many as a map can label, with partners side by side."""
    in_turn = dict.fromkeys(np.column_stack([first, second]).ravel().tolist())
    return np.array(list(in_turn)[:_MAX_LABELLED_CLASSES])


def class_maps(row: Row, model: str) -> Iterator[Picture]:
    run, results = row.run, row.run.results
    size, who = results.sizes["class"], f"{shorten(row.label, 60)}, {model}"
    errors = np.full((size, size), np.nan)
    first, second = results.first_class.values, results.second_class.values
    errors[first, second] = errors[second, first] = 100 * row.by_pair("pair_test_error", model)
    title = f"Error of each pair in percent: {who}"
    caption = f"Each pair on the {results.attrs['scored_on']} examples of its own two classes."
    classes, text = run.classes, "{:.2f}".format
    if run.has_many_classes:
        yield _overview(title, run, errors)
        order = hardest_pairs(row, model)
        classes, text = _first_classes(first[order], second[order]), "{:.0f}".format
        if np.nanmax(errors, initial=0) < 9.95:  # a cell has room for two digits
            text = "{:.1f}".format
        caption += f" These are the {len(classes)} classes of the hardest pairs."
    axes = _class_map(title, run, classes, errors, text, ("Class", "Class"))
    yield Picture("pair_map", caption, axes)

    if row.wrong(model) is not None:
        confusion = row.confusion(model).astype(float)
        np.fill_diagonal(confusion, np.nan)
        caption = "Counts of misread examples. Correct ones are left out."
        if run.has_many_classes:
            order = np.argsort(-(confusion + confusion.T)[first, second], kind="stable")
            classes = _first_classes(first[order], second[order])
            caption += f" These are the {len(classes)} classes most often taken for one another."
        title, labels = f"Confusion matrix: {who}", ("True", "Predicted")
        axes = _class_map(title, run, classes, confusion, "{:.0f}".format, labels)
        yield Picture("confusion", caption, axes)


def _panels(
    title: str,
    names: list[str],
    across: int,
    x: np.ndarray,
    series: list[tuple[str, dict[str, Any], np.ndarray]],
) -> tuple[Any, str]:
    """Small log-log panels with shared scales. Drawing all in one axes is many times faster."""
    across = min(across, len(names))
    down = math.ceil(len(names) / across)
    room = 0.15 * names[0].count("\n")  # for a second line of the names
    height = max(2.0, (0.8 + room) * down)
    axes = new_axes(
        title, height, [(label, style) for label, style, _ in series], left=0.15, bottom=0.1
    )
    axes.set(xlim=(-0.02, across), ylim=(-down, 0))
    axes.set_axis_off()
    rates = np.concatenate([values.ravel() for *_, values in series])
    low, high = rates[rates > 0].min(initial=1), rates[rates > 0].max(initial=1e-9)
    low, high = min(low, high), max(low, high)
    corners = np.array([(k % across, -1 - k // across) for k in range(len(names))], float)
    frame = np.array([(0, 0.75 - room), (0, 0.04), (0.92, 0.04)])
    axes.add_collection(LineCollection(list(corners[:, None] + frame), colors=LIGHT))
    along = 0.92 * np.log(x / x[0]) / (np.log(x[-1] / x[0]) or 1)
    for _, style, values in series:
        up = 0.04 + (0.7 - room) * np.log(np.maximum(values, low) / low) / (np.log(high / low) or 1)
        lines = [
            corner + np.column_stack([along, own]) for corner, own in zip(corners, up, strict=True)
        ]
        colour = to_rgba(style["color"], style.get("alpha"))
        axes.add_collection(
            LineCollection(
                lines, colors=colour, linestyles=[style.get("linestyle", "-")], linewidths=1
            )
        )
    for (left, bottom), name in zip(corners, names, strict=True):
        axes.text(left + 0.92, bottom + 0.76 - room, name, ha="right", fontsize=8, color=GREY)
    scales = (
        f"{show_count(x[0])} to {show_count(x[-1])} examples across,"
        f" and {show_rate(low)} to {show_rate(high)} up"
    )
    return axes, f"All panels share logarithmic scales: {scales}."


def pair_curves(row: Row, model: str, families: list[Family]) -> Iterator[Picture]:
    """`families` are those of the row's run."""
    results = row.run.results
    if row.run.has_many_classes:
        hardest, across = hardest_pairs(row, model)[:_WIDE_PANELS], _WIDE_PANELS_ACROSS
        names = ["\n".join(shorten(n, 22) for n in row.run.classes_of(pair)) for pair in hardest]
    else:
        hardest = np.sort(np.argsort(-row["mistakes"].max(axis=1), kind="stable")[:_MAX_PANELS])
        names = [shorten(str(name), 13) for name in results.pair.values[hardest]]
        across = _PANELS_ACROSS
    are_all = len(hardest) == results.sizes["pair"]
    which = "" if are_all else f" These are the {len(hardest)} hardest pairs."

    # Every fourth point, counted from the last, is as much as a small panel can show.
    points = np.flatnonzero(shown_points(results.point.values))[::-4][::-1]
    series = []
    for family in families[:10]:
        mistakes, seen = (
            family.stack(name)[:, hardest][..., points] for name in ("mistakes", "seen")
        )
        rates = np.where(seen > 0, mistakes / np.maximum(seen, 1), np.nan).mean(axis=0)
        series.append((family.label, {"color": family.colour, "linestyle": family.dash}, rates))
    axes, scales = _panels(
        "Cumulative error of each pair", names, across, results.point.values[points], series
    )
    yield Picture("pair_cumulative_error", scales + which, axes)

    if results.sizes["test_point"] > 1:
        colour = next(family.colour for family in families if row in family.rows)
        series = [
            (
                name,
                {"color": colour, "alpha": alpha},
                row["pair_test_error"][hardest, row.models[name]],
            )
            for name, alpha in (("last", 0.35), (row.main_model or "", 1.0))
            if name in row.models and (alpha == 1 or name != row.main_model)
        ]
        scored_on = results.attrs["scored_on"].capitalize()
        title = f"{scored_on} error of each pair: {shorten(row.label, 60)}"
        axes, scales = _panels(title, names, across, results.test_point.values, series)
        yield Picture("pair_test_error", f"{scales} Zero is drawn as the lowest rate.{which}", axes)
