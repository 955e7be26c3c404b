"""The tasks that bring the learners' states to a worker, and take states and models from it."""

import time
from functools import partial

import numpy as np

from dospa.cluster.task import in_threads
from dospa.learners.base import Arrays
from dospa.runs.engine.context import Failures, TaskContext
from dospa.runs.engine.placement import Assignment
from dospa.runs.engine.training import State, Trained
from dospa.runs.output.pieces import Piece, join_pieces, read_parts
from dospa.storage.folder import Folder


def load(context: TaskContext, work: Assignment, saved: dict[str, list[Piece]]) -> Trained:
    """Start each learner from the pieces of its checkpoint, or afresh if it has none."""
    failures, states = Failures(context), [State({}, context.seen_classes) for _ in work.partitions]

    def begin(name: str, exported: Arrays, thread: int) -> None:
        entry, setup = context.entries[name], context.setups[name]
        numbers, arrays = work.partitions[thread].parts, states[thread].arrays
        parts = context.problem.take(numbers)
        with failures.caught("loading" if exported else "training", name, parts):
            if exported:
                rows = work.parts_by_learner[name].searchsorted(numbers)
                state = {key: array[rows] for key, array in exported.items()}
                arrays[name] = entry.learner.import_state(setup, state)
            else:
                arrays[name] = entry.trainer.start(setup, parts)

    for name, parts in work.parts_by_learner.items():
        in_threads(partial(begin, name, read_parts(saved[name], parts)), work.threads_of(name))
    failures.raise_any()
    return Trained(states)


def _shares(work: Assignment, trained: Trained, name: str) -> list[tuple[np.ndarray, Arrays]]:
    threads = work.threads_of(name)
    return [(work.partitions[k].parts, trained.states[k].arrays[name]) for k in threads]


def save(
    context: TaskContext,
    work: Assignment,
    trained: Trained,
    files: dict[str, str],
    folder: Folder | None,
) -> tuple[dict[str, Piece], float]:
    """Each learner's piece of a checkpoint, written if there is a folder, and the seconds taken."""
    failures, pieces, started = Failures(context), {}, time.monotonic()
    for name in work.parts_by_learner:
        piece = join_pieces([Piece(*share) for share in _shares(work, trained, name)])
        with failures.caught("saving", name, context.problem.take(piece.parts)):
            exported = context.entries[name].learner.export_state(
                context.setups[name], piece.arrays
            )
        if failures.survivors([name]):
            piece = Piece(piece.parts, exported)
            pieces[name] = piece.written(folder, files[name]) if folder else piece
    failures.raise_any()
    return pieces, time.monotonic() - started


def take_models(
    context: TaskContext, work: Assignment, trained: Trained, position: int
) -> list[dict[str, Piece]]:
    """The models of each partition's learners."""
    failures = Failures(context)

    def take(thread: int) -> dict[str, Piece]:
        numbers, found = work.partitions[thread].parts, {}
        parts = context.problem.take(numbers)
        for name, state in trained.states[thread].arrays.items():
            with failures.caught("training", name, parts):
                found[name] = Piece(numbers, context.snapshot(name, state, parts, position))
        return found

    models = in_threads(take, range(len(work.partitions)))
    failures.raise_any()
    return models
