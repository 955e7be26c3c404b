"""Labelling new examples with a saved model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dospa.data.ingest.new_rows import features_of
from dospa.data.ingest.readers.base import ReadOptions
from dospa.data.schema.columns import Schema
from dospa.data.source import Examples
from dospa.learners.rows import rows_at_once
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
    """Label new examples in batches and in bounded memory. The arguments are those of `predict`.

    Yields:
        Arrays with the class names of consecutive examples.
    """
    options = ReadOptions.load(**keys)
    fitted, model = select(run, learner, model)
    fitted, info = fitted.only(model), fitted.info
    names, score = np.array(info.classes), fitted.scorer()
    step = rows_at_once(info.n_features, bool(info.sparsity))
    done, schema = 0, info.input_schema or Schema.of_array(info.n_features)
    pieces = features_of(data, options, schema, info.classes, bool(info.sparsity), progress)
    for number, piece in enumerate(pieces):
        if number == 0:  # not sooner, so that bad input gives an error and nothing else
            _announce(fitted, progress)
        for first in range(0, piece.shape[0], step):
            x = piece[first : first + step]
            row = np.arange(x.shape[0])
            unlabelled = Examples(x, row, np.full(len(row), -1, np.int16), done + row)
            done += len(row)
            yield names[score(unlabelled).predictions[0]]


def _announce(fitted: FittedModel, progress: Progress) -> None:
    progress(Event(f"Predicting with the {fitted.entry.models[0]} model of {fitted.name}"))
    if not fitted.problem.can_predict:
        warn("the run left out pairs of its classes, so the vote is uneven", progress)
    elif (known := len(fitted.problem.classes)) < len(fitted.info.classes):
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
    """Label new examples with a saved model.

    Args:
        run: A run's folder, or a model file.
        data: The examples, as files or an array that `import_data` could read. Any labels in them
            are ignored.
        learner: The name of the learner. The default is the run's `best`.
        model: The name of its model. The default is the best on validation, or else the
            learner's default model.
        progress: A function that is called with each progress event.
        **keys: The fields of `ImportRecipe` that describe a file. They are `label`,
            `ignore_columns`, `header`, `skip_rows`, `delimiter`, `decimal`, `day_first`,
            `encoding`, `sheet`, `zero_based` and `arrays`.

    Returns:
        The class name of each example, as an array of strings.
    """
    batches = iter_predictions(run, data, learner=learner, model=model, progress=progress, **keys)
    return np.concatenate(list(batches))
