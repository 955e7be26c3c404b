"""Figures of errors and measures along the stream."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from dospa.report.drawing import GREY, Curves, Drawing, Style, log_axis, plain, shorten, show_rate
from dospa.report.palette import model_stroke
from dospa.report.study import Family, Study

# Recent rates span this many counting points, which is a quarter of a doubling.
_RECENT_POINTS = 4
_RECENTLY = "over about the latest sixth of the stream"
_SPREAD = " A band spans the seeds, and its line is their mean."
_MEASURES = {
    "hinge_loss": "The sum so far of max(0, 1 − margin), taken before each update.",
    "step_size": "The mean size of the updates so far: α, or the rate of a gradient step.",
    "weight_norm": "The Euclidean norm of the current weights.",
}


def family_legend(families: list[Family]) -> list[tuple[str, Style]]:
    return [(family.label, family.line) for family in families]


def shown_points(points: np.ndarray) -> np.ndarray:
    """Leave out the very start, where rates are noise and would squash the rest."""
    return points >= min(4096, points.max(initial=0) / 32)


def _training_curves(
    axes: Axes, study: Study, key: str, values: dict[Family, np.ndarray]
) -> Curves:
    """`values` has an array (seed, point) for each family. It may end before the last point."""
    curves = Curves(axes, study.stream_key, key)
    for family, own in values.items():
        shown = shown_points(points := family.results.point.values[: own.shape[1]])
        x = study.along_stream(family.run, points[shown])
        curves.add(x, own[:, shown], family.line, learner=family.label)
    log_axis(axes, "x", study.stream_label)
    return curves


def _online_rate(
    axes: Axes, study: Study, key: str, caption: str, rates: Callable[[Family], np.ndarray]
) -> Drawing:
    curves = _training_curves(axes, study, key, {f: rates(f) for f in study.families})
    log_axis(axes, "y", title := key.replace("_", " ").capitalize(), show_rate)
    caption += _SPREAD * study.has_seeds
    if all(run.results.attrs["data"]["generator"] for run in study.runs):
        caption += " Deformed digits begin at position 60,000 of the stream."
    return Drawing(title, caption, curves.numbers(), family_legend(study.families))


def _recent(counts: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """From cumulative counts (seed, pair, point)."""
    counts, seen = counts.sum(axis=1), seen.sum(axis=1)
    rates = np.full(counts.shape, np.nan)
    new_seen = seen[:, _RECENT_POINTS:] - seen[:, :-_RECENT_POINTS]
    valid = (new_seen > 0) & (seen[:, :-_RECENT_POINTS] >= 0)
    new = counts[:, _RECENT_POINTS:] - counts[:, :-_RECENT_POINTS]
    np.divide(new, new_seen, out=rates[:, _RECENT_POINTS:], where=valid)
    return rates


def _online_error(
    axes: Axes, study: Study, key: str, caption: str, rates: Callable[[Family], np.ndarray]
) -> Drawing:
    if not all(run.in_first_pass.all() for run in study.runs):
        caption += " It ends with the first pass, after which no example is new."
    return _online_rate(axes, study, key, caption, lambda f: rates(f)[:, f.run.in_first_pass])


def cumulative_error(axes: Axes, study: Study) -> Drawing:
    caption = "Mistakes so far over examples so far, each judged before the update that it causes."
    key = "cumulative_error"
    return _online_error(axes, study, key, caption, lambda family: family.stack(key))


def recent_error(axes: Axes, study: Study) -> Drawing:
    def rates(family: Family) -> np.ndarray:
        counts = ([row.online(name) for row in family.rows] for name in ("mistakes", "seen"))
        return _recent(*map(np.stack, counts))

    caption = f"The share of examples that were mistakes, {_RECENTLY}."
    return _online_error(axes, study, "recent_error", caption, rates)


def aggressive_updates(axes: Axes, study: Study) -> Drawing:
    def rates(family: Family) -> np.ndarray:
        return _recent(family.stack("updates"), family.stack("seen"))

    caption = f"The share of examples that changed the weights, {_RECENTLY}."
    return _online_rate(axes, study, "aggressive_updates", caption, rates)


def measure(name: str, axes: Axes, study: Study) -> Drawing:
    """One of the measures that the learners bring."""
    means = {f: f.stack(name).mean(axis=1) for f in study.families if name in f.results}
    means = {family: own for family, own in means.items() if np.isfinite(own).any()}
    curves = _training_curves(axes, study, name, means)
    title = name.replace("_", " ").capitalize()
    if name in _MEASURES:
        log_axis(axes, "y", title)
    else:  # a user's measure may be negative
        axes.set_ylabel(plain(title))
    caption = _MEASURES.get(name, f"The learners' own measure {name}.")
    caption += " It is the mean over the pairs." * (not all(r.has_one_pair for r in study.runs))
    return Drawing(title, caption, curves.numbers(), family_legend(list(means)))


def test_error(axes: Axes, study: Study) -> Drawing:
    """The chosen models of each learner, or else its default model."""
    families, chosen, label = study.scored_families, study.choice.models or (), study.choice.label
    strokes = {m: model_stroke(m, k) for k, m in enumerate(chosen)} if len(chosen) > 1 else {}
    curves = Curves(axes, study.stream_key, f"{study.scored_on} error".replace(" ", "_"))
    for family in families:
        first = family.rows[0]
        x = study.along_stream(family.run, family.results.test_point.values)
        for model in [m for m in chosen or [first.main_model or ""] if m in first.models]:
            errors = family.stack("test_error")[:, first.models[model]]
            # A mean over seeds would smooth the very fluctuation that `last` is there to show.
            errors = errors[:1] if model == "last" and chosen else errors
            line = family.line if len(families) > 1 else {"color": family.line["color"]}
            style = line | strokes.get(model, {})
            style |= {"label": f"{family.label}, {label(model)}"} if strokes else {}
            curves.add(x, errors, style, learner=family.label, model=label(model))
    numbers, y_label = curves.numbers(), f"{study.scored_on.capitalize()} error"
    log_axis(axes, "x", study.stream_label)
    log_axis(axes, "y", y_label, show_rate)

    legend, whose = family_legend(families), f"({', '.join(dict.fromkeys(numbers['model']))})"
    caption = "Each learner's default model." if not chosen else "The chosen models."
    if strokes:
        colour = families[0].line["color"] if len(families) == 1 else GREY
        of_models = [(label(model), {"color": colour} | own) for model, own in strokes.items()]
        legend = of_models if len(families) == 1 else legend + of_models
    if strokes and len(families) == 1:
        whose = f"of {shorten(families[0].label, 70)}"
        caption = f"The models of {families[0].label}."
    if study.has_seeds:
        caption += _SPREAD + " For last, only the first seed is drawn." * ("last" in chosen)
    return Drawing(f"{y_label} {whose}", caption, numbers, legend)
