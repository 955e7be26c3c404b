"""Labelling new examples with a saved model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dospa.data.ingest.readers.base import Layout, Request
from dospa.data.ingest.readers.formats import read_examples
from dospa.data.source import Examples
from dospa.learners.rows import MAX_ROWS_AT_ONCE
from dospa.learners.voting import is_vote
from dospa.models.select import select
from dospa.progress import Event, Progress, ignore, warn
from dospa.runs.output.learner_files import FittedModel
from dospa.settings import PathLike


def iter_predictions(
    run: PathLike,
    data: Any,
    *,
    learner: str | None = None,
    model: str | None = None,
    progress: Progress = ignore,
    **keys: Any,
) -> Iterator[np.ndarray]:
    """What `predict` returns, in consecutive parts and in bounded memory."""
    layout = Layout.load(**keys)
    fitted, model = select(run, learner, model, "predict")
    fitted, info = fitted.with_models({model: fitted.weights(model)}), fitted.info
    request = Request(layout, "optional", "test", info.n_features, info.classes, progress)
    names, step = np.array(info.classes), MAX_ROWS_AT_ONCE
    score = fitted.scorer()
    for number, piece in enumerate(read_examples(data, None, request)):
        if number == 0:
            _announce(fitted, progress)
        x = np.zeros((len(piece.x), info.n_features), np.result_type(piece.x.dtype, info.dtype))
        x[:, : piece.x.shape[1]] = piece.x
        for row in np.split(np.arange(len(x)), range(step, len(x), step)):
            unlabelled = Examples(x, row, np.full(len(row), -1, np.int16), row)
            yield names[score(unlabelled).predictions[0]]


def _announce(fitted: FittedModel, progress: Progress) -> None:
    progress(Event(f"Predicting with the {fitted.entry.models[0]} model of {fitted.name}"))
    if not is_vote(fitted.pairs):
        warn("the run left out pairs of its classes, so the vote is uneven", progress)
    elif (known := len(np.unique(fitted.pairs))) < len(fitted.info.classes):
        warn(f"the run learned {known} of {len(fitted.info.classes)} classes", progress)


def predict(
    run: PathLike,
    data: Any,
    *,
    learner: str | None = None,
    model: str | None = None,
    progress: Progress = ignore,
    **keys: Any,
) -> np.ndarray:
    """The class name of each example, by the vote of a run's model or of a model file.

    `data` is a file or an array as for `import_data`, with or without labels, and `keys` describe
    its layout. The defaults are the learner with the fewest online mistakes, and its average.
    """
    parts = iter_predictions(run, data, learner=learner, model=model, progress=progress, **keys)
    return np.concatenate(list(parts))
