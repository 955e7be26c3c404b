"""Labelling new examples with a saved model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dospa.data.readers.formats import read_examples
from dospa.data.readers.protocol import Layout, Request
from dospa.data.source import Examples
from dospa.errors import DospaError
from dospa.experiment.history import MISTAKES
from dospa.experiment.run_folder import load_models
from dospa.experiment.saved import Saved
from dospa.experiment.scoring import cast_ballot, count_ballots, pieces
from dospa.folder import PathLike
from dospa.learners.registry import family_of
from dospa.learners.voting import is_vote
from dospa.progress import Event, Progress, ignore

# The pairs' scores for this many examples are held at once: 256 classes make 32,640 pairs.
_MOST_SCORES = 2**22


def _choose(run: PathLike, learner: str | None, model: str | None) -> Saved:
    """One learner with one model. The choice looks at no test error."""
    found = load_models(run, [learner] if learner else None)
    if learner and learner not in (found[0].name, family_of(found[0].name)):
        raise DospaError(f"{run} holds {found[0].name}, not {learner!r}")
    named = [saved for saved in found if saved.name == learner]
    saved = min(named or found, key=lambda saved: saved.history.counts[-1:, :, MISTAKES].sum())
    names = saved.model_names
    model = model or next((name for name in ("average", "invariant") if name in names), names[-1])
    saved.require_model(model)
    return replace(saved, model_names=(model,))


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
    layout, saved = Layout.load(**keys), _choose(run, learner, model)
    info, setup, scorer = saved.info, saved.setup, saved.learner
    request = Request(layout, "optional", "test", info.n_features, info.classes, progress)
    pack, names = saved.features.packer(info, saved.fitted), np.array(info.classes)
    step = max(1, _MOST_SCORES // len(saved.pairs))
    for number, piece in enumerate(read_examples(data, None, request)):
        if number == 0:
            _announce(saved, progress)
        x = np.zeros((len(piece.x), info.n_features), np.result_type(piece.x.dtype, info.dtype))
        x[:, : piece.x.shape[1]] = piece.x
        for row in np.split(np.arange(len(x)), range(step, len(x), step)):
            unlabelled = Examples(x, row, np.full(len(row), -1, np.int16), row)
            ballot = cast_ballot(scorer, setup, saved.models, saved.pairs, pieces(unlabelled, pack))
            yield names[count_ballots([ballot], saved.pairs).predictions[0]]


def _announce(saved: Saved, progress: Progress) -> None:
    progress(Event(f"Predicting with the {saved.model_names[0]} model of {saved.name}"))
    if not is_vote(saved.pairs):
        progress(Event("Warning: the run left out pairs of its classes, so the vote is uneven"))
    elif (known := len(np.unique(saved.pairs))) < len(saved.info.classes):
        progress(Event(f"Warning: the run learned {known} of {len(saved.info.classes)} classes"))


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
