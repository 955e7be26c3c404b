"""A figure as the report has it: at a given width, with its title and legend, and as files."""

import contextlib
import io
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.transforms import ScaledTranslation

from dospa.errors import DospaError
from dospa.report.drawing import LIGHT, Drawing, Legend, plain, shorten
from dospa.report.table import frame_as_csv

WIDTH = 4.8  # inches, which is still legible on a phone
_WIDTHS = 2.0, 20.0
_PER_INCH = {"in": 1.0, "cm": 2.54, "mm": 25.4, "pt": 72.27}  # the point is LaTeX's
_GAP = 0.06  # inches
_STYLE: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titley": 1.02,
    "grid.color": LIGHT,
    "axes.axisbelow": True,
    "lines.linewidth": 1.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "dospa",
    "pdf.fonttype": 42,
}


def parse_width(width: float | str) -> float:
    """Inches, from a number of them or from a length with its unit.

    >>> parse_width("3.25"), parse_width("127 mm")
    (3.25, 5.0)
    """
    found = re.fullmatch(r"(\d+\.?\d*) *(in|cm|mm|pt)?", str(width).strip())
    inches = float(found[1]) / _PER_INCH[found[2] or "in"] if found else 0
    if not _WIDTHS[0] <= inches <= _WIDTHS[1]:
        raise DospaError(
            f"width: {width!r} is not a length from {_WIDTHS[0]:g} to {_WIDTHS[1]:g} inches,"
            " such as 3.25in, 84mm or 240pt"
        )
    return inches


@contextlib.contextmanager
def house_style(width: float = WIDTH, embeds_fonts: bool = False) -> Iterator[None]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE | {"font.size": 9 if width >= 4 else 8})
        if not embeds_fonts:  # the reader's fonts draw the text of an SVG file
            warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@dataclass(frozen=True)
class Picture:
    name: str
    drawing: Drawing
    figure: Figure

    @classmethod
    def of(cls, name: str, draw: Callable[[Axes], Drawing], width: float) -> "Picture":
        figure = Figure(figsize=(width, width))
        axes = figure.add_axes((0.1, 0.1, 0.85, 0.55))
        drawing = draw(axes)
        _frame(figure, axes, drawing)
        return cls(name, drawing, figure)

    def render(self, file_format: str) -> bytes:
        if file_format == "csv":
            return frame_as_csv(self.drawing.numbers).encode()
        out = io.BytesIO()
        metadata = {"Date": None} if file_format == "svg" else {"CreationDate": None}
        self.figure.savefig(out, format=file_format, metadata=metadata)
        return out.getvalue()


def _frame(figure: Figure, axes: Axes, drawing: Drawing) -> None:
    """Put the title above and the legend below. A layout engine would draw everything twice."""
    width, font = figure.get_figwidth(), matplotlib.rcParams["font.size"] / 72  # in inches
    characters = int(width / (0.6 * font))
    left, bottom = (_make_room(axes, axis, font) for axis in (axes.yaxis, axes.xaxis))
    right = 0.12 * width if axes.child_axes else 0.15  # a child is a colour scale
    title = textwrap.fill(drawing.title, int(0.9 * characters))
    top = 1.35 * font * (1 + title.count("\n")) + 3 * _GAP
    bottom += 1.55 * font * _add_legend(figure, drawing.legend, characters)
    across = max(width - left - right, width / 4)
    height = bottom + across * drawing.shape + top
    figure.set_figheight(height)
    axes.set_position((left / width, bottom / height, across / width, 1 - (bottom + top) / height))
    figure.text(_GAP / width, 1 - _GAP / height, plain(title), va="top", fontsize=72 * font + 1)


def _make_room(axes: Axes, axis: Any, font: float) -> float:
    """Put an axis's label beyond its ticks' labels, and return the inches that both take."""
    labels = axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))
    first = axis.majorTicks[0].label1
    depth = first.get_fontsize()  # in points
    if axis is axes.yaxis or first.get_rotation():
        measure = partial(text_to_path.get_text_width_height_descent, ismath=False)
        depth = max((measure(own, first.get_fontproperties())[0] for own in {*labels}), default=0)
    ticks = (depth + 11) / 72
    origin, (dx, dy) = ((0, 0.5), (-ticks, 0)) if axis is axes.yaxis else ((0.5, 0), (0, -ticks))
    moved = axes.transAxes + ScaledTranslation(dx, dy, axes.figure.dpi_scale_trans)
    axis.set_label_coords(*origin, moved)
    return ticks + (1.2 * font + _GAP) * bool(axis.get_label_text())


def _add_legend(figure: Figure, legend: Legend, characters: int) -> float:
    """Returns the number of lines that it needs."""
    if not legend:
        return 0
    labels = [shorten(label, characters - 8) for label, _ in legend]
    columns = max(1, min(4, characters // (max(map(len, labels)) + 7)))
    handles = [Line2D([], [], **style) for _, style in legend]
    options: dict[str, Any] = {"frameon": False, "columnspacing": 1.2, "borderaxespad": 0}
    made = figure.legend(handles, [""] * len(labels), loc="lower center", ncols=columns, **options)
    # Set afterwards, since `legend` hides labels that start with _.
    for text, label in zip(made.get_texts(), labels, strict=True):
        text.set_text(plain(label))
    return math.ceil(len(labels) / columns) + 0.4
