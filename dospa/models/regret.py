"""Regret: a learner's cumulative hinge loss, minus that of a fixed model on the same stream.

The *comparator* is a saved model, with each part's scores multiplied by the one of `SCALES` that
gives the least loss over the whole stream. The best fixed model can only have less loss, so the
result is a lower bound on the regret against that one.
"""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from dospa.cluster.target import Target
from dospa.data.stream import Stream
from dospa.errors import DospaError
from dospa.features.base import CLASS_WEIGHTS
from dospa.features.packed_block import PackedBlock, fetch_ranges
from dospa.features.stages import final_stage, packers_of
from dospa.grid import Grid, count_grid
from dospa.learners.base import Setup
from dospa.learners.batch import Batch
from dospa.learners.classification import Classification
from dospa.models.evaluate import scoring_pool
from dospa.models.select import load_models, select
from dospa.progress import Event, Progress, warn
from dospa.runs.output.folder import RunFolder
from dospa.runs.output.history import MISTAKES, SEEN
from dospa.runs.output.learner_files import FittedModel
from dospa.runs.output.results import named_for, text
from dospa.settings import PathLike

# Averaging shrinks a model's margins, which inflates its hinge loss. A scaled model is still a
# fixed model of the same kind, so it is a valid comparator.
SCALES = np.float32(2) ** (np.arange(-2, 7, dtype=np.float32) / 2)
# The stream, the comparators, and the `shuffle` of each one's learner.
_Shared = tuple[Stream, list[FittedModel], list[tuple[int, int] | None]]


def _grid(fitted: FittedModel) -> Grid:
    """Where the losses are compared: a subset of the points at which the run recorded them."""
    return Grid(min(4, count_grid(len(fitted.problem)).per_doubling), shortest=256)


def _add_losses(comparator: FittedModel, setup: Setup, batch: Batch, totals: np.ndarray) -> None:
    """Add to `totals` (part, 1 + scale) the mistakes, and the loss at each scale."""
    (weights,), problem = comparator.models.values(), comparator.problem
    assert isinstance(problem, Classification)
    for label in np.unique(batch.labels):
        parts, count = problem.parts_of(label), np.count_nonzero(batch.labels == label)
        rows = batch.rows.take(batch.first_row + np.flatnonzero(batch.labels == label))
        scores = comparator.entry.learner.score(
            setup, weights[parts], own := problem.take(parts), rows
        )
        margins = own.margins(scores, np.full(count, label))
        row, column = np.nonzero(~(margins * SCALES[0] >= 1))  # the others have no loss
        margins = margins[row, column]
        for k, values in enumerate([margins <= 0, *np.maximum(1 - SCALES[:, None] * margins, 0)]):
            totals[parts, k] += np.bincount(column, values, len(parts))


def _score_block(shared: _Shared, number: int) -> list[dict[int, np.ndarray]]:
    """Each comparator's totals by the next grid point, with the rows in its learner's order."""
    stream, comparators, shuffles = shared
    _, start, stop = stream.block_at(stream.start_of(number))
    first, stop = comparators[0], min(stop, stream.length)
    problem, grid, block = first.problem, _grid(first), PackedBlock(stream, first.features)
    packers = packers_of(first.features, first.info, final_stage(first.fitted))
    ranges = fetch_ranges(stream, start, stop, problem.classes, False)
    block.fill(ranges, packers, first.fitted.get(CLASS_WEIGHTS))
    found: list[dict[int, np.ndarray]] = [{} for _ in comparators]
    for comparator, shuffle, totals in zip(comparators, shuffles, found, strict=True):
        setup = comparator.setup
        for batch in block.batches(start, stop, problem, shuffle):
            for stretch in batch.split(grid):
                point = min(grid.after(stretch.start), stream.length)
                sums = totals.setdefault(point, np.zeros((len(problem), 1 + len(SCALES))))
                _add_losses(comparator, setup, stretch, sums)
    return found


def _score_stream(
    shared: _Shared, points: list[int], target: Target, progress: Progress
) -> np.ndarray:
    """Cumulative totals (comparator, point, part, 1 + scale)."""
    stream, models, _ = shared
    totals = np.zeros((len(models), len(points), len(models[0].problem), 1 + len(SCALES)))
    blocks, arrived, added = range(stream.number_at(stream.length - 1) + 1), {}, 0
    with scoring_pool(models, stream.source, target, len(blocks), progress) as pool:
        for number, found in pool.map(_score_block, shared, blocks, "scoring block {}".format):
            arrived[number] = found
            while added in arrived:  # in order, so that the sums repeat bit for bit
                for sums, by_point in zip(totals, arrived.pop(added), strict=True):
                    sums[np.searchsorted(points, list(by_point))] += list(by_point.values())
                added += 1
            progress(Event("Scoring", min(stream.start_of(added), stream.length), stream.length))
    return totals.cumsum(axis=1, out=totals)


def _comparator(
    learner: FittedModel, against: PathLike | None, by_name: bool, model: str | None
) -> FittedModel:
    fitted, name = learner, model or learner.entry.main_model
    if against is not None:
        fitted, name = select(against, learner.name if by_name else None, model)
    ours, theirs = ((f.info.classes, f.info.n_features, f.problem) for f in (learner, fitted))
    if ours != theirs or fitted.info.sparsity != learner.info.sparsity:
        noun = learner.problem.noun
        raise DospaError(f"{against} has other classes, {noun}s or sizes of examples than the run")
    return fitted.only(name)


def _variables(
    learner: FittedModel, totals: np.ndarray, points: list[int]
) -> dict[str, np.ndarray]:
    """Each is (part, point). A learner that records no loss has NaN for it."""
    history, measures = learner.history, learner.entry.measures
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
    learners: Sequence[str] | None,
    model: str | None,
    against: PathLike | None,
    target: Target,
    progress: Progress,
) -> xr.Dataset:
    """See `dospa.regret`. This reads the stream once, and writes nothing."""
    stream = RunFolder.open(run)[1].training_stream()
    found = load_models(run, learners)
    if other := next((fitted for fitted in found if fitted.position != stream.length), None):
        raise DospaError(f"{other.name} is not in the run's result")
    if not found[0].info.classes:
        raise DospaError("regret is about the hinge loss of classes, and this run is a regression")
    by_name = against is not None and len(load_models(against)) > 1
    comparators = [_comparator(fitted, against, by_name, model) for fitted in found]
    for name in (fitted.name for fitted in found if "hinge_loss" not in fitted.entry.measures):
        warn(f"{name} recorded no hinge_loss, so only its mistakes are compared", progress)
    points = [*_grid(found[0]).between(0, stream.length), stream.length]
    shuffles = [fitted.entry.shuffle for fitted in found]
    totals = _score_stream((stream, comparators, shuffles), points, target, progress)
    each = [_variables(fitted, sums, points) for fitted, sums in zip(found, totals, strict=True)]
    origin = " from another run" if against else ""
    names = (f"{c.entry.models[0]} of {c.name}{origin}" for c in comparators)
    regret = xr.Dataset(
        {key: (("learner", "part", "point"), [one[key] for one in each]) for key in each[0]}
        | {
            "comparator": ("learner", text(names)),
            "comparator_scale": (("learner", "part"), SCALES[totals[:, -1, :, 1:].argmin(axis=-1)]),
            "model_sha256": ("learner", text(fitted.sha256() for fitted in found)),
        },
        {
            "learner": text(fitted.name for fitted in found),
            "part": text(found[0].problem.names(found[0].info.classes)),
            "point": points,
        },
    )
    return named_for(found[0].problem, regret)
