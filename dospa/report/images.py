"""Figures made of examples and of learned weights, for data that is images."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from dospa.report.canvas import GREY, WIDTH, Picture, new_axes, shorten
from dospa.report.study import Row

_ACROSS = 12


def _mosaic(
    title: str, results: xr.Dataset, cells: np.ndarray, headroom: float, left: float, **colours: Any
) -> Axes:
    """Images (down, across, feature) as one. Cell (i, j) has its corner at x = j, y = i."""
    height, width = results.attrs["data"]["image_shape"]
    down, across = cells.shape[:2]
    images = cells.reshape(down, across, height, width).astype(float)
    gaps = ((0, 0), (0, 0), (max(1, round(headroom * height)), 0), (0, max(1, width // 14)))
    images = np.pad(images, gaps, constant_values=np.nan)
    sheet = images.transpose(0, 2, 1, 3).reshape(down * images.shape[2], -1)
    inches = min((WIDTH - left - 0.2) * sheet.shape[0] / sheet.shape[1], 8.0)
    axes = new_axes(title, inches, left=left, bottom=0.1)
    aspect = images.shape[2] / images.shape[3]
    axes.imshow(sheet, extent=(0, across, down, 0), aspect=aspect, interpolation="none", **colours)
    axes.set_axis_off()
    return axes


def _label_rows(axes: Axes, labels: list[str]) -> None:
    for number, label in enumerate(labels):
        axes.text(-0.1, number + 0.55, label, ha="right", va="center", fontsize=8)


def samples(results: xr.Dataset) -> Iterator[Picture]:
    if results.sizes.get("sample"):
        labels, x = results.sample_label.values, results.sample_x.values
        present = np.unique(labels)
        cells = np.full((len(present), _ACROSS, x.shape[1]), np.nan)
        for line, label in zip(cells, present, strict=True):
            own = x[labels == label][:_ACROSS]
            line[: len(own)] = own
        names = [shorten(str(name), 12) for name in results["class"].values[present]]
        axes = _mosaic(
            "Training examples",
            results,
            cells,
            0,
            0.25 + 0.07 * max(map(len, names)),
            cmap="gray_r",
        )
        _label_rows(axes, names)
        yield Picture("samples", "Some of the last examples of the run, by class.", axes)


def misread(row: Row, model: str) -> Iterator[Picture]:
    """The results hold the misread images of a run's best model, which this must be."""
    results, wrong = row.run.results, row.wrong(model)
    if results.sizes.get("misread") and wrong is not None:
        x, examples = results.misread_x.values, results.misread_example.values
        cells = np.full((math.ceil(len(x) / _ACROSS) * _ACROSS, x.shape[1]), np.nan)
        cells[: len(x)] = x
        title = f"Misread examples: {shorten(row.label, 60)}, {model}"
        axes = _mosaic(
            title, results, cells.reshape(-1, _ACROSS, x.shape[1]), 0.4, 0.15, cmap="gray_r"
        )
        names = [shorten(str(name), 3) for name in results["class"].values]
        true, said = (
            results.test_label.values[examples],
            row["prediction"][row.models[model], examples],
        )
        for number, (i, j) in enumerate(zip(true, said, strict=True)):
            place = number % _ACROSS + 0.46, number // _ACROSS + 0.3
            axes.text(*place, f"{names[i]}→{names[j]}", ha="center", fontsize=7, color=GREY)
        caption = f"The first {len(x)} of {wrong.sum():,}, as true class → prediction."
        yield Picture("misread", caption, axes)


def factors(results: xr.Dataset) -> Iterator[Picture]:
    if "factor_x" in results:
        rows, about = results.factor_x.values, results.factor_x.attrs
        cells = rows.reshape(-1, *rows.shape[2:])
        cells = cells / np.maximum(np.abs(cells).max(axis=-1, keepdims=True), 1e-30)
        pairs = results.pair.values[results.factor_pair.values]
        names = [f"{shorten(str(pair), 11)}  {side}" for pair in pairs for side in "UV"]
        title = f"What DoS learned: {shorten(about['learner'], 60)}, {about['model']}"
        left = 0.25 + 0.07 * max(map(len, names))
        axes = _mosaic(title, results, cells, 0.07, left, cmap="RdBu_r", vmin=-1, vmax=1)
        _label_rows(axes, names)
        caption = (
            "The leading rows of canonical U and V for the hardest pairs, each on its"
            " own colour scale. A strong response of either sign speaks for the pair's first class"
            " in U, and for its second in V."
        )
        yield Picture("factors", caption, axes)
