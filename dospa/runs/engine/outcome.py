"""What a segment gives the driver. The outcomes of threads, and then of tasks, are added up."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dospa.learners.problem import Problem
from dospa.runs.engine.context import Usage
from dospa.runs.output.history import Trace
from dospa.runs.partitions import join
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


@dataclass(frozen=True)
class Learned:
    """What one learner did with some parts. With all parts, its tallies have become scores."""

    parts: np.ndarray
    trace: Trace
    tests: list[Tally | Scores]  # at each test point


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
        np.any([share.trace.seen_classes for share in shares], axis=0),
    )
    union, tests = problem.take(parts), list[Tally | Scores]()
    for tallies in zip(*(share.tests for share in shares), strict=True):
        total = Tally.empty(union, len(tallies[0].part_errors), tallies[0].labels)
        for share, tally in zip(shares, tallies, strict=True):
            assert isinstance(tally, Tally)
            total.add(parts.searchsorted(share.parts), tally)
        tests.append(total.scores() if len(parts) == len(problem) else total)
    return Learned(parts, trace, tests)
