"""The figures of a study, whose results are in the order of their mean ranks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from dospa.report.figures.drawing import GREY, Drawing, log_axis, plain, show_rate, tick_labels
from dospa.studies.statistics import LEVEL
from dospa.studies.tables import labels

_MOST_LEARNERS = 40
_MARKERS = "osD^v"


def indistinct_groups(ranks: np.ndarray, difference: float) -> Iterator[tuple[int, int]]:
    """The first and last of each largest group of rising ranks that lie within the difference.

    >>> list(indistinct_groups(np.array([1, 1.5, 2.2, 4]), 1))
    [(0, 1), (1, 2)]
    """
    reached = 0
    for first, last in enumerate((ranks.searchsorted(ranks + difference, "right") - 1).tolist()):
        if last > max(first, reached):
            yield first, (reached := last)


def critical_difference(axes: Axes, results: xr.Dataset) -> Drawing:
    names, ranks = labels(results)[:_MOST_LEARNERS], results.mean_rank.values[:_MOST_LEARNERS]
    rows, difference = np.arange(len(names)), results.attrs.get("critical_difference")
    axes.hlines(rows, 1, ranks, color=GREY, lw=0.5)
    axes.plot(ranks, rows, "o", color="black")
    groups = list(indistinct_groups(ranks, difference)) if difference else []
    for k, (first, last) in enumerate(groups, len(names)):
        axes.plot(ranks[[first, last]], [k, k], color="black", lw=3, solid_capstyle="round")
    if groups:
        axes.vlines(ranks, rows, len(names) + len(groups) - 1, color=GREY, lw=0.5, ls=":")
    axes.set_yticks(rows, tick_labels(names, 30))
    axes.set(xlim=(0.9, results.sizes["learner"] + 0.1), xlabel="Mean rank")
    axes.set_ylim(len(names) + len(groups) - 0.5, -0.5)
    caption = "Each learner's rank, averaged over the data sets."
    if difference:
        caption += (
            f" A bar joins learners within Nemenyi's critical difference, {difference:.2f} at the"
            f" level {LEVEL}."
        )
    numbers = pd.DataFrame({"learner": labels(results), "mean_rank": results.mean_rank.values})
    title = "Critical-difference diagram" if difference else "Mean ranks"
    return Drawing(title, caption, numbers, 0.1 + 0.055 * (len(names) + len(groups)))


def error_by_time(axes: Axes, results: xr.Dataset) -> Drawing:
    """Errors of several tasks have no mean, so their ranks stand in."""
    solved = results.isel(data=np.isfinite(results["rank"].values).any(axis=1))
    seconds = solved.train_seconds.values.mean(axis=-1).sum(axis=0)
    are_rates = "regression" not in solved.task.values
    key = "mean_error" if are_rates else "mean_rank"
    y = solved.error.values.mean(axis=(0, 2)) if are_rates else solved.mean_rank.values
    numbers = pd.DataFrame({"learner": labels(results), "train_seconds": seconds, key: y})
    for k, (name, *point) in enumerate(numbers.dropna().values[:_MOST_LEARNERS]):
        axes.plot(
            *point, _MARKERS[k % len(_MARKERS)], color=f"C{(k + k // 10) % 10}", label=plain(name)
        )
    log_axis(axes, "x", "Training time on all data sets (s)")
    axes.set_ylabel("Mean error" if are_rates else "Mean rank")
    if are_rates:
        axes.yaxis.set_major_formatter(lambda tick, _: plain(show_rate(round(tick, 8))))
    caption = "Lower and further left is better. A learner that failed anywhere is left out."
    return Drawing("Error against time", caption, numbers)
