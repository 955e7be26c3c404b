"""Which worker trains which partitions, and when that is worth changing."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import median_high

import numpy as np

from dospa.cluster.pool import MAX_THREADS, Pool
from dospa.runs import partitions
from dospa.runs.engine.outcome import Timing
from dospa.runs.partitions import Partition
from dospa.runs.plan import Plan

# Speeds within this factor count as equal. Other processes, and parts that are harder than others,
# change a speed by that much.
_NOISE = 1.6
# Speeds are compared after this much training, and then after twice as much each time.
_FIRST_SECONDS, _LONGEST_SECONDS = 1.0, 30.0
_MEMORY_SHARE = 0.7  # of a worker's limit, at which Dask begins to spill


@dataclass(frozen=True, eq=False)
class Assignment:
    """The work of one task. Threads without a partition only read blocks."""

    worker: str
    partitions: list[Partition]
    threads: int
    blocks: int  # the most that it holds at once

    @cached_property
    def parts_by_learner(self) -> dict[str, np.ndarray]:
        found = defaultdict(list)
        for partition in self.partitions:
            for name in partition.learners:
                found[name].append(partition.parts)
        return {name: np.sort(np.concatenate(parts)) for name, parts in found.items()}


@dataclass(frozen=True)
class Placement:
    assignments: list[Assignment]
    threads: list[str]  # the worker of each thread that the run holds
    helpers: list[str]  # the worker of each spare thread that only reads blocks


class Placer:
    """Places one set of learners on the run's fair share of the free and fast threads.

    `speeds` outlives it, and holds what is known of the workers. An unknown one has the speed 1.
    """

    def __init__(self, plan: Plan, pool: Pool, names: list[str], speeds: dict[str, float]) -> None:
        self._plan, self._pool, self._speeds = plan, pool, speeds
        self._costs = {name: plan.costs[name] for name in names}
        self._usable = partial(partitions.threads_with_work, len(names), len(plan.problem))
        self._timings: list[Timing] = []
        self._window, self._has_new_speeds = _FIRST_SECONDS, False
        pool.threads()
        self.placement = self._place()
        pool.hold(self.placement.threads)
        self._idle = {*self.placement.threads, *self.placement.helpers}
        self._idle -= {work.worker for work in self.placement.assignments}

    def _can_join(self, worker: str, group: list[str], n_threads: int) -> bool:
        """Whether a worker's thread can be one more of a task that runs on `group[0]`.

        With compiled learners, one worker runs extra threads while its neighbours stay idle.
        """
        plan, pool, host, size = self._plan, self._pool, group[0], len(group) + 1
        fits = plan.worker_bytes(size, n_threads) < _MEMORY_SHARE * pool.memory_limit(host)
        is_near = pool.cores_of(worker) == pool.cores_of(host)
        can_lend = is_near and fits and plan.threads_per_task(size) == size
        return plan.shares_blocks and (worker == host or can_lend)

    def _place(self) -> Placement:
        plan, pool = self._plan, self._pool
        threads, free = pool.choose_threads(self._usable, self._speeds)
        # Neighbouring partitions have learners and classes in common, so they go to one task.
        groups: list[list[str]] = []
        for worker in sorted(threads, key=lambda worker: (pool.cores_of(worker), worker)):
            if not (groups and self._can_join(worker, groups[-1], len(threads))):
                groups.append([])
            groups[-1].append(worker)
        rates = [self._speeds.get(group[0], 1.0) for group in groups for _ in group]
        shares = iter(partitions.assign(self._costs, plan.problem, rates, plan.spec.pairs_per_task))
        assignments, helpers = [], []
        for group in groups:
            found = [partition for _ in group for partition in next(shares)]
            for worker in list(free):
                if len(group) < MAX_THREADS and self._can_join(worker, group, len(threads)):
                    group.append(worker)
                    helpers.append(free.pop(free.index(worker)))
            tasks = [found] if plan.shares_blocks else [[partition] for partition in found]
            size = len(group), plan.memory.blocks(len(group))
            assignments += [Assignment(group[0], task, *size) for task in tasks if task]
        return Placement(assignments, threads, helpers)

    def observe(self, timings: list[Timing]) -> None:
        """Compare each thread with those that have the same learners, after enough time."""
        self._timings += [timing for timing in timings if timing.steps and timing.in_steps > 0]
        threads = len(self.placement.threads)
        if sum(timing.in_steps for timing in self._timings) < self._window * threads:
            return
        rates, speeds = defaultdict(list), defaultdict(list)
        for timing in self._timings:
            rates[timing.learners].append(timing.steps / timing.in_steps)
        typical = {learners: median_high(found) for learners, found in rates.items()}
        for timing in self._timings:
            speeds[timing.worker].append(timing.steps / timing.in_steps / typical[timing.learners])
        # With few parts per thread, a hard part can look like a slow worker.
        noise = _NOISE + min(1.0, threads / len(self._plan.problem)) ** 2
        for worker, found in speeds.items():
            if not 1 / noise < median_high(found) / self._speeds.get(worker, 1.0) < noise:
                self._speeds[worker], self._has_new_speeds = median_high(found), True
        self._timings, self._window = [], min(2 * self._window, _LONGEST_SECONDS)

    def is_outdated(self) -> bool:
        """Whether workers have joined, another run has come or gone, or the speeds differ."""
        self._pool.announce_losses(self._idle)  # they only lent their cores, so no work is lost
        threads, free = self._pool.choose_threads(self._usable, self._speeds)
        has_moved = bool(threads) and Counter(threads) != Counter(self.placement.threads)
        helpers_are_free = Counter(self.placement.helpers) <= Counter(free)
        return self._has_new_speeds or has_moved or not helpers_are_free
