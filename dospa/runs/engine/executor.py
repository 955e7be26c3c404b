"""Sending the tasks of a run to workers.

State stays on the workers as a chain of futures. The chain starts from scattered data, which Dask
cannot recompute, so a lost worker breaks the chain instead of replaying the run from its start.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from dospa.cluster.pool import Call, Pool
from dospa.learners.base import Arrays
from dospa.runs.engine import states
from dospa.runs.engine.context import TaskContext
from dospa.runs.engine.outcome import Outcome, add_outcomes
from dospa.runs.engine.placement import Placement
from dospa.runs.engine.training import Segment, report, train
from dospa.runs.output.pieces import Piece, join_pieces, read_parts
from dospa.runs.output.saved import new_file_name, piece_name
from dospa.storage.folder import Folder

# The name of each learner's checkpoint, and its pieces by their numbers.
Saved = dict[str, tuple[str, dict[int, Piece]]]


@dataclass
class Submitted:
    """The futures of one segment."""

    segment: Segment
    trained: list[Any]  # for each assignment
    outcomes: list[Any]
    saving: tuple[dict[str, str], list[Any]] | None = None  # the checkpoints' names, and pieces


class Executor:
    """Pins each assignment to its worker, and submits its tasks there, segment after segment.

    It serves one placement. When the learners or the workers change, the driver makes a new one.
    """

    def __init__(
        self, pool: Pool, context: TaskContext, placement: Placement, folder: Folder
    ) -> None:
        self._pool, self._context, self._folder = pool, context, folder
        self._work = placement.assignments
        self._workers = [work.worker for work in self._work]
        self._involved = {*placement.threads, *placement.helpers}
        self._is_shared = False  # whether the workers can write the folder
        self._latest: list[Any] = []

    def _calls(self, verb: str, function: Callable[..., Any], *columns: list[Any]) -> list[Call]:
        """`function(context, assignment, …)` for each assignment, with an item of each column."""
        rows = zip(self._work, self._about, self._scattered, *columns, strict=True)
        return [
            Call(work.worker, f"{verb} {about}", function, (self._shared, *args))
            for work, about, *args in rows
        ]

    def load(self, saved: dict[str, list[Piece]]) -> None:
        """Start from these pieces of checkpoints. The driver sends what a worker cannot read."""
        pool, context = self._pool, self._context
        self._is_shared = pool.can_write(self._folder / "checkpoints", set(self._workers))
        self._about = [
            context.describe(work.parts_by_learner, context.problem.take(work.partitions[0].parts))
            for work in self._work
        ]
        (self._shared,) = pool.scatter(self._workers[:1], [context])
        self._scattered = pool.scatter(self._workers, list(self._work))
        starts: list[dict[str, list[Piece]]] = [{} for _ in self._work]
        for name, pieces in saved.items():
            pieces = pieces if self._is_shared else [piece.read() for piece in pieces]
            for start, work in zip(starts, self._work, strict=True):
                if (parts := work.parts_by_learner.get(name)) is not None:
                    is_at_hand = pieces and pieces[0].file is None
                    start[name] = (
                        [Piece(parts, read_parts(pieces, parts))] if is_at_hand else pieces
                    )
        sent = pool.scatter(self._workers, list(starts))
        calls = self._calls("loading", states.load, sent)
        self._latest = pool.submit(calls, calls)

    def work_of(self, workers: list[str]) -> list[tuple[str, int]]:
        """The learners and parts of these workers, or of all if none is named."""
        lost = (work for work in self._work if work.worker in workers or not workers)
        shares = (share for work in lost for share in work.parts_by_learner.items())
        return [(name, part) for name, parts in shares for part in parts.tolist()]

    def train(self, segment: Segment) -> Submitted:
        """Tasks that have a learner in common add up their outcomes on the last one's worker."""
        training = self._calls("training", train, self._latest, [segment] * len(self._work))
        reports: list[Call] = []
        finals: list[Call] = []
        first = 0
        for k, (work, call) in enumerate(zip(self._work, training, strict=True)):
            learners = work.parts_by_learner.keys()
            is_last = all(
                learners.isdisjoint(w.parts_by_learner) for w in self._work[k + 1 : k + 2]
            )
            args = self._shared, call, *(reports[first:] if is_last else ())
            reports.append(Call(work.worker, "reporting", report, args))
            if is_last:
                finals.append(reports[-1])
                first = k + 1
        futures = self._pool.submit(training + reports, training + finals)
        self._latest = futures[: len(training)]
        return Submitted(segment, self._latest, futures[len(training) :])

    def outcome(self, submitted: Submitted) -> Outcome:
        outcomes = self._pool.gather(submitted.outcomes, self._involved)
        return add_outcomes(self._context.problem, outcomes)

    def _names(self, position: int) -> tuple[dict[str, str], list[dict[str, str]]]:
        """Those of the learners' checkpoints, and of each assignment's pieces."""
        learners = dict.fromkeys(name for work in self._work for name in work.parts_by_learner)
        names = {name: new_file_name("checkpoint", name, position) for name in learners}
        return names, [
            {name: piece_name(names[name], k) for name in work.parts_by_learner}
            for k, work in enumerate(self._work)
        ]

    def start_saving(self, submitted: Submitted) -> None:
        names, files = self._names(submitted.segment.stop)
        # Workers write only new files, so they need not pass the lock's fence.
        folders = [Folder(self._folder.url) if self._is_shared else None] * len(files)
        calls = self._calls("saving", states.save, submitted.trained, files, folders)
        submitted.saving = names, self._pool.submit(calls, calls)

    def saved(self, submitted: Submitted) -> tuple[Saved, float]:
        """The checkpoints at a segment's end, and the seconds that a worker spent on them.

        Unless `start_saving` was called, the driver fetches the states and saves them itself. That
        works even while the workers are busy.
        """
        if submitted.saving:
            names, futures = submitted.saving
            results = self._pool.gather(futures, self._workers)
        else:
            names, files = self._names(submitted.segment.stop)
            results = [
                states.save(
                    self._context,
                    work,
                    self._pool.gather(trained, [work.worker]),
                    file,
                    self._folder,
                )
                for work, trained, file in zip(self._work, submitted.trained, files, strict=True)
            ]
        found: Saved = {name: (file, {}) for name, file in names.items()}
        for number, (pieces, _) in enumerate(results):
            for name, piece in pieces.items():
                file = piece_name(names[name], number)
                found[name][1][number] = piece if piece.file else piece.written(self._folder, file)
        return found, max(seconds for _, seconds in results)

    def models(self, submitted: Submitted) -> Iterator[tuple[str, Arrays]]:
        """Each learner's models at the end of a segment."""
        positions = [submitted.segment.stop] * len(self._work)
        calls = self._calls("averaging", states.take_models, submitted.trained, positions)
        pieces = defaultdict(list)
        for task in self._pool.gather(self._pool.submit(calls, calls), self._workers):
            for partition in task:
                for name in list(partition):
                    pieces[name].append(partition.pop(name))
        return ((name, join_pieces(pieces.pop(name)).arrays) for name in list(pieces))
