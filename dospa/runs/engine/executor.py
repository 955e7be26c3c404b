"""Sending the tasks of a run to workers.

State stays on the workers as a chain of futures. The chain starts from scattered data, which Dask
cannot recompute, so a lost worker breaks the chain instead of replaying the run from its start.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, repeat, zip_longest
from typing import Any

from dospa.cluster.pool import Call, Pool
from dospa.learners.base import Arrays
from dospa.runs.engine import states
from dospa.runs.engine.context import TaskContext
from dospa.runs.engine.outcome import Outcome, add_outcomes
from dospa.runs.engine.placement import Placement
from dospa.runs.engine.training import Segment, sum_up, train
from dospa.runs.output.history import History
from dospa.runs.output.pieces import Piece, join_pieces, only_parts
from dospa.runs.output.saved import new_file_name
from dospa.storage.folder import Folder


@dataclass
class Submitted:
    """The futures of one segment."""

    segment: Segment
    trained: list[Any]  # for each assignment
    outcomes: list[Any]
    files: dict[str, str] = field(default_factory=dict)  # by learner, if a checkpoint is due
    pieces: list[Any] = field(default_factory=list)  # futures of the workers' save tasks
    histories: dict[str, History] = field(default_factory=dict)  # once the outcome is in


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

    def _calls(
        self, verb: str, function: Callable[..., Any], *columns: Iterable[Any]
    ) -> list[Call]:
        """`function(context, assignment, …)` for each assignment, with an item of each column."""
        rows = zip(self._work, self._scattered, *columns, strict=False)
        return [Call(work.worker, verb, function, (self._shared, *args)) for work, *args in rows]

    def load(self, saved: dict[str, list[Piece]]) -> None:
        """Start from these pieces of checkpoints. The driver sends what a worker cannot read."""
        pool, workers = self._pool, self._workers
        self._is_shared = pool.can_write(self._folder / "checkpoints", set(workers))
        if not self._is_shared:
            saved = {name: [piece.read() for piece in pieces] for name, pieces in saved.items()}
        starts = [
            {name: only_parts(saved[name], parts) for name, parts in work.parts_by_learner.items()}
            for work in self._work
        ]
        (self._shared,) = pool.scatter(workers[:1], [self._context])
        self._scattered = pool.scatter(workers, list(self._work))
        calls = self._calls("loading", states.load, pool.scatter(workers, list(starts)))
        self._latest = pool.submit(calls, calls)

    def work_of(self, workers: list[str]) -> list[tuple[str, int]]:
        """The learners and parts of these workers, or of all if none is named."""
        lost = (work for work in self._work if work.worker in workers or not workers)
        shares = (share for work in lost for share in work.parts_by_learner.items())
        return [(name, part) for name, parts in shares for part in parts.tolist()]

    def train(self, segment: Segment) -> Submitted:
        """Submit a segment. Outcomes of tasks that share a learner are summed on one worker."""
        training = self._calls("training", train, self._latest, repeat(segment))
        sums, finals, waiting = list[Call](), list[Call](), list[Call]()
        for call, work, following in zip_longest(training, self._work, self._work[1:]):
            is_last = not (following and following.parts_by_learner.keys() & work.parts_by_learner)
            args = self._shared, call, *(waiting if is_last else ())
            sums.append(Call(work.worker, "summing", sum_up, args))
            (finals if is_last else waiting).append(sums[-1])
            waiting = [] if is_last else waiting
        futures = self._pool.submit(training + sums, training + finals)
        self._latest = futures[: len(training)]
        return Submitted(segment, self._latest, futures[len(training) :])

    def outcome(self, submitted: Submitted) -> Outcome:
        outcomes = self._pool.gather(submitted.outcomes, self._workers)
        return add_outcomes(self._context.problem, outcomes)

    def start_saving(
        self, submitted: Submitted, learners: list[str], on_workers: bool = True
    ) -> None:
        """Name the checkpoints at a segment's end, and have the workers write them if they can."""
        stop, submitted.pieces = submitted.segment.stop, []
        # Within a last, partial block a longer run has other states. They get no file, and nor do
        # foreign models.
        is_kept, entries = stop <= self._context.stream.settled, self._context.entries
        submitted.files = dict.fromkeys(learners, "") | {
            name: new_file_name("checkpoint", name, stop)
            for name in learners
            if is_kept and not entries[name].is_foreign
        }
        if self._is_shared and on_workers:
            # Workers write only new files, so they skip the lock check.
            where = repeat((Folder(self._folder.url), submitted.files))
            calls = self._calls("saving", states.save, submitted.trained, where, count())
            submitted.pieces = self._pool.submit(calls, calls)

    def saved(self, submitted: Submitted) -> list[tuple[dict[str, Piece], float]]:
        """What `states.save` gives for each task. The driver runs it, unless the workers have."""
        if submitted.pieces:
            return self._pool.gather(submitted.pieces, self._workers)
        fetched = (self._pool.gather(trained, self._workers) for trained in submitted.trained)
        where = repeat((self._folder, submitted.files))
        return list(map(states.save, repeat(self._context), self._work, fetched, where, count()))

    def models(self, submitted: Submitted) -> Iterator[tuple[str, Arrays]]:
        """Each learner's models at the end of a segment."""
        positions = repeat(submitted.segment.stop)
        calls = self._calls("exporting", states.take_models, submitted.trained, positions)
        pieces = defaultdict(list)
        for task in self._pool.gather(self._pool.submit(calls, calls), self._workers):
            for partition in task:
                for name in list(partition):
                    pieces[name].append(partition.pop(name))
        return ((name, join_pieces(pieces.pop(name)).arrays) for name in list(pieces))
