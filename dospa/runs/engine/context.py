"""What a worker knows of a run, and how its tasks account for time and for learners that fail."""

import contextlib
import traceback
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import psutil

from dospa.data.stream import Stream
from dospa.errors import DospaError, LearnerError
from dospa.features.base import Features, Packer
from dospa.kernels.jit import clock
from dospa.learners.base import Arrays, NotFiniteError, Setup
from dospa.learners.batch import Pair, pair_name
from dospa.learners.registry import Entry
from dospa.runs.scoring import EvaluationSet

Item = TypeVar("Item")


@dataclass(frozen=True)
class TaskContext:
    """All that the tasks of a run have in common. Each worker fetches it once."""

    stream: Stream
    evaluation_set: EvaluationSet
    pairs: tuple[Pair, ...]
    features: Features
    fitted: Arrays  # of the features
    entries: dict[str, Entry]
    setups: dict[str, Setup]
    seen_classes: dict[str, np.ndarray]  # by each learner, up to its checkpoint
    read_ahead: int = 0  # blocks
    # What a worker derives from the above and keeps between tasks.
    cache: dict[str, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """Workers fetch the context from one that may already be using it."""
        return vars(self) | {"cache": {}}

    def packer(self) -> Packer:
        return self.features.packer(self.stream.source.info, self.fitted)

    def describe(self, learners: tuple[str, ...], pairs: tuple[Pair, ...]) -> str:
        classes = self.stream.source.info.classes
        shown = ", ".join(pair_name(pair, classes) for pair in pairs[:3])
        more = f" and {len(pairs) - 3:,} more" * (len(pairs) > 3)
        return f"{', '.join(learners)} on pair{'s' * (len(pairs) > 1)} {shown}{more}"


class Failures:
    """The learners that failed in one task. The rest go on, so that one task finds them all."""

    def __init__(self, context: TaskContext, verb: str, pairs: tuple[Pair, ...]) -> None:
        self._context, self._verb, self._pairs = context, verb, pairs
        self._causes: dict[str, str] = {}
        self._tracebacks: list[str] = []

    def survivors(self, names: Any) -> list[str]:
        return [name for name in names if name not in self._causes]

    @contextlib.contextmanager
    def caught(self, name: str) -> Iterator[None]:
        """Blame this learner for whatever goes wrong."""
        try:
            yield
        except Exception as error:
            pairs = (self._pairs[error.pair],) if isinstance(error, NotFiniteError) else self._pairs
            cause = error if isinstance(error, DospaError) else f"{type(error).__name__}: {error}"
            work = self._context.describe((name,), pairs)
            self._causes[name] = f"{self._verb} {work} failed: {cause}"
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
        """Book the time to a stage, without what is booked meanwhile and without compiling."""
        started = clock() - self.seconds.total()
        yield
        self.seconds[stage] += clock() - self.seconds.total() - started  # type: ignore[assignment]

    def timed(self, stage: str, items: Iterator[Item]) -> Iterator[Item]:
        """Book the time that it takes to make each item."""
        while True:
            with self.timing(stage):
                item = next(items, None)
            if item is None:
                return
            yield item

    def note_memory(self) -> None:
        self.worker_bytes = max(self.worker_bytes, psutil.Process().memory_info().rss)
