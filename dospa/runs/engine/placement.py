"""Which worker trains which partitions, and when that is worth changing."""

import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from dospa.cluster.pool import MAX_THREADS, Pool
from dospa.runs import partitions
from dospa.runs.engine.outcome import Timing
from dospa.runs.partitions import Partition
from dospa.runs.plan import Plan

# Speeds within this factor of the typical one count as equal. Other processes, and parts that are
# harder than others, change a speed by that much.
_NOISE = 1.6
_LEAST_GAIN = 1.05
# Speeds are compared after this much training, and then after twice as much each time.
_FIRST_SECONDS, _LONGEST_SECONDS = 1.0, 30.0
_MEMORY_SHARE = 0.7  # of a worker's limit, at which Dask begins to spill


@dataclass(frozen=True, eq=False)
class Assignment:
    """The work of one task. Its threads beyond the partitions only make blocks."""

    worker: str
    partitions: list[Partition]
    threads: int
    blocks: int  # the most that it holds at once

    def threads_of(self, learner: str) -> list[int]:
        return [k for k, partition in enumerate(self.partitions) if learner in partition.learners]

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
    helpers: list[str]  # the same for the free threads that make blocks for those


class Placer:
    """Places one set of learners on the run's fair share of the free and fast threads.

    `speeds` outlives it, and holds what is known of the workers. An unknown one has the speed 1.
    """

    def __init__(self, plan: Plan, pool: Pool, names: list[str], speeds: dict[str, float]) -> None:
        self._plan, self._pool, self._speeds = plan, pool, speeds
        self._costs = {name: plan.costs[name] for name in names}
        self._usable = partial(partitions.threads_with_work, len(names), len(plan.problem))
        self._timings: list[Timing] = []
        self._window, self._has_better_speeds = _FIRST_SECONDS, False
        pool.threads()
        self.placement = self._place(speeds)
        pool.hold(self.placement.threads)

    def _can_join(self, worker: str, group: list[str], n_threads: int) -> bool:
        """Whether a worker's thread can be one more of a task that runs on `group[0]`.

        Compiled learners take the cores of a machine's other workers too, to share their blocks.
        """
        plan, pool, host = self._plan, self._pool, group[0]
        if worker == host or not plan.shares_blocks:
            return plan.shares_blocks
        return (
            plan.releases_gil
            and len(group) < MAX_THREADS
            and pool.cores_of(worker) == pool.cores_of(host)
            and plan.memory.worker(len(group) + 1, n_threads)
            < _MEMORY_SHARE * pool.memory_limit(host)
        )

    def _place(self, speeds: dict[str, float]) -> Placement:
        plan, pool = self._plan, self._pool
        threads, free = pool.choose_threads(self._usable, speeds)
        # Neighbouring partitions have learners and classes in common, so they go to one task.
        groups: list[list[str]] = []
        for worker in sorted(threads, key=lambda worker: (pool.cores_of(worker), worker)):
            if groups and self._can_join(worker, groups[-1], len(threads)):
                groups[-1].append(worker)
            else:
                groups.append([worker])
        rates = [speeds.get(group[0], 1.0) for group in groups for _ in group]
        shares = iter(partitions.assign(self._costs, plan.problem, rates, plan.spec.pairs_per_task))
        assignments, helpers = [], []
        for group in groups:
            found = [partition for _ in group for partition in next(shares)]
            for worker in list(free[: len(free) * bool(found)]):
                is_useful = len(group) < len(found) + plan.useful_helpers
                if is_useful and self._can_join(worker, group, len(threads)):
                    group.append(worker)
                    helpers.append(free.pop(free.index(worker)))
            tasks = [found] if plan.shares_blocks else [[partition] for partition in found]
            size = len(group), plan.memory.blocks(len(group))
            assignments += [Assignment(group[0], task, *size) for task in tasks if task]
        return Placement(assignments, threads, helpers)

    def observe(self, timings: list[Timing]) -> None:
        self._timings += [timing for timing in timings if timing.steps and timing.in_steps > 0]
        seconds, threads = sum(t.in_steps for t in self._timings), len(self.placement.threads)
        if seconds < self._window * threads or not self._pool.count_threads():
            return
        speeds, self._timings = self._speeds | _relative_speeds(self._timings), []
        self._window = min(2 * self._window, _LONGEST_SECONDS)
        # With few parts a thread, a hard part is easily taken for a slow worker.
        margin = _LEAST_GAIN + min(1.0, threads / len(self._plan.problem))
        now, anew = (self._duration(p, speeds) for p in (self.placement, self._place(speeds)))
        if now > margin * anew:
            self._speeds.update(speeds)
            self._has_better_speeds = True

    def _duration(self, placement: Placement, speeds: dict[str, float]) -> float:
        """Of the worker that takes longest."""
        work, threads, held = Counter[str](), Counter[str](), Counter(placement.threads)
        for task in placement.assignments:
            threads[task.worker] += len(task.partitions)
            for name, parts in task.parts_by_learner.items():
                work.update({task.worker: self._costs[name] * len(parts)})
        threads = threads if self._plan.shares_blocks else threads & held
        return max(work[worker] / n / speeds.get(worker, 1.0) for worker, n in threads.items())

    def is_outdated(self) -> bool:
        """Whether workers have joined, another run has come or gone, or the speeds differ."""
        self._pool.poll()
        threads, free = self._pool.choose_threads(self._usable, self._speeds)
        has_moved = bool(threads) and Counter(threads) != Counter(self.placement.threads)
        helpers_are_free = Counter(self.placement.helpers) <= Counter(free)
        return self._has_better_speeds or has_moved or not helpers_are_free


def _relative_speeds(timings: list[Timing]) -> dict[str, float]:
    """Each worker's speed against that of the threads with the same learners."""
    rates = defaultdict(list)
    for timing in timings:
        rates[timing.learners].append(timing.steps / timing.in_steps)
    typical = {learners: statistics.median_high(found) for learners, found in rates.items()}
    due, taken = Counter[str](), Counter[str]()
    for timing in timings:
        due.update({timing.worker: timing.steps / typical[timing.learners]})
        taken.update({timing.worker: timing.in_steps})
    speeds = {worker: due[worker] / taken[worker] for worker in due}
    return {worker: 1.0 if 1 / _NOISE < s < _NOISE else s for worker, s in speeds.items()}
