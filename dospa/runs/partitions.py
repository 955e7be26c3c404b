"""Splitting a run's learners and pairs into partitions, one for each thread.

A partition reads each of its classes once for all its pairs and learners, so a good one has
pairs with classes in common, and as much work as every other.
"""

from dataclasses import dataclass
from itertools import pairwise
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


def make_partitions(
    costs: dict[str, float],
    pairs: tuple[Pair, ...],
    threads: int,
    pairs_per_task: int | None = None,
) -> list[Partition]:
    """`costs` gives the time of each learner's step. Neighbours have classes in common."""
    n_groups = ceil(len(pairs) / pairs_per_task) if pairs_per_task else min(threads, len(pairs))
    teams: list[list[str]] = [[] for _ in range(min(len(costs), max(1, threads // n_groups)))]
    for name in sorted(costs, key=lambda name: -costs[name]):
        min(teams, key=lambda team: sum(costs[member] for member in team)).append(name)
    return [Partition(tuple(team), group) for group in _group(pairs, n_groups) for team in teams]


def _group(pairs: tuple[Pair, ...], n_groups: int) -> list[tuple[Pair, ...]]:
    """Cut the triangle of pairs into bands, and those into near squares, which have few classes."""
    side = ceil(sqrt(len(pairs) / n_groups))
    ordered = sorted(pairs, key=lambda pair: (pair[0] // side, pair[1], pair[0]))
    cuts = (len(pairs) * k // n_groups for k in range(n_groups + 1))
    return [tuple(sorted(ordered[start:stop])) for start, stop in pairwise(cuts)]
