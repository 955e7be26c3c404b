"""Regret: a learner's cumulative hinge loss, minus that of a fixed model on the same stream.

The *comparator* is a saved model, with each part's scores multiplied by the one of `SCALES` that
gives the least loss over the whole stream. The best fixed model can only have less loss, so the
result is a lower bound on the regret against that one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from dospa.cluster.connect import Cluster, Target
from dospa.cluster.open_pool import open_pool
from dospa.cluster.pool import Pool
from dospa.data.stream import Stream
from dospa.errors import DospaError
from dospa.features.packed_block import PackedBlock
from dospa.grid import Grid, count_grid
from dospa.learners.base import Setup
from dospa.learners.batch import Batch
from dospa.models.evaluate import checks_to_score
from dospa.models.select import load_models, select
from dospa.progress import Event, Progress, ignore, warn
from dospa.runs.output.folder import RunFolder
from dospa.runs.output.history import MISTAKES, SEEN
from dospa.runs.output.learner_files import FittedModel
from dospa.runs.output.results import named_for, text
from dospa.settings import PathLike

# An average has smaller margins than suit the hinge loss, and scaling keeps it in its class.
SCALES = np.float32(2) ** (np.arange(-2, 7, dtype=np.float32) / 2)


def _grid(fitted: FittedModel) -> Grid:
    """Where the losses are compared. The learner's own were counted at these points too."""
    return Grid(min(4, count_grid(len(fitted.problem)).per_doubling), shortest=256)


@dataclass(frozen=True)
class _Match:
    """A learner's run through the stream, and the fixed model that it is set against."""

    learner: FittedModel
    comparator: FittedModel  # with one model, and the learner's parts


def _add_losses(comparator: FittedModel, setup: Setup, batch: Batch, totals: np.ndarray) -> None:
    """Add to `totals` (part, 1 + scale) the mistakes, and the loss at each scale."""
    (weights,), problem = comparator.models.values(), comparator.problem
    for label in np.unique(batch.labels):
        parts, y = problem.parts_of(label)
        rows = batch.rows.take(batch.first_row + np.flatnonzero(batch.labels == label))
        scores = comparator.entry.learner.score(setup, weights[parts], problem.take(parts), rows)
        row, column = np.nonzero(~(scores * y * SCALES[0] >= 1))  # the rest lose 0
        margins = scores[row, column] * y[column]
        for k, values in enumerate([margins <= 0, *np.maximum(1 - SCALES[:, None] * margins, 0)]):
            totals[parts, k] += np.bincount(column, values, len(parts))


def _score_block(shared: tuple[Stream, list[_Match]], number: int) -> list[dict[int, np.ndarray]]:
    """For each match, the block's totals by the point that they count towards."""
    stream, matches = shared
    _, start, stop = stream.block_at(stream.start_of(number))
    first, stop = matches[0].comparator, min(stop, stream.length)
    problem, block = first.problem, PackedBlock(stream, first.features)
    block.fill(
        stream.fetch(start, stop, problem.classes), first.features.packer(first.info, first.fitted)
    )
    found = []
    for match in matches:
        setup = match.comparator.setup
        totals: dict[int, np.ndarray] = {}
        for batch in block.batches(start, stop, problem, match.learner.entry.shuffle):
            for stretch in batch.split(_grid(first)):
                point = min(_grid(first).after(stretch.start), stream.length)
                sums = totals.setdefault(point, np.zeros((len(problem), 1 + len(SCALES))))
                _add_losses(match.comparator, setup, stretch, sums)
        found.append(totals)
    return found


def _score_stream(
    stream: Stream, matches: list[_Match], points: list[int], pool: Pool
) -> np.ndarray:
    """Cumulative totals (match, point, part, 1 + scale)."""
    totals = np.zeros((len(matches), len(points), len(matches[0].learner.problem), 1 + len(SCALES)))
    blocks, arrived, added = range(stream.number_at(stream.length - 1) + 1), {}, 0
    for number, found in pool.map(
        _score_block, (stream, matches), blocks, "scoring block {}".format
    ):
        arrived[number] = found
        while added in arrived:  # in order, so that the sums repeat bit for bit
            for sums, by_point in zip(totals, arrived.pop(added), strict=True):
                sums[np.searchsorted(points, list(by_point))] += list(by_point.values())
            added += 1
        pool.progress(Event("Scoring", min(stream.start_of(added), stream.length), stream.length))
    return totals.cumsum(axis=1, out=totals)


def _match(
    learner: FittedModel, against: PathLike | None, by_name: bool, model: str | None
) -> _Match:
    fitted, name = learner, model or learner.entry.main_model
    if against is not None:
        fitted, name = select(against, learner.name if by_name else None, model)
    ours, theirs = ((f.info.classes, f.info.n_features, f.problem) for f in (learner, fitted))
    if ours != theirs or fitted.info.sparsity != learner.info.sparsity:
        raise DospaError(f"{against} has other classes, parts or sizes of examples than the run")
    return _Match(learner, fitted.only(name))


def _variables(match: _Match, totals: np.ndarray, points: list[int]) -> dict[str, np.ndarray]:
    """Each is (part, point). A learner that records no loss has NaN for it."""
    history, measures = match.learner.history, match.learner.entry.measures
    at, parts = history.count_at.searchsorted(points), np.arange(totals.shape[1])
    loss = np.full((len(at), len(parts)), np.nan)
    if "hinge_loss" in measures:
        loss = history.measures[at, :, measures.index("hinge_loss")]
    comparator_loss = totals[:, parts, 1 + totals[-1, :, 1:].argmin(axis=1)]
    return {
        "seen": history.counts[at, :, SEEN].T,
        "hinge_loss": loss.T,
        "comparator_loss": comparator_loss.T,
        "regret": (loss - comparator_loss).T,
        "mistakes": history.counts[at, :, MISTAKES].T,
        "comparator_mistakes": totals[..., 0].T.astype(np.int64),
    }


def measure_regret(
    run: PathLike,
    learners: Sequence[str] | None = None,
    model: str | None = None,
    against: PathLike | None = None,
    cluster: Cluster = None,
    workers: int | None = None,
    progress: Progress = ignore,
) -> xr.Dataset:
    """See `dospa.regret`. This reads the stream once, a block a task, and writes nothing."""
    stream = RunFolder.open(run)[1].training_stream()
    found = load_models(run, learners)
    if other := next((fitted for fitted in found if fitted.position != stream.length), None):
        raise DospaError(f"{other.name} is not part of the run's result")
    by_name = against is not None and len(load_models(against)) > 1
    matches = [_match(fitted, against, by_name, model) for fitted in found]
    for fitted in found:
        if "hinge_loss" not in fitted.entry.measures:
            warn(
                f"{fitted.name} recorded no hinge_loss, so only its mistakes are compared", progress
            )
    points = [*_grid(found[0]).between(0, stream.length), stream.length]
    checks = checks_to_score([match.comparator for match in matches], stream.source)
    blocks = stream.number_at(stream.length - 1) + 1
    with open_pool(Target(cluster, workers), blocks, checks, progress) as pool:
        totals = _score_stream(stream, matches, points, pool)
    each = list(map(partial(_variables, points=points), matches, totals))
    classes, comparators = found[0].info.classes, [match.comparator for match in matches]
    names = (
        f"{c.entry.models[0]} of {c.name}{' from another run' * bool(against)}" for c in comparators
    )
    regret = xr.Dataset(
        {key: (("learner", "part", "point"), [one[key] for one in each]) for key in each[0]}
        | {
            "comparator": ("learner", text(names)),
            "comparator_scale": (("learner", "part"), SCALES[totals[:, -1, :, 1:].argmin(axis=-1)]),
            "model_sha256": ("learner", text(fitted.sha256() for fitted in found)),
        },
        {
            "learner": text(fitted.name for fitted in found),
            "part": text(found[0].problem.names(classes)),
            "point": points,
        },
    )
    return named_for(found[0].problem, regret)
