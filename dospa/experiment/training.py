"""The training task: advance one share through one segment of the stream. It is pure."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TypeVar

import numpy as np
import psutil

from dospa.cluster.preflight import cpu_name
from dospa.errors import DospaError
from dospa.experiment.grouping import Share
from dospa.experiment.history import COUNT_GRID, MISTAKES, SEEN
from dospa.experiment.job import Job, batches
from dospa.kernels.rows import aligned_copy
from dospa.learners.batch import Batch, Pairs
from dospa.learners.protocol import Arrays, NotFiniteError

Item = TypeVar("Item")


@dataclass
class Usage:
    """What a task cost."""

    seconds: Counter[str] = field(default_factory=Counter)  # by stage
    worker_bytes: int = 0
    cpus: set[str] = field(default_factory=set)

    def add(self, other: "Usage") -> None:
        self.seconds.update(other.seconds)
        self.worker_bytes = max(self.worker_bytes, other.worker_bytes)
        self.cpus |= other.cpus

    @contextlib.contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - started  # type: ignore[assignment]
        self.worker_bytes = max(self.worker_bytes, psutil.Process().memory_info().rss)


@dataclass(frozen=True)
class Advance:
    """A share's state after a segment, and what each learner did up to each of its marks."""

    states: dict[str, Arrays]
    counts: dict[str, np.ndarray] = field(default_factory=dict)  # (mark, pair, 3)
    seconds: dict[str, np.ndarray] = field(default_factory=dict)  # (mark,)
    usage: Usage = field(default_factory=Usage)


def marks_of(start: int, stop: int) -> np.ndarray:
    """The positions at which a segment reports its counts."""
    return np.array([*COUNT_GRID.between(start, stop), stop])


@contextlib.contextmanager
def naming_the_pair(job: Job, share: Share, name: str) -> Iterator[None]:
    try:
        yield
    except NotFiniteError as error:
        raise DospaError(
            f"{name}, pair {job.pair_names((share.pairs[error.pair],))}: {error}"
        ) from None


def advance(job: Job, share: Share, before: Advance, start: int, stop: int) -> Advance:
    pairs, marks, pack = Pairs(share.pairs), marks_of(start, stop), job.packer()
    after = Advance({}, usage=Usage(cpus={cpu_name()}))
    with after.usage.timing("copy"):
        for name in share.learners:
            state = before.states.get(name) or job.entries[name].learner.start(
                job.setups[name], pairs
            )
            after.states[name] = {key: aligned_copy(array) for key, array in state.items()}
            after.counts[name] = np.zeros((len(marks), len(pairs), 3), np.int64)
            after.seconds[name] = np.zeros(len(marks))

    for order in dict.fromkeys(job.entries[name].order for name in share.learners):
        team = [name for name in share.learners if job.entries[name].order == order]
        spans = job.stream.read_ahead(start, stop, pairs.classes, order)
        for low, high, examples in _timed(spans, after.usage, "read"):
            for batch in _timed(batches(examples, low, high, pack, pairs), after.usage, "features"):
                _train(job, share, team, batch, marks, after)

    for name in share.learners:
        after.usage.seconds["train"] += after.seconds[name].sum()
        np.cumsum(after.counts[name], axis=0, out=after.counts[name])
        np.cumsum(after.seconds[name], out=after.seconds[name])
    return after


def _train(
    job: Job, share: Share, team: list[str], batch: Batch, marks: np.ndarray, after: Advance
) -> None:
    first = int(marks.searchsorted(batch.start, "right"))
    cuts = [batch.start, *marks[first : marks.searchsorted(batch.stop)].tolist(), batch.stop]
    for mark, (start, stop) in enumerate(pairwise(cuts), first):
        part = batch.between(start, stop)
        seen = np.diff(part.steps.offsets)
        for name in team:
            started = time.perf_counter()
            with naming_the_pair(job, share, name):
                counts = job.entries[name].learner.train(job.setups[name], after.states[name], part)
            after.seconds[name][mark] += time.perf_counter() - started
            after.counts[name][mark, :, SEEN] += seen
            after.counts[name][mark, :, MISTAKES:] += counts


def _timed(items: Iterator[Item], usage: Usage, stage: str) -> Iterator[Item]:
    while True:
        with usage.timing(stage):
            item = next(items, None)
        if item is None:
            return
        yield item
