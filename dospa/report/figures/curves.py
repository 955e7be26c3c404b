"""Figures of errors, measures and regret along the stream."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from dospa.report.figures.drawing import (
    GREY,
    Curves,
    Drawing,
    error_axis,
    log_axis,
    plain,
    shorten,
    show_number,
    show_rate,
)
from dospa.report.results.palette import labelled, model_stroke
from dospa.report.results.runs import LearnerResults, Run
from dospa.report.results.selection import NothingToShowError, Selection

_SPREAD = " A band spans the seeds, and its line is their mean."
_MEASURES = {
    "hinge_loss": "The sum of the losses before updates: the hinge, or an error's excess over ε.",
    "step_size": "The mean size of the updates so far: α, or the rate of a gradient step.",
    "weight_norm": "The Euclidean norm of the current weights.",
}
# A learner's values at the first counting points of its run, or None if it has none.
_Values = Callable[[LearnerResults], np.ndarray | None]


def shown_points(points: np.ndarray) -> np.ndarray:
    """Leave out the very start, where rates are noise and would squash the rest."""
    return points >= min(4096, points.max(initial=0) / 32)


def points_per_doubling(run: Run) -> int:
    """Runs with many parts count less often, down to once in each doubling of the stream."""
    doublings = np.log2(run.results.point.values).astype(int)
    # The second most, since the end of the first pass adds a point to one doubling.
    return max(1, int(np.sort(np.bincount(doublings[:-1], minlength=2))[-2]))


def _training_curves(axes: Axes, selection: Selection, key: str, values: _Values) -> Curves:
    curves = Curves(axes, selection.stream_key, key)
    for family in selection.families:
        if seeds := [seed for seed in map(values, family.members) if seed is not None]:
            shown = shown_points(points := family.run.results.point.values[: len(seeds[0])])
            x = selection.along_stream(family.run, points[shown])
            curves.add(x, np.stack(seeds)[:, shown], family.line, learner=family.label)
    log_axis(axes, "x", selection.stream_label)
    return curves


def _rates(axes: Axes, selection: Selection, key: str, caption: str, rates: _Values) -> Drawing:
    curves = _training_curves(axes, selection, key, rates)
    title = key.replace("_", " ").capitalize().replace("error", selection.error_name)
    log_axis(axes, "y", title, show_number if "RMSE" in title else show_rate)
    if key.endswith("error") and not all(run.in_first_pass.all() for run in selection.runs):
        caption += " It ends with the first pass, after which no example is new."
    caption += _SPREAD * selection.has_seeds
    if all(run.results.attrs["data"]["generator"] for run in selection.runs):
        caption += " Deformed digits begin at position 60,000 of the stream."
    return curves.drawing(title, caption)


def _recent(run: Run, counts: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """From cumulative counts (part, point), the rates over a quarter of a doubling or one step."""
    counts, seen, lag = counts.sum(axis=0), seen.sum(axis=0), max(1, points_per_doubling(run) // 4)
    rates, new_seen = np.full(counts.shape, np.nan), seen[lag:] - seen[:-lag]
    valid = (new_seen > 0) & (seen[:-lag] >= 0)
    np.divide(counts[lag:] - counts[:-lag], new_seen, out=rates[lag:], where=valid)
    return rates


def _recently(selection: Selection) -> str:
    share = {1: "half", 2: "third"}.get(min(map(points_per_doubling, selection.runs)), "sixth")
    return f"over about the latest {share} of the stream"


def cumulative_error(axes: Axes, selection: Selection) -> Drawing:
    def rates(learner: LearnerResults) -> np.ndarray:
        return learner["cumulative_error"][learner.run.in_first_pass]

    caption = "Mistakes so far over examples so far, each judged before the update that it causes."
    if selection.is_regression:
        caption = "Of the examples so far, each predicted before the update that it causes."
    return _rates(axes, selection, "cumulative_error", caption, rates)


def recent_error(axes: Axes, selection: Selection) -> Drawing:
    def rates(learner: LearnerResults) -> np.ndarray:
        if selection.is_regression:
            sums = learner["prequential_loss"][None], learner["prequential_size"][None]
        else:
            sums = learner.online("mistakes"), learner.online("seen")
        return learner.run.problem.error(_recent(learner.run, *sums), 1)[learner.run.in_first_pass]

    what = (
        "The RMSE before each update"
        if selection.is_regression
        else "The share of examples that were mistakes"
    )
    caption = f"{what}, {_recently(selection)}."
    return _rates(axes, selection, "recent_error", caption, rates)


def aggressive_updates(axes: Axes, selection: Selection) -> Drawing:
    def rates(learner: LearnerResults) -> np.ndarray:
        return _recent(learner.run, learner["updates"], learner["seen"])

    caption = f"The share of examples that changed the weights, {_recently(selection)}."
    return _rates(axes, selection, "aggressive_updates", caption, rates)


def measure(name: str, axes: Axes, selection: Selection) -> Drawing:
    """One of the measures that the learners bring."""

    def means(learner: LearnerResults) -> np.ndarray | None:
        return learner[name].mean(axis=0) if name in learner.run.results else None

    curves = _training_curves(axes, selection, name, means)
    axes.set_ylabel(plain(title := name.replace("_", " ").capitalize()))
    if name in _MEASURES:  # a user's measure may be negative
        log_axis(axes, "y", title)
    caption = _MEASURES.get(name, f"The learners' own measure {name}.")
    if not all(run.has_one_part for run in selection.runs):
        caption += f" It is the mean over the {selection.noun}s."
    return curves.drawing(title, caption)


def excess(key: str, online: str, fixed: str, axes: Axes, selection: Selection) -> Drawing:
    """How far the learners' variable `online` is above their comparators' `fixed`."""

    def totals(learner: LearnerResults) -> np.ndarray | None:
        found = learner.run.regret
        if not (found and learner.name in found.learner):
            return None
        total = (found[online] - found[fixed]).sel(learner=learner.name).sum("part", skipna=False)
        return total.reindex(point=learner.run.results.point).values

    if not any(run.regret for run in selection.runs):
        raise NothingToShowError("this figure needs a run's folder, after `dospa regret` on it")
    curves = _training_curves(axes, selection, key, totals)
    log_axis(axes, "y", title := key.replace("_", " ").capitalize())
    caption = (
        f"The learner's cumulative {online.replace('_', ' ')} minus the comparator's, summed over"
        f" the {selection.noun}s. Only values above 0 show."
    )
    return curves.drawing(title, caption)


def test_error(axes: Axes, selection: Selection) -> Drawing:
    """The chosen models of each learner, or else its default model."""
    families, chosen = selection.scored_families, selection.choice.models or ()
    strokes = {m: model_stroke(m, k) for k, m in enumerate(chosen)} if len(chosen) > 1 else {}
    curves = Curves(axes, selection.stream_key, selection.error_label.lower().replace(" ", "_"))
    label, drawn = selection.choice.label, {}
    for family in families:
        first = family.members[0]
        x = selection.along_stream(family.run, family.run.results.test_point.values)
        for model in [m for m in chosen or [first.main_model] if m in first.models]:
            errors, drawn[model] = family.stack("test_error")[:, first.models[model]], label(model)
            # A mean over seeds would smooth the very fluctuation that `last` is there to show.
            errors = errors[:1] if model == "last" and chosen else errors
            style = family.line
            if strokes and len(families) == 1:
                style = {"color": style["color"]} | strokes[model] | labelled(label(model))
            elif strokes:
                style = style | strokes[model] | {"label": None}
            curves.add(x, errors, style, learner=family.label, model=label(model))
    log_axis(axes, "x", selection.stream_label)
    error_axis(axes, selection, selection.error_label)

    whose = f"({', '.join(drawn.values())})"
    caption = "The chosen models." if chosen else "Each learner's default model."
    if strokes and len(families) == 1:
        whose, caption = f"of {shorten(family.label, 70)}", f"The models of {family.label}."
    elif strokes:  # the legend names each family and each model, and not every combination
        of_models = [{"color": GREY} | strokes[model] | labelled(label(model)) for model in drawn]
        for style in [family.line for family in families] + of_models:
            axes.plot([], [], **style)
    if selection.has_seeds:
        caption += _SPREAD + " For last, only the first seed is drawn." * ("last" in chosen)
    return curves.drawing(f"{selection.error_label} {whose}", caption)
