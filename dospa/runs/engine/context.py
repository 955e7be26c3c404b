"""What a worker knows of a run, and how its tasks account for time and for learners that fail."""

import contextlib
import threading
import traceback
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from dospa.data.stream import Stream
from dospa.errors import DospaError, LearnerError
from dospa.features.base import Features, Packer
from dospa.kernels.jit import clock
from dospa.kernels.rows import Rows
from dospa.learners.base import Arrays, NotFiniteError, Setup
from dospa.learners.problem import Problem
from dospa.learners.registry import Entry
from dospa.runs.output.learner_files import Checkpoint
from dospa.runs.plan import Plan
from dospa.runs.scoring import EvaluationSet, packed

_PACKING = threading.Lock()


@dataclass(frozen=True)
class TaskContext:
    """All that the tasks of a run have in common. Each worker fetches it once."""

    stream: Stream
    evaluation_set: EvaluationSet
    problem: Problem
    features: Features
    fitted: Arrays  # the features' statistics
    entries: dict[str, Entry]
    setups: dict[str, Setup]
    seen_labels: dict[str, np.ndarray]  # by learner
    tested: frozenset[str]  # see `Plan.tested`
    read_ahead: int  # blocks
    # What a worker derives from the above and keeps between tasks.
    cache: dict[str, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    @classmethod
    def of(cls, plan: Plan, evaluation_set: EvaluationSet, held: dict[str, Checkpoint]) -> Self:
        return cls(
            plan.stream,
            evaluation_set,
            plan.problem,
            plan.spec.features,
            next((checkpoint.fitted for checkpoint in held.values() if checkpoint.fitted), {}),
            {name: checkpoint.entry for name, checkpoint in held.items()},
            {name: checkpoint.setup for name, checkpoint in held.items()},
            {name: checkpoint.history.seen_labels for name, checkpoint in held.items()},
            plan.tested & held.keys(),
            plan.memory.read_ahead,
        )

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cache, which the sending worker may have filled."""
        return vars(self) | {"cache": {}}

    def packer(self) -> Packer:
        return self.features.packer(self.stream.source.info, self.fitted)

    def evaluation_rows(self) -> Iterable[tuple[Rows, np.ndarray]]:
        """The rows and labels to score. A set of one block is packed once and kept."""
        read, blocks = self.evaluation_set.read, self.evaluation_set.blocks
        if len(blocks) > 1:
            return (
                rows
                for block in blocks
                for rows in packed(read(block), self.packer(), self.problem)
            )
        with _PACKING:
            if "evaluation rows" not in self.cache:
                rows = packed(
                    read(blocks[0]), lambda x, chosen: self.packer()(x, chosen), self.problem
                )
                self.cache["evaluation rows"] = list(rows)
        return self.cache["evaluation rows"]

    def snapshot(self, name: str, state: Arrays, parts: Problem, position: int) -> Arrays:
        """The weights of each of a learner's models."""
        entry = self.entries[name]
        models = entry.trainer.snapshot(self.setups[name], state, parts, position)
        entry.learner.check_finite(*models.values())
        return {model: models[model] for model in entry.models}

    def describe(self, learners: Collection[str], parts: Problem) -> str:
        if parts.part_kind != "binary":
            return ", ".join(learners)
        shown = ", ".join(parts.take(slice(3)).names(self.stream.source.info.classes))
        more = f" and {len(parts) - 3:,} more" * (len(parts) > 3)
        return f"{', '.join(learners)} on {parts.noun}{'s' * (len(parts) > 1)} {shown}{more}"


class Failures:
    """The learners that failed in one task. The rest go on, so that one task finds them all."""

    def __init__(self, context: TaskContext) -> None:
        self._context, self._causes, self._tracebacks = context, dict[str, str](), list[str]()

    def survivors(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name not in self._causes]

    @contextlib.contextmanager
    def blamed(self, verb: str, name: str, parts: Problem) -> Iterator[None]:
        """Blame this learner for whatever goes wrong."""
        try:
            yield
        except Exception as error:
            parts = parts.take([error.part]) if isinstance(error, NotFiniteError) else parts
            cause = error if isinstance(error, DospaError) else f"{type(error).__name__}: {error}"
            self._causes[name] = f"{verb} {self._context.describe([name], parts)} failed: {cause}"
            self._tracebacks.append(traceback.format_exc())

    def raise_any(self) -> None:
        if self._causes:
            error = LearnerError(self._causes)
            error.__notes__ = self._tracebacks
            raise error


@dataclass
class Usage:
    """What some tasks used."""

    seconds: Counter[str] = field(default_factory=Counter)  # by stage
    worker_bytes: int = 0
    cpus: set[str] = field(default_factory=set)

    def add(self, other: "Usage") -> None:
        self.seconds.update(other.seconds)
        self.worker_bytes = max(self.worker_bytes, other.worker_bytes)
        self.cpus |= other.cpus

    @contextlib.contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Add the elapsed time to a stage, excluding nested stages and compilation."""
        started = clock() - self.seconds.total()
        yield
        self.seconds[stage] += clock() - self.seconds.total() - started  # type: ignore[assignment]
