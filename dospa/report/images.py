"""Figures made of examples and of learned weights, for data that is images."""

import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from threadpoolctl import threadpool_limits

from dospa.report.drawing import GREY, Drawing, NothingToDrawError, font_to_fit, plain, shorten
from dospa.report.study import Study

_ACROSS = 12


def _mosaic(
    axes: Axes, results: xr.Dataset, cells: np.ndarray, headroom: float, **colours: Any
) -> float:
    """Draw images (down, across, feature) as one, and return its shape.

    Cell (i, j) has its corner at x = j, y = i.
    """
    height, width = results.attrs["data"]["image_shape"]
    down, across = cells.shape[:2]
    images = cells.reshape(down, across, height, width).astype(float)
    gaps = ((0, 0), (0, 0), (max(1, round(headroom * height)), 0), (0, max(1, width // 14)))
    images = np.pad(images, gaps, constant_values=np.nan)
    sheet = images.transpose(0, 2, 1, 3).reshape(down * images.shape[2], -1)
    aspect = images.shape[2] / images.shape[3]
    axes.imshow(sheet, extent=(0, across, down, 0), aspect=aspect, interpolation="none", **colours)
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.tick_params(length=0)
    axes.grid(False)
    return min(sheet.shape[0] / sheet.shape[1], 2.0)


def _label_rows(axes: Axes, labels: list[str]) -> None:
    axes.set_yticks(np.arange(len(labels)) + 0.55, map(plain, labels))


def _with_pixels(about: dict[str, Any], images: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(about).join(pd.DataFrame(images).add_prefix("pixel_"))


def _require(results: xr.Dataset, dimension: str, what: str) -> None:
    if not results.sizes.get(dimension):
        raise NothingToDrawError(f"these results hold no pictures of {what}")


def samples(axes: Axes, study: Study) -> Drawing:
    run = study.require_leader()[0].run
    _require(results := run.results, "sample", "examples")
    shown = np.isin(results.sample_label.values, run.classes)
    labels, x = results.sample_label.values[shown], results.sample_x.values[shown]
    present, names = np.unique(labels), results["class"].values
    if not len(present):
        raise NothingToDrawError("these results hold no pictures of the chosen classes")
    cells = np.full((len(present), _ACROSS, x.shape[1]), np.nan)
    for line, label in zip(cells, present, strict=True):
        own = x[labels == label][:_ACROSS]
        line[: len(own)] = own
    shape = _mosaic(axes, results, cells, 0, cmap="gray_r")
    _label_rows(axes, [shorten(str(name), 12) for name in names[present]])
    caption = "Some of the last examples of the run, by class."
    return Drawing(
        "Training examples", caption, _with_pixels({"class": names[labels]}, x), (), shape
    )


def misread(axes: Axes, study: Study) -> Drawing:
    """A run keeps the images that one model misread. These are those that the leader does, too."""
    row, model = study.require_leader()
    _require(results := row.run.results, "misread", "misread examples")
    wrong = row.wrong(model)
    if wrong is None or not (shown := wrong[results.misread_example.values]).any():
        raise NothingToDrawError(f"the run kept no picture that {study.leader_label} misreads")
    x, examples = results.misread_x.values[shown], results.misread_example.values[shown]
    cells = np.full((math.ceil(len(x) / _ACROSS) * _ACROSS, x.shape[1]), np.nan)
    cells[: len(x)] = x
    shape = _mosaic(axes, results, cells.reshape(-1, _ACROSS, x.shape[1]), 0.4, cmap="gray_r")
    names = results["class"].values
    true = names[results.test_label.values[examples]]
    said = names[row["prediction"][row.models[model], examples]]
    texts = [
        f"{shorten(one, 3)}→{shorten(other, 3)}" for one, other in zip(true, said, strict=True)
    ]
    size = font_to_fit(axes, _ACROSS * max(5, *map(len, texts)))
    for number, text in enumerate(texts):
        place = number % _ACROSS + 0.46, number // _ACROSS + 0.3
        axes.text(*place, plain(text), ha="center", fontsize=size, color=GREY)
    caption = f"{len(x)} of the {wrong.sum():,} misread examples, as true class → prediction."
    numbers = _with_pixels({"example": examples, "true": true, "predicted": said}, x)
    return Drawing(f"Misread examples: {study.leader_label}", caption, numbers, (), shape)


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


def factors(axes: Axes, study: Study) -> Drawing:
    run = study.require_leader()[0].run
    _require(results := run.results, "factor_pair", "DoS factors")
    rows, about = results.factor_x.values, results.factor_x.attrs
    if not any(row.run is run and row.name == about["learner"] for row in study.rows):
        raise NothingToDrawError(f"the run kept the factors of {about['learner']} only")
    cells = _along_variation(rows.reshape(-1, *rows.shape[2:]), results.sample_x.values)
    cells /= np.maximum(np.abs(cells).max(axis=-1, keepdims=True), 1e-30)
    shape = _mosaic(axes, results, cells, 0.07, cmap="RdBu_r", vmin=-1, vmax=1)
    pairs = results.pair.values[results.factor_pair.values]
    _label_rows(axes, [f"{shorten(str(pair), 11)}  {side}" for pair in pairs for side in "UV"])
    caption = (
        "The leading rows of canonical U and V for the hardest pairs, each on its own colour scale."
        " They are multiplied by the square root of the images' covariance, which hides the"
        " random start where images do not vary. A strong response of either sign speaks for the"
        " pair's first class in U, and for its second in V."
    )
    pair, side, number = np.indices(rows.shape[:3]).reshape(3, -1)
    listed = {"pair": pairs[pair], "side": np.array(["U", "V"])[side], "row": number}
    numbers = _with_pixels(listed, cells.reshape(len(pair), -1).round(3))
    label = study.choice.label
    who = f"{shorten(label(about['learner']), 60)}, {label(about['model'])}"
    return Drawing(f"What DoS learned: {who}", caption, numbers, (), shape)
