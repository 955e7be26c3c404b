"""Every figure by its name, and the calls that draw one from Python."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dospa.errors import DospaError
from dospa.report.figures import (
    class_maps,
    curves,
    decisions,
    images,
    panels,
    prequential,
    residuals,
    trade_offs,
)
from dospa.report.figures.drawing import Draw, Drawing, plain
from dospa.report.results.loading import Runs, select
from dospa.report.results.selection import Selection
from dospa.settings import suggest

FIGURES: dict[str, Draw] = {
    "cumulative_error": curves.cumulative_error,
    "recent_error": curves.recent_error,
    "prequential_error": prequential.prequential_error,
    "window_error": prequential.window_error,
    "aggressive_updates": curves.aggressive_updates,
    "test_error": curves.test_error,
    "regret": partial(curves.excess, "regret", "hinge_loss", "comparator_loss"),
    "extra_mistakes": partial(curves.excess, "extra_mistakes", "mistakes", "comparator_mistakes"),
    "error_by_rank": trade_offs.error_by_rank,
    "error_by_time": trade_offs.error_by_time,
    "class_errors": decisions.class_errors,
    "roc_curve": decisions.roc_curve,
    "reliability": decisions.reliability,
    "residuals": residuals.residuals,
    "residual_histogram": residuals.residual_histogram,
    "column_importance": decisions.column_importance,
    "strongest_features": decisions.strongest_features,
    "pair_map": class_maps.pair_map,
    "pair_overview": class_maps.pair_overview,
    "confusion": class_maps.confusion,
    "part_cumulative_error": panels.part_cumulative_error,
    "part_test_error": panels.part_test_error,
    "pair_cumulative_error": panels.part_cumulative_error,
    "pair_test_error": panels.part_test_error,
    "samples": images.samples,
    "misread": images.misread,
    "factors": images.factors,
}


def measure_figures(selection: Selection) -> dict[str, Draw]:
    """One figure for each measure that the learners bring."""
    names = (name for run in selection.runs for name in run.results.attrs["measures"])
    return {name: partial(curves.measure, name) for name in names}


def _find(figure: str, selection: Selection) -> Callable[[Axes], Drawing]:
    known = measure_figures(selection) | FIGURES
    if str(figure) not in known:
        raise DospaError(f"there is no figure {figure!r}{suggest(str(figure), sorted(known))}")
    return lambda axes: known[figure](axes, selection)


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
    draw = _find(figure, select(runs, learners=learners, pairs=pairs, models=models, labels=labels))
    if ax is None:
        from matplotlib import pyplot  # it chooses a backend, which only this case needs

        shape = draw(Figure().add_subplot()).shape  # an error here leaves no empty window open
        width = pyplot.rcParams["figure.figsize"][0]
        ax = pyplot.subplots(figsize=(width, width * (shape + 0.05)), layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise DospaError(f"ax must be one matplotlib Axes, and not {type(ax).__name__}")
    given = [*(labels or {}).values(), *map(str, runs if isinstance(runs, dict) else ())]
    before = ax.get_legend_handles_labels()[0]
    draw(ax)
    if added := [line for line in ax.get_legend_handles_labels()[0] if line not in before]:
        for line in added:
            line.set_label(_plain_but_for(given, str(line.get_label())))
        above: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 4}
        ax.legend(**{} if ax.get_frame_on() else above)  # panels fill the axes
    return ax


def _plain_but_for(labels: list[str], text: str) -> str:
    """Only the caller's labels may be mathematics, and not names that are joined to them."""
    longest_first = sorted(filter(None, labels), key=len, reverse=True)
    pieces = re.split(f"({'|'.join(map(re.escape, longest_first))})", text)
    return "".join(piece if piece in labels else plain(piece) for piece in pieces)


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
    draw = _find(figure, select(runs, learners=learners, pairs=pairs, models=models, labels=labels))
    return draw(Figure().add_subplot()).numbers
