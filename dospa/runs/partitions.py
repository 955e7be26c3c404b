"""Splitting a run's learners and pairs into partitions, one for each thread.

A partition reads each of its classes once for all its pairs and learners, so a good one has
pairs with classes in common, and work in proportion to its thread's speed.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import ceil, sqrt

from dospa.learners.batch import Pair


@dataclass(frozen=True)
class Partition:
    """The learners and pairs that one task trains."""

    learners: tuple[str, ...]
    pairs: tuple[Pair, ...]


def useful_threads(costs: dict[str, float], n_pairs: int) -> int:
    """Beyond this many threads, the run only waits for its costliest learner."""
    return n_pairs * ceil(round(sum(costs.values()) / max(costs.values()), 6))


def assign(
    costs: dict[str, float],
    pairs: tuple[Pair, ...],
    speeds: Sequence[float],
    pairs_per_task: int | None = None,
) -> list[tuple[Partition, int]]:
    """Partitions for threads of these speeds, each with the number of its thread.

    `costs` gives the time of each learner's step. With threads to spare, the learners are divided
    into teams, and the threads among those.
    """
    n_teams = min(len(costs), max(1, len(speeds) // len(pairs)))
    teams: list[list[str]] = [[] for _ in range(n_teams)]
    for name in sorted(costs, key=lambda name: -costs[name]):
        min(teams, key=lambda team: sum(costs[member] for member in team)).append(name)
    assigned, most = [], pairs_per_task or len(pairs)
    for first, team in enumerate(teams):
        groups = _group(pairs, apportion(len(pairs), speeds[first::n_teams]))
        for thread, group in zip(range(first, len(speeds), n_teams), groups, strict=True):
            parts = (group[start : start + most] for start in range(0, len(group), most))
            assigned += [(Partition(tuple(team), part), thread) for part in parts]
    return sorted(assigned, key=lambda own: own[1])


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


def _group(pairs: tuple[Pair, ...], sizes: list[int]) -> list[tuple[Pair, ...]]:
    """Cut the triangle of pairs into bands, and those into near squares, which have few classes."""
    side = ceil(sqrt(len(pairs) / len(sizes)))
    ordered = sorted(pairs, key=lambda pair: (pair[0] // side, pair[1], pair[0]))
    cuts = accumulate(sizes, initial=0)
    return [tuple(sorted(ordered[start:stop])) for start, stop in pairwise(cuts)]
