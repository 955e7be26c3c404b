"""Pictures for the report: examples, misread examples, and what a DoS learner found."""

from typing import Any

import numpy as np
import xarray as xr

from dospa.data.stream import Stream
from dospa.experiment.saved import Saved
from dospa.experiment.summary import best_model
from dospa.learners.symmetry import canonical

_SAMPLES_PER_CLASS, _MOST_SAMPLE_CLASSES = 12, 20
_MOST_MISREAD = 96
_PAIRS_SHOWN, _ROWS_SHOWN = 3, 6


def exhibits(results: xr.Dataset, learners: list[Saved], stream: Stream) -> dict[str, Any]:
    """More variables for the results. Data that is not images has none."""
    if stream.source.info.image_shape is None:
        return {}
    classes = np.unique(learners[0].pairs)
    return (
        _samples(stream, classes) | _misread(results, stream, classes) | _factors(results, learners)
    )


def _samples(stream: Stream, classes: np.ndarray) -> dict[str, Any]:
    """From the end of the run, since INFIMNIST begins with undeformed digits."""
    classes = classes[:_MOST_SAMPLE_CLASSES]
    start = max(0, stream.length - 4 * _SAMPLES_PER_CLASS * len(stream.source.info.classes))
    parts = [examples for _, _, examples in stream.read(start, stream.length, classes)]
    x, label = (
        np.concatenate([p.in_order() for p in parts]),
        np.concatenate([p.label for p in parts]),
    )
    shown = np.concatenate([np.flatnonzero(label == c)[:_SAMPLES_PER_CLASS] for c in classes])
    return {"sample_x": (("sample", "feature"), x[shown]), "sample_label": ("sample", label[shown])}


def _misread(results: xr.Dataset, stream: Stream, classes: np.ndarray) -> dict[str, Any]:
    best = best_model(results)
    if best is None or results.attrs["scored_by"] != "vote":
        return {}
    examples = stream.scored(0, classes)
    predicted = results.prediction.sel(learner=best[0], model=best[1]).values[: len(examples)]
    wrong = np.flatnonzero(predicted != examples.label)[:_MOST_MISREAD]
    return {
        "misread_x": (("misread", "feature"), examples.x[examples.row[wrong]]),
        "misread_example": ("misread", wrong),
    }


def _factors(results: xr.Dataset, learners: list[Saved]) -> dict[str, Any]:
    """The leading canonical rows of the highest rank, for the pairs that it found hardest."""
    number = int(results["rank"].values.argmax())
    saved = learners[number]
    if results["rank"].values[number] == 0 or saved.features.kind != "pixels":
        return {}
    hardest = np.argsort(-results.mistakes.values[number, :, -1], kind="stable")[:_PAIRS_SHOWN]
    rows = canonical(saved.arrays["tail"][hardest])[:, :, :_ROWS_SHOWN, :-1].astype(np.float32)
    about = {"learner": saved.name, "model": "tail"}
    return {
        "factor_x": (("factor_pair", "side", "factor_row", "feature"), rows, about),
        "factor_pair": hardest,
    }
