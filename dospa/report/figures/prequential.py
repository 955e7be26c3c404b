"""Figures of test-then-train errors on linear axes, beside the baselines."""

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from dospa.report.figures.drawing import Curves, Drawing, show_number
from dospa.report.results.runs import BASELINE_LABELS
from dospa.report.results.selection import NothingToShowError, Selection

_BASELINE_STYLES = [{"color": "#999999", "linewidth": 0.8, "linestyle": s} for s in ("--", ":")]


def _draw(axes: Axes, selection: Selection, key: str, title: str, caption: str) -> Drawing:
    curves = Curves(axes, "position", key)
    families = [family for family in selection.families if key in family.run.results]
    if not families:
        raise NothingToShowError(f"only the prequential protocol always gives a {key}")
    for family in families:
        results, errors = family.run.results, family.stack(key)
        x = results[results[key].dims[1]].values
        curves.add(x, errors, family.line | {"linewidth": 1.2}, learner=family.label)
    run = families[0].run
    baselines, x = run.results[f"baseline_{key}"], run.results[run.results[key].dims[1]].values
    for name, errors, style in zip(
        baselines.baseline.values, baselines.values, _BASELINE_STYLES, strict=True
    ):
        curves.add(
            x, errors[None], style | {"label": BASELINE_LABELS[name]}, learner=BASELINE_LABELS[name]
        )
    drawing = curves.drawing(title, caption)
    later = drawing.numbers[drawing.numbers.position >= drawing.numbers.position.max() / 20]
    top = 1.1 * later[key].max()  # the first examples would squash the rest
    marked = (run.results.get("recovery_time") for run in selection.runs)
    changes = {times.attrs["change_at"] for times in marked if times is not None}
    for at in changes:
        axes.axvline(at, color="#D55E00", linewidth=0.8)
        axes.annotate(
            "change", (at, 1), (3, -9), ("data", "axes fraction"), "offset points", color="#D55E00"
        )
    axes.set(
        xlabel="Position in the stream",
        ylabel=title,
        xlim=(0, None),
        ylim=(0, top if top > 0 else None),
    )
    axes.xaxis.set_major_formatter(lambda tick, _: show_number(tick))
    axes.locator_params("x", nbins=5)
    if not selection.is_regression:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.grid(True)
    return drawing


def prequential_error(axes: Axes, selection: Selection) -> Drawing:
    caption = "Of all predictions so far, each made by the whole model before it had the label."
    return _draw(
        axes, selection, "prequential_error", f"Prequential {selection.error_name}", caption
    )


def window_error(axes: Axes, selection: Selection) -> Drawing:
    sizes = {run.results.attrs["spec"].get("window") for run in selection.runs} - {None}
    caption = f"Of the latest {' or '.join(f'{size:,}' for size in sorted(sizes))} predictions."
    title = f"{selection.error_name[0].upper()}{selection.error_name[1:]} in a sliding window"
    return _draw(axes, selection, "window_error", title, caption)
