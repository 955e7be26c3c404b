"""Splitting a run's learners and parts into partitions, one for each thread."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np

from dospa.learners.problem import Problem

# With this many learners for each thread, whole learners even out the load.
_MANY_LEARNERS = 16


@dataclass(frozen=True, eq=False)
class Partition:
    """What one thread trains."""

    learners: tuple[str, ...]
    parts: np.ndarray  # their numbers in the run's problem


def useful_threads(costs: dict[str, float], n_parts: int) -> int:
    """Beyond this many threads, the run only waits for its costliest learner."""
    return n_parts * ceil(round(sum(costs.values()) / max(costs.values()), 6))


def _count_teams(n_learners: int, n_parts: int, threads: int) -> int:
    if n_learners >= _MANY_LEARNERS * threads:
        return threads
    return min(n_learners, max(1, threads // n_parts))


def threads_with_work(n_learners: int, n_parts: int, threads: int) -> int:
    return min(threads, _count_teams(n_learners, n_parts, threads) * n_parts)


def assign(
    costs: dict[str, float], problem: Problem, speeds: Sequence[float], most_parts: int | None
) -> list[list[Partition]]:
    """The partitions of each thread, in proportion to its speed. `costs` are of a learner's step.

    Learners are grouped into teams, and each team's parts are split over adjacent threads.
    """
    n_teams = _count_teams(len(costs), len(problem), len(speeds))
    bounds = pairwise(team * len(speeds) // n_teams for team in range(n_teams + 1))
    shares = [speeds[low:high] for low, high in bounds]
    teams: list[list[str]] = [[] for _ in shares]
    loads, powers = np.zeros(n_teams), np.array([max(share) for share in shares])
    for name in sorted(costs, key=lambda name: -costs[name]):
        team = int(np.argmin((loads + costs[name]) / powers))
        teams[team].append(name)
        loads[team] += costs[name]
    step = most_parts or len(problem)
    return [
        [Partition(tuple(team), parts[k : k + step]) for k in range(0, len(parts), step) if team]
        for team, share in zip(teams, shares, strict=True)
        for parts in problem.cut(apportion(len(problem), share))
    ]


def apportion(count: int, speeds: Sequence[float]) -> list[int]:
    """Give each of `count` equal jobs to the thread that would finish it first.

    >>> apportion(45, [1, 0.25, 1])
    [20, 5, 20]
    """
    shares = [0] * len(speeds)
    finishes = sorted((1 / speed, thread) for thread, speed in enumerate(speeds))
    for _ in range(count):
        thread = finishes[0][1]
        shares[thread] += 1
        heapq.heapreplace(finishes, ((shares[thread] + 1) / speeds[thread], thread))
    return shares


def join(pieces: Sequence[tuple[np.ndarray, np.ndarray]], axis: int = 0) -> np.ndarray:
    """Arrays, each with the numbers of its parts, as one array in the order of those numbers."""
    if len(pieces) == 1:
        return pieces[0][1]
    order = np.argsort(np.concatenate([parts for parts, _ in pieces]))
    return np.concatenate([array for _, array in pieces], axis).take(order, axis)
