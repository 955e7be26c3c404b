"""A figure as the report has it: at a given width, with its title and legend, and as files."""

import contextlib
import io
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from dospa.errors import DospaError
from dospa.report.escaping import frame_as_csv
from dospa.report.figures.drawing import LIGHT, Drawing, plain, shorten

Shown = TypeVar("Shown")

WIDTH = 4.8  # inches, which is still legible on a phone
_PER_INCH = {"in": 1.0, "cm": 2.54, "mm": 25.4, "pt": 72.27}  # the point is LaTeX's
_STYLE: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.02,  # a fixed place saves measuring the axes for it
    "axes.axisbelow": True,
    "grid.color": LIGHT,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "svg.fonttype": "none",
    "svg.hashsalt": "dospa",
    "pdf.fonttype": 42,
}


class _Canvas(FigureCanvasSVG):
    """A renderer remembers the sizes of texts, so all figures are laid out with the same one."""

    _renderer = RendererSVG(1, 1, io.StringIO())

    def get_renderer(self) -> RendererSVG:
        return self._renderer


def parse_width(width: float | str) -> float:
    """Inches, from a number of them or from a length with its unit.

    >>> parse_width("3.25"), parse_width("127 mm")
    (3.25, 5.0)
    """
    found = re.fullmatch(r"(\d+\.?\d*) *(in|cm|mm|pt)?", str(width).strip())
    inches = float(found[1]) / _PER_INCH[found[2] or "in"] if found else 0
    if not 2 <= inches <= 20:
        raise DospaError(
            f"width: {width!r} is not a length from 2 to 20 inches, such as 3.25in, 84mm or 240pt"
        )
    return inches


@contextlib.contextmanager
def house_style(width: float = WIDTH, embeds_fonts: bool = False) -> Iterator[None]:
    font_size = 9 if width >= 4 else 8
    style = _STYLE | {"font.size": font_size, "figure.titlesize": font_size + 1}
    with matplotlib.style.context(style, after_reset=True), warnings.catch_warnings():
        if not embeds_fonts:  # the reader's fonts draw the text of an SVG file
            warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def render_figure(
    draw: Callable[[Axes, Shown], Drawing], selection: Shown, width: float, pdf: bool
) -> tuple[Drawing, dict[str, bytes]]:
    """The drawing, and its files by their suffixes."""
    figure = _Canvas(Figure(figsize=(width, width), dpi=72)).figure
    drawing = draw(axes := figure.add_subplot(), selection)
    font = matplotlib.rcParams["font.size"] / 72  # in inches
    characters = int(width / (0.6 * font))
    title = textwrap.wrap(drawing.title, int(0.85 * characters))
    figure.suptitle(plain("\n".join(title)), x=0.01, ha="left")
    lines = len(title) + 2 * bool(axes.get_xlabel())
    handles, labels = axes.get_legend_handles_labels()
    if labels := [plain(shorten(label, characters - 8)) for label in labels]:
        columns = max(1, min(4, characters // (max(map(len, labels)) + 7)))
        figure.legend(handles, labels, loc="outside lower center", ncols=columns)
        lines += math.ceil(len(labels) / columns) + 1
    figure.set_figheight(drawing.shape * (width - 0.7) + 1.5 * font * lines + 0.1)
    for artist in (*axes.lines, *axes.texts, *axes.spines.values()):
        artist.set_in_layout(False)  # they lie inside the axes, and measuring them is slow
    ConstrainedLayoutEngine().execute(figure)  # as the figure's engine, it would draw all twice

    files = {"csv": frame_as_csv(drawing.numbers).encode()}
    for suffix, date in [("svg", "Date")] + [("pdf", "CreationDate")] * pdf:
        figure.savefig(out := io.BytesIO(), format=suffix, metadata={date: None})
        files[suffix] = out.getvalue()
    return drawing, files
