"""Curves part by part, in small panels with shared logarithmic scales.

The panels are cells of one axes. `dospa.plot` is given only one, and 45 subplots take seconds.
"""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dospa.report.figures import drawing
from dospa.report.figures.curves import points_per_doubling, shown_points
from dospa.report.figures.drawing import GREY, LIGHT, Drawing, plain, shorten
from dospa.report.results.palette import Style, labelled
from dospa.report.results.selection import NothingToShowError, Selection

_MAX_PANELS, _PANELS_ACROSS = 45, 5
_WIDE_PANELS, _WIDE_PANELS_ACROSS = 12, 3  # with room for two names in full
_MAX_CURVES = 10
_PANEL_WIDTH = 0.88  # of its cell


def _log_scale(values: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values' places from 0 to 1, at most `limit` ticks, and their places. Zero is at 0."""
    positive = values[values > 0]
    low, high = (positive.min() / 1.1, positive.max() * 1.1) if len(positive) else (0.01, 1.0)
    ticks = np.array(drawing.log_ticks(low, high, about=2))
    ticks = ticks[:: math.ceil(len(ticks) / limit)]
    at, ticks_at = (np.log(np.maximum(v, low) / low) / np.log(high / low) for v in (values, ticks))
    return at, ticks, ticks_at


def _draw(axes: Axes, names: list[str], x: np.ndarray, rates: Any, styles: list[Style]) -> float:
    """Draw the `rates` (curve, panel, x), and return the shape."""
    across = min(_WIDE_PANELS_ACROSS, len(names)) if len(names) <= _WIDE_PANELS else _PANELS_ACROSS
    down, name_lines = math.ceil(len(names) / across), 1 + names[0].count("\n")
    width, height = _PANEL_WIDTH, 0.9 - 0.13 * name_lines
    left, bottom = np.arange(len(names)) % across, -1 - np.arange(len(names)) // across

    def in_each_panel(xs: Any, ys: Any, **style: Any) -> None:
        lines = np.broadcast_arrays(left[:, None] + width * xs, bottom[:, None] + height * ys)
        with_gaps = np.pad(lines, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)
        axes.plot(*with_gaps.reshape(2, -1), **style)

    xs, x_ticks, x_at = _log_scale(x, limit := max(2, 9 // across))
    ys, y_ticks, y_at = _log_scale(rates, limit)
    for at in x_at:
        in_each_panel(at, np.arange(2), color=LIGHT, linewidth=0.6)
    for at in y_at:
        in_each_panel(np.arange(2), at, color=LIGHT, linewidth=0.6)
    in_each_panel(np.array([0, 0, 1]), np.array([1, 0, 0]), color=GREY, linewidth=0.6)
    for curve, style in zip(ys, styles, strict=True):
        in_each_panel(xs, curve, **style, linewidth=1)

    size = drawing.font_to_fit(axes, across * max(13, *map(len, "\n".join(names).split("\n"))))
    for k, name in enumerate(names):
        place = left[k] + width / 2, bottom[k] + height + 0.01
        axes.text(*place, plain(name), ha="center", va="bottom", fontsize=size)
    x_labels = [drawing.show_number(tick) for tick in x_ticks] * across
    y_labels = [plain(drawing.show_rate(tick)) for tick in y_ticks] * down
    axes.tick_params(labelsize=0.9 * size, left=False, bottom=False, pad=0)
    axes.set_xticks(np.add.outer(np.arange(across), width * x_at).ravel(), x_labels)
    axes.set_yticks(np.add.outer(np.arange(-down, 0), height * y_at).ravel(), y_labels)
    axes.set(xlim=(0, across - 0.99 + width), ylim=(-down, 0), frame_on=False)
    axes.grid(False)
    return down / across * (0.75 + 0.1 * name_lines)


def _panels(
    axes: Axes, selection: Selection, at: np.ndarray, rates: Any, styles: list[Style], *keys: str
) -> tuple[str, pd.DataFrame, float]:
    """All of a drawing but its title. `keys` name the curves and their `rates` (curve, part, x)."""
    learner, model = selection.require_leader()
    run, x = learner.run, selection.along_stream(learner.run, at)
    part_names = run.results.part.values
    if run.problem.part_kind != "binary":
        raise NothingToShowError("this figure needs one-vs-one or one-vs-rest")
    if run.has_many_classes:
        parts = learner.hardest_parts(model)[:_WIDE_PANELS]
        names = ["\n".join(shorten(side, 22) for side in run.sides_of(part)) for part in parts]
    else:
        parts = np.sort(np.argsort(-learner["mistakes"].max(axis=1), kind="stable")[:_MAX_PANELS])
        names = [shorten(name, 13) for name in part_names[parts]]
    shape = _draw(axes, names, x, rates := np.array(rates)[:, parts], styles)
    axes.set(xlabel=selection.stream_label, ylabel=keys[1].replace("_", " ").capitalize())
    levels = [style["label"].removeprefix("\u200b") for style in styles], part_names[parts], x
    columns = [keys[0], run.problem.noun, selection.stream_key]
    numbers = pd.MultiIndex.from_product(levels, names=columns).to_frame(index=False)
    caption = "All panels share their logarithmic scales, and zero is drawn at the bottom."
    if len(parts) < len(run.problem):
        caption += f" These are the {len(parts)} hardest {run.problem.noun}s."
    return caption, numbers.assign(**{keys[1]: rates.ravel()}), shape


def part_cumulative_error(axes: Axes, selection: Selection) -> Drawing:
    """The learners of the leading model's run."""
    run = selection.require_leader()[0].run
    families = [family for family in selection.families if family.run is run][:_MAX_CURVES]
    # Four points in a doubling, counted from the last, are as many as a small panel can show.
    points = np.flatnonzero(shown_points(run.results.point.values[run.in_first_pass]))
    points = points[:: -max(1, points_per_doubling(run) // 4)][::-1]
    rates = [np.mean([m.part_cumulative_error[:, points] for m in f.members], 0) for f in families]
    x, styles = run.results.point.values[points], [family.line for family in families]
    panels = _panels(axes, selection, x, rates, styles, "learner", "cumulative_error")
    return Drawing(f"Cumulative error of each {run.problem.noun}", *panels)


def part_test_error(axes: Axes, selection: Selection) -> Drawing:
    """The leading model, and faintly its learner's last iterate."""
    learner, model = selection.require_leader()
    run, colour = learner.run, selection.family_of(learner).line["color"]
    if len(x := run.results.test_point.values) < 2:
        raise NothingToShowError("this figure needs two test points or more")
    if selection.is_regression:
        raise NothingToShowError("a regression has no parts")
    alphas = ({"last": 0.35} if "last" in learner.models else {}) | {model: 1.0}
    rates = [learner["part_test_error"][:, learner.models[name]] for name in alphas]
    styles = [{"color": colour, "alpha": alphas[m]} | labelled(selection.models[m]) for m in alphas]
    panels = _panels(axes, selection, x, rates, styles, "model", f"{run.results.scored_on}_error")
    title = f"{run.results.scored_on.capitalize()} error of each {run.problem.noun}"
    return Drawing(f"{title}: {shorten(learner.label, 60)}", *panels)
