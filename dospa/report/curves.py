"""Figures of errors against examples, rank and time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dospa.report.canvas import GREY, Picture, log_axis, new_axes, shorten, show_count, show_rate
from dospa.report.study import Family, Study

_MAX_FAMILY_FIGURES = 12
# Recent rates span this many counting points, which is a quarter of a doubling.
_RECENT_POINTS = 4
_SPREAD = " A band spans the seeds, and its line is their mean."
_MEASURES = {
    "hinge_loss": "The sum so far of max(0, 1 − margin), taken before each update.",
    "step_size": "The mean size of the updates so far: α, or the rate of a gradient step.",
    "weight_norm": "The Euclidean norm of the current weights.",
}
MODEL_STYLES: dict[str, dict[str, Any]] = {
    "last": {"linewidth": 0.8, "marker": "o", "markersize": 2.5, "alpha": 0.75},
    "naive": {"linewidth": 4.5, "alpha": 0.22},
    "average": {"linewidth": 1.6},
    "tail": {"linewidth": 1.4, "linestyle": "--"},
}


def family_legend(
    families: list[Family], markers: bool = False
) -> list[tuple[str, dict[str, Any]]]:
    if markers:
        return [
            (f.label, {"color": f.colour, "marker": f.marker, "linestyle": ""}) for f in families
        ]
    return [(f.label, {"color": f.colour, "linestyle": f.dash}) for f in families]


def draw_repeats(
    axes: Axes, x: np.ndarray, repeats: np.ndarray, band: bool = True, **style: Any
) -> None:
    """The mean over repeats, where all of them were measured, in a band from least to most."""
    measured = np.isfinite(repeats).all(axis=0)
    x, repeats = x[measured], repeats[:, measured]
    if len(x) == 1:
        style |= {"marker": "o", "markersize": 4}
    axes.plot(x, repeats.mean(axis=0), **style)
    if band and len(repeats) > 1 and len(x):
        low, high = repeats.min(axis=0), repeats.max(axis=0)
        axes.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0)


def _over_examples(axes: Axes, y_label: str) -> None:
    log_axis(axes, "x", "Examples seen", show_count, limit=6)
    log_axis(axes, "y", y_label, show_rate)


def shown_points(points: np.ndarray) -> np.ndarray:
    """Leave out the very start, where rates are noise and would squash the rest."""
    return points >= min(4096, points.max(initial=0) / 32)


def _recent(family: Family, variable: str) -> np.ndarray:
    counts, seen = family.stack(variable).sum(axis=1), family.stack("seen").sum(axis=1)
    rates = np.full(counts.shape, np.nan)
    new_seen = seen[:, _RECENT_POINTS:] - seen[:, :-_RECENT_POINTS]
    valid = (new_seen > 0) & (seen[:, :-_RECENT_POINTS] >= 0)
    new = counts[:, _RECENT_POINTS:] - counts[:, :-_RECENT_POINTS]
    np.divide(new, new_seen, out=rates[:, _RECENT_POINTS:], where=valid)
    return rates


def training_curves(study: Study) -> Iterator[Picture]:
    remarks = _SPREAD if any(len(f.rows) > 1 for f in study.families) else ""
    if all(run.results.attrs["data"]["generator"] for run in study.runs):
        remarks += " Deformed digits begin at 60,000."
    window = "over about the latest sixth of the stream"
    kinds: list[tuple[str, str, str, Callable[[Family], np.ndarray]]] = [
        (
            "cumulative_error",
            "Cumulative error",
            "Mistakes so far over examples so far, judged before each update, on all pairs.",
            lambda family: family.stack("cumulative_error"),
        ),
        ("recent_error", "Recent error", f"Mistakes {window}.", lambda f: _recent(f, "mistakes")),
        (
            "aggressive_updates",
            "Share of aggressive updates",
            f"Examples with a margin below 1, {window}.",
            lambda family: _recent(family, "updates"),
        ),
    ]
    for name, title, caption, rates in kinds:
        axes = new_axes(title, legend=family_legend(study.families))
        for family in study.families:
            points = family.results.point.values
            shown = shown_points(points)
            draw_repeats(
                axes,
                points[shown],
                rates(family)[:, shown],
                color=family.colour,
                linestyle=family.dash,
            )
        _over_examples(axes, "Share of examples")
        yield Picture(name, caption + remarks, axes)


def measure_curves(study: Study) -> Iterator[Picture]:
    """One figure for each measure that the learners bring."""
    names = dict.fromkeys(name for run in study.runs for name in run.results.attrs["measures"])
    for number, name in enumerate(names, 1):
        means = {f: f.stack(name).mean(axis=1) for f in study.families if name in f.results}
        means = {family: own for family, own in means.items() if np.isfinite(own).any()}
        axes = new_axes(name.replace("_", " ").capitalize(), legend=family_legend(list(means)))
        for family, own in means.items():
            shown = shown_points(points := family.results.point.values)
            draw_repeats(
                axes, points[shown], own[:, shown], color=family.colour, linestyle=family.dash
            )
        log_axis(axes, "x", "Examples seen", show_count, limit=6)
        if name in _MEASURES:
            log_axis(axes, "y", "Mean over the pairs", _show_number)
        caption = _MEASURES.get(name, f"The measure {name}, as a mean over the pairs.")
        yield Picture(f"measure_{number}", caption, axes)


def _show_number(number: float) -> str:
    return show_count(number) if number >= 1000 else f"{number:.3g}"


def _scored(study: Study) -> list[Family]:
    return [family for family in study.families if all(row.models for row in family.rows)]


def _errors(family: Family, model: str | None) -> np.ndarray:
    return family.stack("test_error")[:, family.rows[0].models[model or ""]]


def test_curves(study: Study) -> Iterator[Picture]:
    families, y_label = _scored(study), f"{study.scored_on.capitalize()} error"
    axes = new_axes(f"{y_label} of the averaged models", legend=family_legend(families))
    for family in families:
        errors = _errors(family, family.rows[0].main_model)
        draw_repeats(
            axes,
            family.results.test_point.values,
            errors,
            color=family.colour,
            linestyle=family.dash,
        )
    _over_examples(axes, y_label)
    yield Picture("test_error", "Each learner's default model, such as its average.", axes)

    several = [family for family in families if len(family.rows[0].models) > 1]
    for number, family in enumerate(several[:_MAX_FAMILY_FIGURES], 1):
        styles = {
            m: {"color": family.colour} | MODEL_STYLES.get(m, {}) for m in family.rows[0].models
        }
        axes = new_axes(
            f"{shorten(family.label, 70)}: last against the averages", legend=list(styles.items())
        )
        for model, style in styles.items():
            # A mean over seeds would smooth the very fluctuation that `last` is there to show.
            errors = _errors(family, model)[: 1 if model == "last" else None]
            draw_repeats(
                axes, family.results.test_point.values, errors, band=model == "average", **style
            )
        _over_examples(axes, y_label)
        seeds = " Averages are means over seeds; last is one seed." if len(family.rows) > 1 else ""
        yield Picture(f"test_error_{number}", f"Every model of {family.label}.{seeds}", axes)


def _finals(family: Family) -> np.ndarray:
    return np.array([e.value for row in family.rows if (e := row.estimate(row.main_model))])


def _mark(axes: Axes, x: float, family: Family) -> None:
    finals = _finals(family)
    axes.plot([x, x], [finals.min(), finals.max()], color=family.colour)
    axes.plot([x], [finals.mean()], color=family.colour, marker=family.marker, markersize=7)


def trade_offs(study: Study) -> Iterator[Picture]:
    families, y_label = _scored(study), f"{study.scored_on.capitalize()} error"
    ranked = sorted((f for f in families if f.rows[0]["rank"]), key=lambda f: f.rows[0]["rank"])
    bars = " Bars span the seeds." if any(len(f.rows) > 1 for f in families) else ""
    if ranked:
        others = [family for family in families if family not in ranked]
        legend = family_legend(others) + family_legend(ranked, markers=True)
        axes = new_axes("Error against rank", legend=legend)
        ranks = [int(family.rows[0]["rank"]) for family in ranked]
        if len(set(ranks)) == len(ranks):
            axes.plot(
                ranks, [_finals(family).mean() for family in ranked], color=GREY, linewidth=0.8
            )
        for rank, family in zip(ranks, ranked, strict=True):
            _mark(axes, rank, family)
        for family in others:
            level = [_finals(family).mean()] * 2
            axes.plot(
                [ranks[0] / 1.2, ranks[-1] * 1.2], level, color=family.colour, linestyle=family.dash
            )
        log_axis(axes, "x", "Rank", show_count)
        axes.set_xticks(sorted(set(ranks)), map(str, sorted(set(ranks))))
        log_axis(axes, "y", y_label, show_rate)
        yield Picture(
            "error_by_rank",
            f"Averaged models at the end. Level lines have no rank.{bars}",
            axes,
        )

    axes = new_axes("Error against training time", legend=family_legend(families, markers=True))
    for family in families:
        _mark(
            axes, float(np.mean([row.final("train_seconds") or 0 for row in family.rows])), family
        )
    log_axis(axes, "x", "Training time over all workers (s)", "{:.3g}".format, limit=6)
    log_axis(axes, "y", y_label, show_rate)
    yield Picture("error_by_time", f"Averaged models at the end.{bars}", axes)
