"""The tasks that bring the learners' states to a worker, and take states and models from it."""

import time
from functools import partial

from dospa.cluster.task import in_threads
from dospa.learners.base import Arrays
from dospa.runs.engine.context import Failures, TaskContext
from dospa.runs.engine.placement import Assignment
from dospa.runs.engine.training import Trained
from dospa.runs.output.pieces import Piece, join_pieces, only_parts
from dospa.runs.output.saved import piece_name
from dospa.storage.folder import Folder

Where = tuple[Folder, dict[str, str]]  # and the name of each learner's checkpoint in it


def load(context: TaskContext, work: Assignment, saved: dict[str, list[Piece]]) -> Trained:
    """Start each learner from the pieces of its checkpoint, or afresh if it has none."""
    failures, states = Failures(context), [dict[str, Arrays]() for _ in work.partitions]

    def begin(name: str, exported: Arrays, thread: int) -> None:
        entry, setup = context.entries[name], context.setups[name]
        numbers, arrays = work.partitions[thread].parts, states[thread]
        parts = context.problem.take(numbers)
        with failures.blamed("loading" if exported else "training", name, parts):
            if exported:
                rows = work.parts_by_learner[name].searchsorted(numbers)
                state = {key: array[rows] for key, array in exported.items()}
                arrays[name] = entry.learner.import_state(setup, state)
            else:
                arrays[name] = entry.trainer.start(setup, parts)

    for name, parts in work.parts_by_learner.items():
        pieces = [cut for piece in saved[name] for cut in only_parts([piece.read()], parts)]
        exported = join_pieces(pieces).arrays if pieces else {}
        threads = [k for k, partition in enumerate(work.partitions) if name in partition.learners]
        in_threads(partial(begin, name, exported), threads)
    failures.raise_any()
    return Trained(states)


def save(
    context: TaskContext, work: Assignment, trained: Trained, where: Where, number: int
) -> tuple[dict[str, Piece], float]:
    """Write this task's piece of each learner's checkpoint. Also gives the seconds that it took."""
    (folder, files), failures, pieces, started = where, Failures(context), {}, time.monotonic()

    def write(names: list[str]) -> None:
        for name in names:
            shares = zip(work.partitions, trained.states, strict=True)
            piece = join_pieces(
                [Piece(p.parts, state[name]) for p, state in shares if name in state]
            )
            with failures.blamed("saving", name, context.problem.take(piece.parts)):
                state = context.entries[name].learner.export_state(
                    context.setups[name], piece.arrays
                )
                piece = Piece(piece.parts, state)
            file = files[name]
            pieces[name] = piece.written(folder, piece_name(file, number)) if file else piece

    names = [name for name in work.parts_by_learner if name in files]
    in_threads(write, [names[k :: work.threads] for k in range(work.threads)])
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
        for name, state in trained.states[thread].items():
            with failures.blamed("training", name, parts):
                found[name] = Piece(numbers, context.snapshot(name, state, parts, position))
        return found

    models = in_threads(take, range(len(work.partitions)))
    failures.raise_any()
    return models
