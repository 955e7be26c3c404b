"""Pictures for the report: examples, misclassified examples, and learned factors."""

from typing import Any

import numpy as np

from dospa.data.stream import Stream
from dospa.runs.output.history import MISTAKES
from dospa.runs.session import TrainedRun

_SAMPLES_PER_CLASS, _MAX_SAMPLE_CLASSES = 12, 20
_MAX_MISREAD = 96
_PARTS_SHOWN, _ROWS_SHOWN = 3, 6


def previews(run: TrainedRun) -> dict[str, Any]:
    """Result variables with the pictures, if the examples are images."""
    if run.plan.info.image_shape is None or not run.plan.info.classes:
        return {}
    return _samples(run.plan.stream, run.plan.problem.classes) | _misread(run) | _factors(run)


def _samples(stream: Stream, classes: np.ndarray) -> dict[str, Any]:
    """From the end of the run, since INFIMNIST begins with undeformed digits."""
    classes = classes[:_MAX_SAMPLE_CLASSES]
    start = max(0, stream.length - 4 * _SAMPLES_PER_CLASS * len(stream.source.info.classes))
    read = [examples for _, _, examples in stream.read(start, stream.length, classes)]
    x = np.concatenate([examples.in_order() for examples in read])
    label = np.concatenate([examples.label for examples in read])
    shown = np.concatenate([np.flatnonzero(label == c)[:_SAMPLES_PER_CLASS] for c in classes])
    return {"sample_x": (("sample", "feature"), x[shown]), "sample_label": ("sample", label[shown])}


def _misread(run: TrainedRun) -> dict[str, Any]:
    if not (run.plan.problem.can_predict and run.evaluation_set.blocks):
        return {}
    fitted, model = run.best
    examples = run.evaluation_set.read(run.evaluation_set.blocks[0])
    predicted = fitted.history.predictions[fitted.entry.models.index(model), : len(examples)]
    wrong = np.flatnonzero(predicted != examples.label)[:_MAX_MISREAD]
    return {
        "misread_x": (("misread", "feature"), examples[wrong].in_order()),
        "misread_example": ("misread", wrong),
    }


def _factors(run: TrainedRun) -> dict[str, Any]:
    """The leading factors of the learner of highest rank, in the parts with most mistakes."""
    fitted = max(run.models, key=lambda fitted: fitted.entry.rank)
    model = "tail" if "tail" in fitted.models else fitted.entry.main_model
    hardest = np.argsort(-fitted.history.counts[-1, :, MISTAKES], kind="stable")[:_PARTS_SHOWN]
    if fitted.problem.part_kind != "binary":
        return {}
    factors = fitted.entry.learner.leading_factors(fitted.weights(model)[hardest])
    if factors is None or not fitted.features.keeps_columns:
        return {}
    rows = factors[:, :, :_ROWS_SHOWN, :-1].astype(np.float32)
    about = {"learner": fitted.name, "model": model}
    return {
        "factor_x": (("factor_part", "side", "factor_row", "feature"), rows, about),
        "factor_part": hardest,
    }
