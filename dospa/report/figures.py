"""Every figure by its name, and the calls that draw one from Python."""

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
from dospa.report.drawing import Drawing, Legend, plain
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
    if figure not in known:
        raise DospaError(f"there is no figure {figure!r}{suggest(figure, sorted(known))}")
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
    own_labels = [*choice.labels.values(), *map(str, runs if isinstance(runs, dict) else ())]

    def shown(label: str) -> str:  # only the caller's own labels may be mathematics
        return label if any(own in label for own in own_labels) else plain(label)

    earlier = len(ax.lines)
    drawing = draw(ax, study)
    for line in ax.lines[earlier:]:  # for a legend that the caller makes anew
        line.set_label(shown(str(line.get_label())))
    _extend_legend(ax, [(shown(label), style) for label, style in drawing.legend])
    return ax


def _extend_legend(axes: Axes, entries: Legend) -> None:
    """Keeps the entries of earlier calls on the same axes."""
    if not entries:
        return
    earlier = axes.get_legend()
    handles: list[Any] = list(earlier.legend_handles) if earlier else []
    labels = [text.get_text() for text in earlier.get_texts()] if earlier else []
    handles += [Line2D([], [], **style) for _, style in entries]
    labels += [label for label, _ in entries]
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
