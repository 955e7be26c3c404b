"""Curves pair by pair, in small panels with shared logarithmic scales."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba

from dospa.report.curves import shown_points
from dospa.report.drawing import (
    GREY,
    LIGHT,
    Drawing,
    NothingToDrawError,
    Style,
    font_to_fit,
    log_ticks,
    plain,
    shorten,
    show_number,
    show_rate,
)
from dospa.report.hardest import hardest_pairs
from dospa.report.study import Study

_MAX_PANELS, _PANELS_ACROSS = 45, 5
_WIDE_PANELS, _WIDE_PANELS_ACROSS = 12, 3  # with room for two names in full
_MAX_SERIES = 10
_PANEL_WIDTH = 0.88  # of its cell


class _Series(NamedTuple):
    label: str
    style: Style
    rates: np.ndarray  # (pair, point)


def _shown_pairs(study: Study) -> np.ndarray:
    row, model = study.require_leader()
    if row.run.has_many_classes:
        return hardest_pairs(row, model)[:_WIDE_PANELS]
    return np.sort(np.argsort(-row["mistakes"].max(axis=1), kind="stable")[:_MAX_PANELS])


def _scaled(values: np.ndarray | list[float], low: float, high: float) -> np.ndarray:
    """From 0 at `low` to 1 at `high`, on a logarithmic scale. Zero is drawn as `low`."""
    return np.log(np.maximum(values, low) / low) / np.log(high / low)


def _span(values: np.ndarray) -> tuple[float, float]:
    positive = values[values > 0]
    return (positive.min() / 1.1, positive.max() * 1.1) if len(positive) else (0.01, 1.0)


def _draw_panels(
    axes: Axes, names: list[str], across: int, x: np.ndarray, series: list[_Series]
) -> float:
    """Returns the shape. Each panel has a cell of the one axes, which is many times faster."""
    down, name_lines = math.ceil(len(names) / across), 1 + names[0].count("\n")
    height = 0.9 - 0.13 * name_lines  # of a panel in its cell
    corners = np.array([(k % across, -1 - k // across) for k in range(len(names))], float)
    x_span, y_span = _span(x), _span(np.concatenate([own.rates.ravel() for own in series]))
    x_ticks, y_ticks = log_ticks(*x_span, max(2, 8 // across)), log_ticks(*y_span, 3)
    x_at, y_at = _PANEL_WIDTH * _scaled(x_ticks, *x_span), height * _scaled(y_ticks, *y_span)

    def in_each_panel(lines: list[list[tuple[float, float]]], colour: str) -> None:
        placed = (corners[:, None, None] + np.array(lines)).reshape(-1, 2, 2)
        axes.add_collection(LineCollection(list(placed), colors=colour, linewidths=0.6))

    in_each_panel([[(at, 0), (at, height)] for at in x_at], LIGHT)
    in_each_panel([[(0, at), (_PANEL_WIDTH, at)] for at in y_at], LIGHT)
    in_each_panel([[(0, 0), (0, height)], [(0, 0), (_PANEL_WIDTH, 0)]], GREY)
    along = _PANEL_WIDTH * _scaled(x, *x_span)
    for _, style, rates in series:
        points = np.stack(np.broadcast_arrays(along, height * _scaled(rates, *y_span)), axis=-1)
        colour, dash = to_rgba(style["color"], style.get("alpha")), style.get("linestyle", "-")
        lines = list(corners[:, None] + points)
        axes.add_collection(LineCollection(lines, colors=colour, linestyles=[dash], linewidths=1))

    size = font_to_fit(
        axes, across * max(13, *(len(line) for n in names for line in n.split("\n")))
    )
    for (left, bottom), name in zip(corners, names, strict=True):
        place = left + _PANEL_WIDTH / 2, bottom + height + 0.01
        axes.text(*place, plain(name), ha="center", va="bottom", fontsize=size)
    x_labels, y_labels = map(show_number, x_ticks), (plain(show_rate(tick)) for tick in y_ticks)
    axes.set_xticks((np.arange(across)[:, None] + x_at).ravel(), [*x_labels] * across)
    axes.set_yticks((np.arange(-down, 0)[:, None] + y_at).ravel(), [*y_labels] * down)
    axes.tick_params(labelsize=0.9 * size, length=2)
    axes.set(xlim=(0, across - 0.99 + _PANEL_WIDTH), ylim=(-down, 0), frame_on=False)
    axes.grid(False)
    return down / across * (0.75 + 0.1 * name_lines)


def _panels(
    axes: Axes, study: Study, positions: np.ndarray, series: list[_Series], keys: tuple[str, str]
) -> tuple[str, pd.DataFrame, list[tuple[str, Style]], float]:
    """All of a drawing but its title. `keys` name the columns of the series and of their rates."""
    run, pairs = study.require_leader()[0].run, _shown_pairs(study)
    x, pair_names = study.along_stream(run, positions), run.results.pair.values[pairs]
    names, across = [shorten(str(name), 13) for name in pair_names], _PANELS_ACROSS
    if run.has_many_classes:
        names = ["\n".join(shorten(name, 22) for name in run.classes_of(pair)) for pair in pairs]
    if len(pairs) <= _WIDE_PANELS:
        across = min(_WIDE_PANELS_ACROSS, len(pairs))
    shape = _draw_panels(axes, names, across, x, series)
    axes.set(xlabel=study.stream_label, ylabel=keys[1].replace("_", " ").capitalize())
    levels = [own.label for own in series], pair_names, x
    index = pd.MultiIndex.from_product(levels, names=[keys[0], "pair", study.stream_key])
    numbers = pd.DataFrame({keys[1]: np.ravel([own.rates for own in series])}, index).reset_index()
    caption = "All panels share their logarithmic scales, and zero is drawn at the bottom."
    if len(pairs) < run.results.sizes["pair"]:
        caption += f" These are the {len(pairs)} hardest pairs."
    legend = [(own.label, own.style) for own in series]
    return caption, numbers, legend, shape


def pair_cumulative_error(axes: Axes, study: Study) -> Drawing:
    """The learners of the leading model's run."""
    run, pairs = study.require_leader()[0].run, _shown_pairs(study)
    # Every fourth point, counted from the last, is as much as a small panel can show.
    points = np.flatnonzero(shown_points(run.results.point.values[run.in_first_pass]))[::-4][::-1]
    series = []
    for family in [family for family in study.families if family.run is run][:_MAX_SERIES]:
        rates = np.mean([row.pair_cumulative_error[pairs][:, points] for row in family.rows], 0)
        series.append(_Series(family.label, family.line, rates))
    positions, keys = run.results.point.values[points], ("learner", "cumulative_error")
    return Drawing("Cumulative error of each pair", *_panels(axes, study, positions, series, keys))


def pair_test_error(axes: Axes, study: Study) -> Drawing:
    """The leading model, and faintly its learner's last iterate."""
    (row, model), pairs = study.require_leader(), _shown_pairs(study)
    positions = row.run.results.test_point.values
    if len(positions) < 2:
        raise NothingToDrawError("this figure needs two test points or more")
    colour = next(family.line["color"] for family in study.families if row in family.rows)
    series = [
        _Series(
            study.choice.label(name),
            {"color": colour, "alpha": alpha},
            row["pair_test_error"][pairs, row.models[name]],
        )
        for name, alpha in ({"last": 0.35} | {model: 1.0}).items()
        if name in row.models
    ]
    scored_on = row.run.results.attrs["scored_on"]
    title = f"{scored_on.capitalize()} error of each pair: {shorten(row.label, 60)}"
    return Drawing(title, *_panels(axes, study, positions, series, ("model", f"{scored_on}_error")))
