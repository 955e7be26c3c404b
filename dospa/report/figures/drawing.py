"""What a figure returns, and the axes, curves and text that figures share.

A figure labels its lines, but sets no title, legend or size: the report and `dospa.plot` do that.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import Locator, LogLocator, MaxNLocator, NullLocator

from dospa.report.escaping import escape_latex
from dospa.report.results.palette import Style
from dospa.report.results.runs import LearnerResults
from dospa.report.results.selection import NothingToShowError, Selection
from dospa.settings import format_count

GREY, LIGHT = "#555555", "#e4e4e4"


@dataclass(frozen=True)
class Drawing:
    title: str
    caption: str
    numbers: pd.DataFrame
    shape: float = 0.62  # the height that suits the axes, over their width


Draw = Callable[[Axes, Selection], Drawing]


def plain(text: str) -> str:
    """Keep matplotlib from reading a name as mathematics or as LaTeX."""
    return escape_latex(text) if matplotlib.rcParams["text.usetex"] else text.replace("$", r"\$")


def shorten(text: str, limit: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-((limit - 1) // 2) :]}"


def tick_labels(names: Sequence[str] | np.ndarray, limit: int) -> list[str]:
    return [plain(shorten(str(name), limit)) for name in names]


def model_title(what: str, learner: LearnerResults, model: str) -> str:
    return f"{what}: {shorten(learner.label, 60)}, {learner.choice.label(model)}"


def font_to_fit(axes: Axes, characters: float) -> float:
    """A size for small text, at which this many characters fit across the axes."""
    points_across = 72 * axes.bbox.width / axes.figure.dpi
    return min(0.9 * matplotlib.rcParams["font.size"], points_across / (0.64 * characters))


def show_rate(rate: float) -> str:
    return f"{100 * rate:g}%"


def show_number(number: float) -> str:
    return format_count(round(number)) if number >= 1000 else f"{number:g}"


@lru_cache  # matplotlib asks for an axis's ticks many times as it lays out a figure
def log_ticks(low: float, high: float, about: int) -> list[float]:
    """Round numbers between the two. Powers of ten alone would leave a short range bare."""
    locator: Locator = MaxNLocator(about + 1, steps=[1, 2, 5, 10], min_n_ticks=about)
    for multiples in (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,):
        if len(multiples) * np.log10(high / low) >= about:
            locator = LogLocator(subs=multiples, numticks=8)
    return [tick for tick in locator.tick_values(low, high) if low <= tick <= high]


class _LogTicks(Locator):
    def __call__(self) -> list[float]:
        assert self.axis
        low, high = sorted(self.axis.get_view_interval())
        return log_ticks(low, high, about=3)


def log_axis(
    axes: Axes, which: Literal["x", "y"], label: str, show: Callable[[float], str] = show_number
) -> None:
    """Make an axis logarithmic around what has been drawn. Zeros fall off it."""
    axis = getattr(axes, f"{which}axis")
    if not np.isfinite(axis.get_minpos()):  # matplotlib warns if no value is above zero
        axes.set(**{f"{which}lim": (0.01, 1)})
    axes.set(**{f"{which}scale": "log", f"{which}label": plain(label)})
    axis.set_major_locator(_LogTicks())
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(lambda tick, _: plain(show(tick)))
    axis.grid(True)


def error_axis(axes: Axes, selection: Selection, label: str) -> None:
    log_axis(axes, "y", label, show_number if selection.is_regression else show_rate)


class Curves:
    """Draws curves, and keeps their numbers in the columns `x_key` and `y_key`."""

    def __init__(self, axes: Axes, x_key: str, y_key: str) -> None:
        self._axes, self._x_key, self._y_key = axes, x_key, y_key
        self._numbers = defaultdict[str, list[float | str]](list)

    def add(self, x: np.ndarray, seeds: np.ndarray, style: Style, **names: str) -> None:
        """The mean over `seeds` (seed, x), where all were measured, in a band that spans them.

        `names` say in the numbers whose curve it is.
        """
        measured = np.isfinite(seeds).all(axis=0)
        if not measured.any():
            return
        x, seeds = x[measured], seeds[:, measured]
        mean, lowest, highest = seeds.mean(axis=0), seeds.min(axis=0), seeds.max(axis=0)
        dot: Style = {"marker": "o", "markersize": 4} if len(x) == 1 else {}
        self._axes.plot(x, mean, **style | dot)
        if len(seeds) > 1:
            self._axes.fill_between(x, lowest, highest, color=style["color"], alpha=0.18, lw=0)
        values = {self._x_key: x, self._y_key: mean, "lowest": lowest, "highest": highest}
        for key, column in {**names, **values, "seeds": len(seeds)}.items():
            self._numbers[key] += np.full(len(x), column).tolist()

    def drawing(self, title: str, caption: str) -> Drawing:
        if not self._numbers:
            raise NothingToShowError(f"these learners have no {self._y_key.replace('_', ' ')} yet")
        return Drawing(title, caption, pd.DataFrame(self._numbers))
