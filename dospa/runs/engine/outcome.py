"""What a segment gives the driver. The outcomes of threads, and then of tasks, are added up."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from dospa.learners.problem import Problem
from dospa.runs.engine.context import Usage
from dospa.runs.output.history import Trace
from dospa.runs.partitions import join
from dospa.runs.prequential import Losses
from dospa.runs.scoring import Scores, Tally


class Timing(NamedTuple):
    """The seconds of one thread in a segment."""

    worker: str
    learners: tuple[str, ...]
    steps: int
    in_steps: float
    in_stream: float  # steps, reading and waiting
    in_tests: float
    in_copying: float


class TallySum:
    """Sums a learner's tallies of the same examples, and reduces them if they cover every part."""

    def __init__(self, problem: Problem, parts: np.ndarray) -> None:
        self._problem, self._parts, self._missing = problem, parts, len(parts)
        self._lock = threading.Lock()
        self._total: Tally | None = None
        self.result: Tally | Scores | Losses

    def add(self, parts: np.ndarray, tally: Tally) -> None:
        with self._lock:
            if len(parts) < len(self._parts):
                total = self._total = self._total or tally.blank(self._problem.take(self._parts))
                total.add(self._parts.searchsorted(parts), tally)
            self._missing -= len(parts)
            if not self._missing:
                total, self._total = self._total or tally, None
                self.result = total.reduced() if len(self._parts) == len(self._problem) else total


@dataclass(frozen=True)
class Learned:
    """What one learner did with some parts."""

    parts: np.ndarray
    trace: Trace
    tests: list[Tally | Scores | Losses] = field(default_factory=list)  # by test point, then block


@dataclass(frozen=True)
class Outcome:
    learned: dict[str, Learned] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    timings: list[Timing] = field(default_factory=list)


def add_outcomes(problem: Problem, outcomes: Sequence[Outcome]) -> Outcome:
    total, by_learner = Outcome(), dict[str, list[Learned]]()
    for outcome in outcomes:
        total.usage.add(outcome.usage)
        total.timings.extend(outcome.timings)
        for name, learned in outcome.learned.items():
            by_learner.setdefault(name, []).append(learned)
    total.learned.update({name: _add(problem, shares) for name, shares in by_learner.items()})
    return total


def _add(problem: Problem, shares: list[Learned]) -> Learned:
    if len(shares) == 1:
        return shares[0]
    parts = np.sort(np.concatenate([share.parts for share in shares]))
    trace = Trace(
        join([(share.parts, share.trace.counts) for share in shares], axis=1),
        np.sum([share.trace.seconds for share in shares], axis=0),
        join([(share.parts, share.trace.measures) for share in shares], axis=1),
        np.max([share.trace.seen_labels for share in shares], axis=0),
    )
    sums = [TallySum(problem, parts) for _ in shares[0].tests]
    for k, total in enumerate(sums):
        for share in shares:
            total.add(share.parts, cast(Tally, share.tests[k]))
    return Learned(parts, trace, [total.result for total in sums])
