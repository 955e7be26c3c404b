"""The tasks that fit models' probabilities, on examples that those have not trained on."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from dospa.cluster.pool import Pool
from dospa.data.stream import Stream
from dospa.errors import DospaError, LearnerError
from dospa.features.packed_block import PackedBlock, fetch_ranges
from dospa.features.stages import packers_of
from dospa.kernels.rows import Rows
from dospa.learners.calibration import Calibration, rows_to_calibrate
from dospa.runs.output.learner_files import FittedModel
from dospa.runs.scoring import EvaluationSet, map_models

# Held-out examples, or the positions of a stream that training has yet to reach.
Unseen = EvaluationSet | tuple[Stream, range]


def _rows(fitted: FittedModel, unseen: Unseen) -> Iterator[tuple[Rows, np.ndarray]]:
    if isinstance(unseen, EvaluationSet):
        pack, most = fitted.packer(), rows_to_calibrate(fitted.problem.n_scores)
        for examples in map(unseen.read, unseen.blocks):
            yield from pack(examples[:: 1 + len(examples) * len(unseen.blocks) // most])
        return
    (stream, positions), problem, shuffle = unseen, fitted.problem, fitted.entry.shuffle
    block = PackedBlock(stream, fitted.features)
    for bounds in stream.ranges(positions.start, positions.stop):
        ranges = fetch_ranges(stream, *bounds, problem.classes, bool(shuffle))
        block.fill(ranges[:1], packers_of(fitted.features, fitted.info, fitted.fitted))
        yield from (
            (batch.rows, batch.labels) for batch in block.batches(*bounds, problem, shuffle)
        )


def _fit(unseen: Unseen, fitted: FittedModel) -> dict[str, Calibration] | str:
    """By model, or else what went wrong."""
    learner, models, logits, labels = fitted.entry.learner, list(fitted.models), [], []
    for rows, label in _rows(fitted, unseen):
        labels.append(fitted.problem.classes.searchsorted(label))
        try:
            logits.append(map_models(learner, partial(fitted.logits, rows=rows), models))
        except Exception as error:
            return (
                str(error) if isinstance(error, DospaError) else f"{type(error).__name__}: {error}"
            )
    by_model = zip(models, zip(*logits, strict=True), strict=True)
    return {m: Calibration.fit(np.vstack(found), np.hstack(labels)) for m, found in by_model}


def calibrate(
    models: Sequence[FittedModel], unseen: Unseen, pool: Pool
) -> dict[str, dict[str, Calibration]]:
    """By learner and model."""
    results = pool.map(_fit, unseen, models, "calibrating {0.name}".format, are_large=True)
    found = {fitted.name: result for fitted, result in results}
    if failures := {n: f"scoring {n} failed: {e}" for n, e in found.items() if isinstance(e, str)}:
        raise LearnerError(failures)
    return {name: result for name, result in found.items() if isinstance(result, dict)}
