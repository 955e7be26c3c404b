"""Which thread trains which partition, and when that is worth changing."""

import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass

from dospa.cluster.pool import Pool
from dospa.runs import partitions
from dospa.runs.engine.evaluating import Effort
from dospa.runs.partitions import Partition
from dospa.runs.plan import Plan

# Speeds within this factor of the typical one count as equal. Other processes, and pairs that are
# harder than others, change a speed by that much.
_NOISE = 1.6
_LEAST_GAIN = 1.05
# Speeds are compared after this much training, and then after twice as much each time.
_FIRST_SECONDS, _LONGEST_SECONDS = 1.0, 30.0


@dataclass(frozen=True)
class Placement:
    partitions: list[Partition]
    workers: list[str]  # of each partition
    threads: list[str]  # the worker of each thread that the run holds
    helpers: list[str]  # of each free thread that can make blocks for the others


def relative_speeds(efforts: dict[tuple[str, str], Effort]) -> dict[str, float]:
    """Each worker's speed against others with the same learners, from efforts by those two."""
    rates: dict[str, dict[str, float]] = defaultdict(dict)
    for (worker, learner), effort in efforts.items():
        if effort.steps and effort.seconds > 0:
            rates[learner][worker] = effort.steps / effort.seconds
    due, taken = Counter[str](), Counter[str]()
    for learner, by_worker in rates.items():
        typical = statistics.median_high(by_worker.values())
        for worker in by_worker:
            due.update({worker: efforts[worker, learner].steps / typical})
            taken.update({worker: efforts[worker, learner].seconds})
    speeds = {worker: due[worker] / taken[worker] for worker in due}
    return {worker: 1.0 if 1 / _NOISE < s < _NOISE else s for worker, s in speeds.items()}


class Placer:
    """Places one set of learners on the run's fair share of the free and fast threads.

    `speeds` outlives it, and holds what is known of the workers. An unknown one has the speed 1.
    """

    def __init__(self, plan: Plan, pool: Pool, names: list[str], speeds: dict[str, float]) -> None:
        self._plan, self._pool, self._speeds = plan, pool, speeds
        self._costs = {name: plan.costs[name] for name in names}
        self._threads_with_work: dict[int, int] = {}
        self._efforts: dict[tuple[str, str], Effort] = {}
        self._window = _FIRST_SECONDS
        self._has_better_speeds = False
        pool.threads()
        self.placement = self._place(speeds)
        pool.leases.hold(self.placement.threads)

    def _count_with_work(self, threads: int) -> int:
        """How many of so many threads would get a partition."""
        if threads not in self._threads_with_work:
            made = self._plan.partition(threads, list(self._costs))
            self._threads_with_work[threads] = min(threads, len(made))
        return self._threads_with_work[threads]

    def _choose(self, speeds: dict[str, float]) -> tuple[list[str], list[str]]:
        leases, usable = self._pool.leases, self._pool.census.usable.values()
        wanted = self._count_with_work(max(1, sum(worker.threads for worker in usable)))
        return leases.choose(self._count_with_work(leases.fair_share(wanted)), speeds)

    def _place(self, speeds: dict[str, float]) -> Placement:
        plan, machine_of = self._plan, self._pool.machine_of
        threads, free = self._choose(speeds)
        # Neighbouring partitions have classes in common, so they go to one machine.
        threads.sort(key=machine_of)
        rates = [speeds.get(worker, 1.0) for worker in threads]
        assigned = partitions.assign(self._costs, plan.pairs, rates, plan.spec.pairs_per_task)
        helpers = [
            helper
            for machine in set(map(machine_of, threads))
            for helper in [w for w in free if machine_of(w) == machine][: plan.useful_helpers]
        ]
        workers = [threads[thread] for _, thread in assigned]
        return Placement([partition for partition, _ in assigned], workers, threads, helpers)

    def observe(self, efforts: list[dict[str, Effort]]) -> None:
        """Take in a segment's efforts, by partition and learner."""
        for worker, own in zip(self.placement.workers, efforts, strict=True):
            for learner, effort in own.items():
                before = self._efforts.get((worker, learner), Effort(0, 0.0))
                self._efforts[worker, learner] = before.plus(effort)
        seconds = sum(effort.seconds for effort in self._efforts.values())
        if seconds < self._window * len(self.placement.threads) or not self._pool.census.usable:
            return
        speeds, self._efforts = self._speeds | relative_speeds(self._efforts), {}
        self._window = min(2 * self._window, _LONGEST_SECONDS)
        # With few pairs a thread, a hard pair is easily taken for a slow worker.
        margin = _LEAST_GAIN + min(1.0, len(self.placement.threads) / len(self._plan.pairs))
        if _duration(self.placement, speeds) > margin * _duration(self._place(speeds), speeds):
            self._speeds.update(speeds)
            self._has_better_speeds = True

    def is_outdated(self) -> bool:
        """Whether workers have joined, another run has come or gone, or the speeds differ."""
        self._pool.poll()
        threads, free = self._choose(self._speeds)
        has_moved = bool(threads) and Counter(threads) != Counter(self.placement.threads)
        helpers_are_free = Counter(self.placement.helpers) <= Counter(free)
        return self._has_better_speeds or has_moved or not helpers_are_free


def _duration(placement: Placement, speeds: dict[str, float]) -> float:
    """Of the worker that takes longest, in units of one pair on a typical thread."""
    pairs, threads = Counter[str](), Counter(placement.threads)
    for partition, worker in zip(placement.partitions, placement.workers, strict=True):
        pairs[worker] += len(partition.pairs)
    return max(max(1, n / threads[w]) / speeds.get(w, 1.0) for w, n in pairs.items())
