"""Figures made of examples and of learned weights, for data that is images."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from threadpoolctl import threadpool_limits

from dospa.report.figures.drawing import GREY, Drawing, font_to_fit, model_title, plain, shorten
from dospa.report.results.runs import Run
from dospa.report.results.selection import NothingToShowError, Selection

_ACROSS = 12


def _mosaic(
    axes: Axes, run: Run, rows: Any, labels: list[str], gap: float, **colours: Any
) -> float:
    """Draw rows of images as one, and return its shape. Image j of row i is at x = j, y = i."""
    height, width = run.results.attrs["data"]["image_shape"]
    down, across = len(rows), rows.shape[1] if isinstance(rows, np.ndarray) else _ACROSS
    above, beside = max(1, round(gap * height)), max(1, width // 14)
    sheet = np.full((down, above + height, across, width + beside), np.nan)
    for line, images in zip(sheet, rows, strict=True):
        line[above:, : len(images), :width] = images.reshape(-1, height, width).swapaxes(0, 1)
    options = {"extent": (0, across, down, 0), "aspect": (above + height) / (width + beside)}
    sheet = sheet.reshape(down * (above + height), -1)
    axes.imshow(sheet, interpolation="none", **options, **colours or {"cmap": "gray_r"})
    axes.tick_params(left=False, pad=0)
    axes.set(xticks=[], frame_on=False)
    axes.set_yticks(np.arange(len(labels)) + 0.55, map(plain, labels))
    axes.grid(False)
    return min(sheet.shape[0] / sheet.shape[1], 2.0)


def _with_pixels(about: dict[str, Any], images: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(about).join(pd.DataFrame(images).add_prefix("pixel_"))


def _run_with(selection: Selection, variable: str, what: str) -> Run:
    run = selection.require_leader()[0].run
    if not len(run.results.get(variable, ())):
        raise NothingToShowError(f"these results hold no pictures of {what}")
    return run


def samples(axes: Axes, selection: Selection) -> Drawing:
    run = _run_with(selection, "sample_x", "examples")
    shown = np.isin(run.results.sample_label.values, run.problem.classes)
    labels, x = run.results.sample_label.values[shown], run.results.sample_x.values[shown]
    if not len(present := np.unique(labels)):
        raise NothingToShowError("these results hold no pictures of the chosen classes")
    rows = [x[labels == label][:_ACROSS] for label in present]
    shape = _mosaic(axes, run, rows, [shorten(name, 12) for name in run.class_names[present]], 0)
    caption = "Some of the last examples of the run, by class."
    numbers = _with_pixels({"class": run.class_names[labels]}, x)
    return Drawing("Training examples", caption, numbers, shape)


def misread(axes: Axes, selection: Selection) -> Drawing:
    """Of the images that the run kept, those that the leading model misreads."""
    learner, model = selection.require_leader()
    run, wrong = _run_with(selection, "misread_x", "misread examples"), learner.wrong(model)
    if wrong is None or not (shown := wrong[run.results.misread_example.values]).any():
        raise NothingToShowError(f"the run kept no picture that {learner.label_of(model)} misreads")
    x, examples = run.results.misread_x.values[shown], run.results.misread_example.values[shown]
    shape = _mosaic(axes, run, np.split(x, range(_ACROSS, len(x), _ACROSS)), [], 0.4)
    true = run.class_names[run.results.test_label.values[examples]]
    said = run.class_names[learner["prediction"][learner.models[model], examples]]
    texts = [f"{shorten(a, 3)}→{shorten(b, 3)}" for a, b in zip(true, said, strict=True)]
    size = font_to_fit(axes, _ACROSS * max(5, *map(len, texts)))
    for number, text in enumerate(texts):
        place = number % _ACROSS + 0.46, number // _ACROSS + 0.3
        axes.text(*place, plain(text), ha="center", fontsize=size, color=GREY)
    caption = f"{len(x)} of the {wrong.sum():,} misread examples, as true class → prediction."
    numbers = _with_pixels({"example": examples, "true": true, "predicted": said}, x)
    return Drawing(model_title("Misread examples", learner, model), caption, numbers, shape)


def _along_variation(weights: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """The weights times the square root of the examples' covariance.

    Where examples never vary, as in pixels without ink, a weight keeps its random start.
    """
    centred = examples - examples.mean(axis=0, dtype=np.float64)
    with threadpool_limits(1):  # more threads only wait for each other on a busy machine
        spreads, mixes = np.linalg.eigh(centred @ centred.T)
        kept = spreads > 1e-9 * spreads[-1]
        directions = (mixes[:, kept] / spreads[kept] ** 0.25).T @ centred
        return weights @ directions.T @ directions


def factors(axes: Axes, selection: Selection) -> Drawing:
    run = _run_with(selection, "factor_x", "DoS factors")
    rows, about, noun = run.results.factor_x.values, run.results.factor_x.attrs, run.problem.noun
    if not (learner := selection.learners_of(run).get(about["learner"])):
        raise NothingToShowError(f"the run kept the factors of {about['learner']} only")
    cells = _along_variation(rows.reshape(-1, *rows.shape[2:]), run.results.sample_x.values)
    cells /= np.maximum(np.abs(cells).max(axis=-1, keepdims=True), 1e-30)
    parts = run.results.part.values[run.results.factor_part.values]
    labels = [f"{shorten(part, 11)}  {side}" for part in parts for side in "UV"]
    shape = _mosaic(axes, run, cells, labels, 0.07, cmap="RdBu_r", vmin=-1, vmax=1)
    caption = (
        f"The leading rows of canonical U and V for the hardest {noun}s, each on its own colour"
        " scale. They are multiplied by the square root of the images' covariance, which hides the"
        " random start where images do not vary. A strong response of either sign speaks for the"
        f" first side of the {noun} in U, and for the second in V."
    )
    part, side, number = np.indices(rows.shape[:3]).reshape(3, -1)
    listed = {noun: parts[part], "side": np.array(["U", "V"])[side], "row": number}
    numbers = _with_pixels(listed, cells.reshape(len(part), -1).round(3))
    title = model_title("What DoS learned", learner, about["model"])
    return Drawing(title, caption, numbers, shape)
