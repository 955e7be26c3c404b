"""Every figure by its name, and the calls that draw one from Python."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dospa.errors import DospaError
from dospa.report import class_maps, curves, decisions, images, panels, regret, trade_offs
from dospa.report.choice import Choice
from dospa.report.drawing import Drawing, plain
from dospa.report.loading import Runs, load_study
from dospa.report.study import Study
from dospa.settings import suggest

Draw = Callable[[Axes, Study], Drawing]
FIGURES: dict[str, Draw] = {
    draw.__name__: draw
    for draw in (
        curves.cumulative_error,
        curves.recent_error,
        curves.aggressive_updates,
        curves.test_error,
        regret.regret,
        regret.extra_mistakes,
        trade_offs.error_by_rank,
        trade_offs.error_by_time,
        decisions.class_errors,
        decisions.roc_curve,
        decisions.column_importance,
        decisions.strongest_features,
        class_maps.pair_map,
        class_maps.pair_overview,
        class_maps.confusion,
        panels.pair_cumulative_error,
        panels.pair_test_error,
        images.samples,
        images.misread,
        images.factors,
    )
}


def measure_figures(study: Study) -> dict[str, Draw]:
    """One figure for each measure that the learners bring."""
    names = (name for run in study.runs for name in run.results.attrs["measures"])
    return {name: partial(curves.measure, name) for name in names}


def _find(figure: str, study: Study) -> Draw:
    known = measure_figures(study) | FIGURES
    if str(figure) not in known:
        raise DospaError(f"there is no figure {figure!r}{suggest(str(figure), sorted(known))}")
    return known[figure]


def plot(
    runs: Runs,
    figure: str,
    *,
    learners: Sequence[str] | None = None,
    pairs: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a figure of the report, in the caller's matplotlib style and without a title.

    A figure of one model shows the one that a report with the same choices would lead with.

    Args:
        runs: A run's results or folder, a list of those, or a dict of them by their labels.
        figure: A name such as `"cumulative_error"`, `"test_error"` or `"confusion"`, or that of a
            measure such as `"hinge_loss"`.
        learners: Only these, in this order. The name of a family chooses all its seeds.
        pairs: Only these, such as `["4-9"]`. Their errors are then pooled.
        models: Only these, such as `["last", "average"]`. By default each learner's own.
        labels: Text to show for the names of runs, learners and models. It may hold mathematics.
        ax: The axes to draw on. By default those of a new pyplot figure.

    Returns:
        The axes.
    """
    choice = Choice.of(learners, pairs, models, labels)
    study = load_study(runs, choice)
    draw = _find(figure, study)
    if ax is None:
        from matplotlib import pyplot  # it chooses a backend, which only this case needs

        shape = draw(Figure().add_subplot(), study).shape  # and a refusal leaves no empty window
        width = pyplot.rcParams["figure.figsize"][0]
        ax = pyplot.subplots(figsize=(width, width * (shape + 0.05)), layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise DospaError(f"ax must be one matplotlib Axes, and not {type(ax).__name__}")
    own_labels = [*choice.labels.values(), *map(str, runs if isinstance(runs, dict) else ())]
    shown = partial(_plain_but_for, own_labels)

    earlier, entries = len(ax.lines), _legend_entries(ax)
    drawing = draw(ax, study)
    for line in ax.lines[earlier:]:  # for a legend that the caller makes anew
        line.set_label(shown(str(line.get_label())))
    if drawing.legend:
        entries += [(Line2D([], [], **style), shown(label)) for label, style in drawing.legend]
        _set_legend(ax, entries)
    return ax


def _plain_but_for(own_labels: list[str], text: str) -> str:
    """Only the caller's own labels may be mathematics, and not names that are joined to them."""
    longest_first = sorted(filter(None, own_labels), key=len, reverse=True)
    if not longest_first:
        return plain(text)
    parts = re.split(f"({'|'.join(map(re.escape, longest_first))})", text)
    return "".join(part if part in own_labels else plain(part) for part in parts)


def _legend_entries(axes: Axes) -> list[tuple[Any, str]]:
    """Those of the legend that the axes have, or else of the one that they would get."""
    if legend := axes.get_legend():
        labels = [text.get_text() for text in legend.get_texts()]
        return list(zip(legend.legend_handles, labels, strict=True))
    return list(zip(*axes.get_legend_handles_labels(), strict=True))


def _set_legend(axes: Axes, entries: list[tuple[Any, str]]) -> None:
    handles, labels = zip(*entries, strict=True)
    if axes.get_frame_on():
        axes.legend(handles, labels)
    else:  # panels leave no free corner
        axes.legend(handles, labels, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)


def figure_data(
    runs: Runs,
    figure: str,
    *,
    learners: Sequence[str] | None = None,
    pairs: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """The numbers that `plot` draws for the same arguments, as in the figure's CSV file."""
    choice = Choice.of(learners, pairs, models, labels)
    study = load_study(runs, choice)
    return _find(figure, study)(Figure().add_subplot(), study).numbers
