"""The look that all figures share, and a figure as a file."""

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dospa.settings import format_count

WIDTH = 4.8  # inches: one column of a paper, and still legible on a phone
GREY, LIGHT = "#555555", "#e4e4e4"
_LEGEND_LINE = 0.19
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.02,
    "grid.color": LIGHT,
    "axes.axisbelow": True,
    "lines.linewidth": 1.5,
    "text.parse_math": False,  # a name may hold dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "dospa",
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    axes: Axes

    @property
    def figure(self) -> Figure:
        return cast(Figure, self.axes.figure)

    def render(self, file_format: str) -> bytes:
        out = io.BytesIO()
        metadata = {"Date": None} if file_format == "svg" else {"CreationDate": None}
        self.figure.savefig(out, format=file_format, metadata=metadata)
        return out.getvalue()


@contextlib.contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's fonts draw the text
        yield


def shorten(text: str, limit: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-((limit - 1) // 2) :]}"


def new_axes(
    title: str,
    height: float = 2.4,
    legend: list[tuple[str, dict[str, Any]]] | None = None,
    left: float = 0.7,
    bottom: float = 0.5,
) -> Axes:
    """Axes `height` inches tall, over a legend of labels and line styles.

    The margins are fixed, because a layout engine would draw everything twice.
    """
    labels = [shorten(label, 56) for label, _ in legend or ()]
    columns = max(1, min(4, 62 // (max(map(len, labels), default=0) + 8)))
    bottom += math.ceil(len(labels) / columns) * _LEGEND_LINE + 0.08 * bool(labels)
    title = textwrap.fill(title, 58)
    total = height + bottom + 0.2 + 0.17 * (1 + title.count("\n"))
    figure = Figure(figsize=(WIDTH, total))
    axes = figure.add_axes((left / WIDTH, bottom / total, 1 - (left + 0.2) / WIDTH, height / total))
    figure.text(0.02, 1 - 0.08 / total, title, va="top", fontsize=10)
    if legend:
        handles = [Line2D([], [], **style) for _, style in legend]
        texts = figure.legend(
            handles,
            [""] * len(labels),
            loc="lower center",
            ncols=columns,
            frameon=False,
            columnspacing=1.2,
        ).get_texts()
        # Set afterwards, since `legend` hides labels that start with _.
        for text, label in zip(texts, labels, strict=True):
            text.set_text(label)
    return axes


def log_ticks(low: float, high: float, limit: int) -> list[float]:
    """Round numbers between the two, as densely as `limit` of them allow."""
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in (np.arange(1, 10, 0.5), (1, 1.5, 2, 3, 4, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [s * 10.0**d for d in decades for s in steps if low <= s * 10.0**d <= high]
        if len(ticks) <= limit:
            break
    return ticks[:: math.ceil(len(ticks) / limit)] if ticks else [low, high]


def log_axis(axes: Axes, which: str, label: str, show: Any, limit: int = 7) -> None:
    """Make an axis logarithmic around what has been drawn. Zeros fall off it."""
    line_data = [np.asarray(getattr(line, f"get_{which}data")(), float) for line in axes.lines]
    drawn = np.concatenate([[], *line_data])
    drawn = drawn[drawn > 0]
    low, high = (drawn.min(), drawn.max()) if len(drawn) else (0.01, 1.0)
    room = max((high / low) ** 0.06, 1.15)
    axes.set(
        **{f"{which}lim": (low / room, high * room), f"{which}scale": "log", f"{which}label": label}
    )
    axis = getattr(axes, f"{which}axis")
    ticks = log_ticks(low / room, high * room, limit)
    axis.set_ticks([], minor=True)
    axis.set_ticks(ticks, [show(tick) for tick in ticks])
    axis.grid(True)


def show_rate(rate: float) -> str:
    return f"{100 * rate:.3g}%"


def show_count(count: float) -> str:
    return format_count(round(count))
