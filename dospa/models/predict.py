"""Labelling new examples with a saved model."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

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
    probabilities: bool = False,
    progress: Progress = ignore,
    **keys: Any,
) -> Iterator[Any]:
    """Label new examples in batches and in bounded memory. The arguments are those of `predict`.

    Yields:
        What `predict` returns, for consecutive examples.
    """
    options = ReadOptions.load(**keys)
    fitted, model = select(run, learner, model)
    fitted, info = fitted.only(model), fitted.info
    answer = _probabilities(fitted, model) if probabilities else _labels(fitted)
    step = rows_at_once(info.n_features, bool(info.sparsity))
    step = min(step, rows_at_once(len(info.classes) or 1))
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
            yield answer(unlabelled)


def _labels(fitted: FittedModel) -> Callable[[Examples], np.ndarray]:
    names, score = np.array(fitted.info.classes), fitted.scorer()
    if not fitted.info.classes:
        return lambda examples: score(examples).predictions[0]
    return lambda examples: names[score(examples).predictions[0]]


def _probabilities(fitted: FittedModel, model: str) -> Callable[[Examples], pd.DataFrame]:
    calibration, pack = fitted.calibration_of(model), fitted.packer()
    names = [fitted.info.classes[label] for label in fitted.problem.classes]

    def answer(examples: Examples) -> pd.DataFrame:
        logits = np.concatenate([fitted.logits(model, rows) for rows, _ in pack(examples)])
        return pd.DataFrame(calibration.probabilities(logits), examples.position, names)

    return answer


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
    probabilities: bool = False,
    progress: Progress = ignore,
    **keys: Any,
) -> Any:
    """Label new examples with a saved model.

    Args:
        run: A run's folder, or a model file.
        data: The examples, as files or an array that `import_data` could read. Any labels in them
            are ignored.
        learner: The name of the learner. The default is the run's `best`.
        model: The name of its model. The default is the best on validation, or else the
            learner's default model.
        probabilities: Whether to give the probability of each class.
        progress: A function that is called with each progress event.
        **keys: The fields of `ImportRecipe` that describe a file. They are `label`,
            `ignore_columns`, `header`, `skip_rows`, `delimiter`, `decimal`, `day_first`,
            `encoding`, `sheet`, `zero_based` and `arrays`.

    Returns:
        An array with each example's class name, or with its number in regression. With
        `probabilities`, a pandas frame with a column for each class.
    """
    keys |= {"learner": learner, "model": model, "probabilities": probabilities}
    batches = list(iter_predictions(run, data, progress=progress, **keys))
    return pd.concat(batches) if probabilities else np.concatenate(batches)
