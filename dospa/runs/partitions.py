"""Splitting a run's learners and pairs into partitions, one for each thread.

A partition reads each of its classes once for all its pairs and learners, so a good one has
pairs with classes in common, and as much work as every other.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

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
    read_cost: float,
    threads: int,
    pairs_per_task: int | None = None,
) -> list[Partition]:
    """`costs` gives each learner's step, and `read_cost` an example's reading, in the same unit."""
    if pairs_per_task:
        groups = _grow_groups(pairs, 1.0, 0.0, pairs_per_task)
    else:
        groups = _balance(pairs, 2 * sum(costs.values()), read_cost, threads)
    teams: list[list[str]] = [[] for _ in range(min(len(costs), max(1, threads // len(groups))))]
    for name in sorted(costs, key=lambda name: -costs[name]):
        min(teams, key=lambda team: sum(costs[member] for member in team)).append(name)
    return [Partition(tuple(team), group) for team in teams for group in groups]


def _balance(
    pairs: tuple[Pair, ...], pair_cost: float, class_cost: float, max_groups: int
) -> list[tuple[Pair, ...]]:
    """Bisect for the least budget with which the pairs fit in so many groups."""
    if max_groups >= len(pairs):
        return [(pair,) for pair in pairs]
    low, high = 0.0, len(pairs) * (pair_cost + 2 * class_cost)
    best = [pairs]
    while high - low > pair_cost / 8:
        budget = (low + high) / 2
        groups = _grow_groups(pairs, pair_cost, class_cost, budget)
        if len(groups) <= max_groups:
            best, high = groups, budget
        else:
            low = budget
    return best


def _grow_groups(
    pairs: tuple[Pair, ...], pair_cost: float, class_cost: float, budget: float
) -> list[tuple[Pair, ...]]:
    """Fill one group after another, always with a pair that brings the fewest new classes."""
    first, second = np.array(pairs).T
    free = np.ones(len(pairs), bool)
    groups = []
    while free.any():
        is_new = np.ones(second.max() + 1, int)
        members: list[int] = []
        spent = 0.0
        while free.any():
            new_classes = np.where(free, is_new[first] + is_new[second], 3)
            choice = int(new_classes.argmin())
            spent += pair_cost + class_cost * new_classes[choice]
            if members and spent > budget:
                break
            members.append(choice)
            free[choice], is_new[first[choice]], is_new[second[choice]] = False, 0, 0
        groups.append(tuple(pairs[member] for member in sorted(members)))
    return groups
