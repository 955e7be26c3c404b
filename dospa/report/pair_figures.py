"""Figures of one learner, pair by pair and class by class."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba

from dospa.report.canvas import GREY, LIGHT, Picture, new_axes, shorten, show_count, show_rate
from dospa.report.curves import shown_points
from dospa.report.study import Family, Row

_MAX_LABELLED_CLASSES = 12
_MAX_PANELS, _PANELS_ACROSS = 45, 5


def _class_map(title: str, row: Row, values: np.ndarray, text: Any, labels: tuple[str, str]) -> Any:
    """A square of classes. NaN is left blank."""
    results = row.run.results
    present = np.union1d(results.first_class.values, results.second_class.values)
    values = values[np.ix_(present, present)]
    names = [shorten(str(name), 9) for name in results["class"].values[present]]
    margin = 0.5 + 0.065 * max(map(len, names))
    axes = new_axes(title, height=4.5 - margin, left=margin, bottom=margin)
    top = np.nanmax(values, initial=0) or 1
    image = axes.imshow(values, cmap="Blues", vmin=0, vmax=top, interpolation="none")
    ticks = range(0, len(names), math.ceil(len(names) / 26))
    axes.set_xticks(ticks, names[:: ticks.step], rotation=90 if max(map(len, names)) > 2 else 0)
    axes.set_yticks(ticks, names[:: ticks.step])
    axes.set(ylabel=labels[0], xlabel=labels[1], frame_on=False)
    axes.tick_params(length=0)
    if len(names) > _MAX_LABELLED_CLASSES:
        axes.figure.colorbar(image, ax=axes, shrink=0.7)
    else:
        for i, j in np.argwhere(np.isfinite(values)):
            colour = "white" if values[i, j] > 0.6 * top else "black"
            axes.text(j, i, text(values[i, j]), ha="center", va="center", color=colour, fontsize=8)
    return axes


def _last_scored(row: Row, model: str) -> int:
    return int(np.flatnonzero(np.isfinite(row["test_error"][row.models[model]]))[-1])


def class_maps(row: Row, model: str) -> Iterator[Picture]:
    results = row.run.results
    size, who = results.sizes["class"], f"{shorten(row.label, 60)}, {model}"
    scored_on = results.attrs["scored_on"]
    errors = np.full((size, size), np.nan)
    first, second = results.first_class.values, results.second_class.values
    final = row["pair_test_error"][:, row.models[model], _last_scored(row, model)]
    errors[first, second] = errors[second, first] = 100 * final
    axes = _class_map(
        f"Error of each pair in percent: {who}", row, errors, "{:.2f}".format, ("Class", "Class")
    )
    yield Picture(
        "pair_map", f"Each pair on the {scored_on} examples of its own two classes.", axes
    )

    if row.wrong(model) is not None:
        confusion = np.zeros((size, size))
        np.add.at(confusion, (results.test_label.values, row["prediction"][row.models[model]]), 1)
        np.fill_diagonal(confusion, np.nan)
        axes = _class_map(
            f"Confusion matrix: {who}", row, confusion, "{:.0f}".format, ("True", "Predicted")
        )
        yield Picture("confusion", "Counts of misread examples. Correct ones are left out.", axes)


def _panels(
    title: str,
    names: list[str],
    x: np.ndarray,
    series: list[tuple[str, dict[str, Any], np.ndarray]],
) -> tuple[Any, str]:
    """Small log-log panels with shared scales. Drawing all in one axes is many times faster."""
    across = min(_PANELS_ACROSS, len(names))
    down = math.ceil(len(names) / across)
    height = max(2.0, 0.8 * down)
    axes = new_axes(
        title, height, [(label, style) for label, style, _ in series], left=0.15, bottom=0.1
    )
    axes.set(xlim=(-0.02, across), ylim=(-down, 0))
    axes.set_axis_off()
    rates = np.concatenate([values.ravel() for *_, values in series])
    low, high = rates[rates > 0].min(initial=1), rates[rates > 0].max(initial=1e-9)
    low, high = min(low, high), max(low, high)
    corners = np.array([(k % across, -1 - k // across) for k in range(len(names))], float)
    frame = np.array([(0, 0.75), (0, 0.04), (0.92, 0.04)])
    axes.add_collection(LineCollection(list(corners[:, None] + frame), colors=LIGHT))
    along = 0.92 * np.log(x / x[0]) / (np.log(x[-1] / x[0]) or 1)
    for _, style, values in series:
        up = 0.04 + 0.7 * np.log(np.maximum(values, low) / low) / (np.log(high / low) or 1)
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
        axes.text(left + 0.92, bottom + 0.76, shorten(name, 13), ha="right", fontsize=8, color=GREY)
    scales = (
        f"{show_count(x[0])} to {show_count(x[-1])} examples across,"
        f" and {show_rate(low)} to {show_rate(high)} up"
    )
    return axes, f"All panels share logarithmic scales: {scales}."


def pair_curves(row: Row, families: list[Family]) -> Iterator[Picture]:
    """`families` are those of the row's run."""
    results = row.run.results
    hardest = np.sort(np.argsort(-row["mistakes"].max(axis=1), kind="stable")[:_MAX_PANELS])
    names = [str(name) for name in results.pair.values[hardest]]
    which = (
        f" These are the {_MAX_PANELS} hardest pairs."
        if results.sizes["pair"] > _MAX_PANELS
        else ""
    )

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
        "Cumulative error of each pair", names, results.point.values[points], series
    )
    yield Picture("pair_cumulative_error", scales + which, axes)

    if results.sizes["test_point"] > 1:
        colour = next(family.colour for family in families if row in family.rows)
        series = [
            (
                model,
                {"color": colour, "alpha": alpha},
                row["pair_test_error"][hardest, row.models[model]],
            )
            for model, alpha in (("last", 0.35), (row.main_model or "", 1.0))
            if model in row.models and (alpha == 1 or model != row.main_model)
        ]
        scored_on = results.attrs["scored_on"].capitalize()
        title = f"{scored_on} error of each pair: {shorten(row.label, 60)}"
        axes, scales = _panels(title, names, results.test_point.values, series)
        yield Picture("pair_test_error", f"{scales} Zero is drawn as the lowest rate.{which}", axes)
