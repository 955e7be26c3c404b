"""Labelling new examples with a saved model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dospa.data.ingest.readers.base import Layout, Request
from dospa.data.ingest.readers.formats import name_of, read_examples
from dospa.data.ingest.readers.listing import find_files, is_paths
from dospa.data.ingest.words import NO_FEATURE, Indicators, with_indicators
from dospa.data.matrices import Matrix, converted
from dospa.data.source import DataInfo, Examples
from dospa.errors import DospaError
from dospa.learners.rows import rows_at_once
from dospa.learners.voting import is_vote
from dospa.models.select import select
from dospa.progress import Event, Progress, ignore, relay, warn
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
    """Label new examples as `predict` does, a part at a time and in bounded memory.

    Args:
        run: A run's folder, or a model file.
        data: The examples, as files or an array that `import_data` could read.
        learner: The name of the learner. The default is the run's `best`.
        model: The name of its model, with the same default as in `predict`.
        progress: A function that is called with each progress event.
        **keys: The fields of `ImportRecipe` that describe a file, as in `predict`.

    Yields:
        Arrays with the class names of consecutive examples.
    """
    layout = Layout.load(**keys)
    fitted, model = select(run, learner, model)
    fitted, info = fitted.with_models({model: fitted.weights(model)}), fitted.info
    names, score = np.array(info.classes), fitted.scorer()
    step, is_first = rows_at_once(info.n_features, bool(info.sparsity)), True
    done = 0
    for piece in _features(data, layout, info, progress):
        if is_first:
            _announce(fitted, progress)
            is_first = False
        dtype = np.result_type(piece.dtype, info.dtype)
        for first in range(0, piece.shape[0], step):
            x = converted(piece[first : first + step], info.n_features, dtype, bool(info.sparsity))
            row = np.arange(x.shape[0])
            unlabelled = Examples(x, row, np.full(len(row), -1, np.int16), done + row)
            done += len(row)
            yield names[score(unlabelled).predictions[0]]


def _features(data: Any, layout: Layout, info: DataInfo, progress: Progress) -> Iterator[Matrix]:
    """The examples with the features that the import of the training data would have made."""
    told: set[Event] = set()

    def tell_once(event: Event) -> None:
        if event not in told:
            told.add(event)
            relay(event, progress)

    follows_training = info.zero_based and layout.zero_based is None
    layout = layout.model_copy(update={"zero_based": True}) if follows_training else layout
    about = info.n_features, info.classes, tell_once, info.columns, info.fill
    request, indicators = Request(layout, "optional", "test", *about), Indicators(info.columns)
    sources, piece = find_files(data) if is_paths(data) else [data], None
    for source in sources:
        for piece in read_examples(source, None, request):
            if follows_training and piece.is_open_ended:
                tell_once(Event("Counting indices from 0, as the training data did"))
            if piece.x.shape[1] > info.n_features:
                name = name_of(source, "test")
                request.warn(
                    f"{name} has features past the model's {info.n_features:,}, which are ignored"
                )
            places = indicators.places_of(piece.words) if piece.words else []
            for place, own in zip(info.columns.words if info.columns else (), places, strict=False):
                if info.columns and NO_FEATURE in own:
                    request.warn(
                        f"{info.columns.title(place)} has new words, which have no feature"
                    )
            yield with_indicators(piece.x, places, indicators.count) if places else piece.x
    if piece is None:
        raise DospaError(f"{name_of(sources[0], 'test')} is empty, or holds no examples")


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
    """Label new examples by the vote of a saved model's pairs of classes.

    Args:
        run: A run's folder, or a model file.
        data: The examples, as files or an array that `import_data` could read. Any labels in them
            are ignored.
        learner: The name of the learner. The default is the run's `best`.
        model: The name of its model. The default is the best on validation, or else the
            learner's default model.
        progress: A function that is called with each progress event.
        **keys: The fields of `ImportRecipe` that describe a file. They are `label`,
            `ignore_columns`, `words`, `header`, `skip_rows`, `delimiter`, `decimal`, `encoding`,
            `zero_based` and `arrays`.

    Returns:
        The class name of each example, as an array of strings.
    """
    parts = iter_predictions(run, data, learner=learner, model=model, progress=progress, **keys)
    return np.concatenate(list(parts))
