"""What a figure returns, and the axes, curves and text that figures share.

A figure is a function `(axes, study) -> Drawing`. It sets no title, legend or size, so that the
report and `dospa.plot` can each frame it in their own way.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator

from dospa.errors import DospaError
from dospa.report.table import escape_latex
from dospa.settings import format_count

GREY, LIGHT = "#555555", "#e4e4e4"
# The multiples of each power of ten that may have a tick, from many to few.
_TICK_STEPS: Any = (
    (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8),
    (1, 1.5, 2, 3, 5, 7),
    (1, 2, 5),
    (1, 3),
    (1,),
)
Style = dict[str, Any]  # the properties of a matplotlib line
Legend = Sequence[tuple[str, Style]]


class NothingToDrawError(DospaError):
    """The results lack what a figure shows. The report leaves that figure out."""


@dataclass(frozen=True)
class Drawing:
    title: str
    caption: str
    numbers: pd.DataFrame
    legend: Legend = ()
    shape: float = 0.62  # the height that suits the axes, over their width


def plain(text: str) -> str:
    """Keep matplotlib from reading a name as mathematics or as LaTeX."""
    return escape_latex(text) if matplotlib.rcParams["text.usetex"] else text.replace("$", r"\$")


def shorten(text: str, limit: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-((limit - 1) // 2) :]}"


def font_to_fit(axes: Axes, characters: float) -> float:
    """A size for small text, at which this many characters fit across the axes."""
    points_across = 72 * axes.bbox.width / axes.figure.dpi
    return min(0.9 * matplotlib.rcParams["font.size"], points_across / (0.64 * characters))


def show_rate(rate: float) -> str:
    return f"{100 * rate:.3g}%"


def show_number(number: float) -> str:
    return format_count(round(number)) if number >= 1000 else f"{number:.3g}"


def log_ticks(low: float, high: float, limit: int) -> list[float]:
    """Round numbers between the two, as densely as `limit` of them allow, and at least two."""
    if high < 2.5 * low:  # so narrow a range looks nearly linear
        even = MaxNLocator(limit - 1, steps=[1, 2, 5, 10]).tick_values(low, high)
        ticks = [float(tick) for tick in even if low <= tick <= high]
    else:
        ticks = _ticks_by_decade(low, high, limit)
    return ticks[:: math.ceil(len(ticks) / limit)]


def _ticks_by_decade(low: float, high: float, limit: int) -> list[float]:
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [low, high]
    for steps in _TICK_STEPS:
        inside = [s * 10.0**d for d in decades for s in steps if low <= s * 10.0**d <= high]
        if len(inside) < 2:
            break
        ticks = inside
        is_crowded = np.diff(np.log(ticks)).min() < 0.6 * math.log(high / low) / limit
        if len(ticks) <= limit and not is_crowded:
            break
    return ticks


class _RoundNumbers(Locator):
    """matplotlib's own ticks leave an axis that spans less than a decade nearly bare."""

    def __call__(self) -> list[float]:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        return log_ticks(low, high, int(np.clip(axis.get_tick_space(), 3, 7)))


def log_axis(
    axes: Axes, which: Literal["x", "y"], label: str, show: Callable[[float], str] = show_number
) -> None:
    """Make an axis logarithmic around what has been drawn. Zeros fall off it."""
    sharing = getattr(axes, f"get_shared_{which}_axes")().get_siblings(axes)
    low = min(getattr(own.dataLim, f"minpos{which}") for own in sharing)
    high = max(getattr(own.dataLim, f"{which}1") for own in sharing)
    if not 0 < low <= high:
        low, high = 0.01, 1.0
    room = max((high / low) ** 0.06, 1.15)
    axes.set(**{f"{which}lim": (low / room, high * room), f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.set_label_text(label)
    axis.set_major_locator(_RoundNumbers())
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda tick, _: plain(show(tick))))
    axis.grid(True)


class Curves:
    """Draws curves, and keeps their numbers in the columns `x_key` and `y_key`."""

    def __init__(self, axes: Axes, x_key: str, y_key: str) -> None:
        self._axes, self._x_key, self._y_key = axes, x_key, y_key
        self._drawn: list[pd.DataFrame] = []

    def add(self, x: np.ndarray, seeds: np.ndarray, style: Style, **names: str) -> None:
        """The mean over `seeds` (seed, x), where all were measured, in a band that spans them.

        `names` say in the numbers whose curve it is.
        """
        measured = np.isfinite(seeds).all(axis=0)
        if not measured.any():
            return
        x, seeds = x[measured], seeds[:, measured]
        mean, lowest, highest = seeds.mean(axis=0), seeds.min(axis=0), seeds.max(axis=0)
        style = {"label": names["learner"]} | style
        style |= {"marker": "o", "markersize": 4} if len(x) == 1 else {}
        self._axes.plot(x, mean, **style)
        if len(seeds) > 1:
            self._axes.fill_between(x, lowest, highest, color=style["color"], alpha=0.18, lw=0)
        values = {self._x_key: x, self._y_key: mean, "lowest": lowest, "highest": highest}
        self._drawn.append(pd.DataFrame({**names, **values, "seeds": len(seeds)}))

    def numbers(self) -> pd.DataFrame:
        if not self._drawn:
            raise NothingToDrawError(f"these learners have no {self._y_key.replace('_', ' ')} yet")
        return pd.concat(self._drawn, ignore_index=True)
