"""The memory that a run's processes need at their peaks. `benchmarks.memory` checks the figures."""

from dataclasses import dataclass
from math import ceil

from dospa.cluster.pool import MAX_THREADS

# Python and the libraries. The driver also draws the report.
_WORKER_BYTES, _DRIVER_BYTES = 280e6, 400e6
# A worker holds its state at the last segment that the driver has seen, at the next, and a copy.
_STATE_COPIES = 3


@dataclass(frozen=True)
class Memory:
    """Sizes in bytes. Those of learners are over all their parts."""

    states: int
    largest_state: int
    models: int
    histories: int
    prepared: int
    evaluation_set: int
    block: int  # packed
    fetched: int  # what a thread has read ahead
    most_blocks: int
    useful_threads: int

    def blocks(self, threads: int) -> int:
        """How many blocks a task holds: one for each thread to make, and two to run ahead on."""
        return min(min(threads, MAX_THREADS) + 2 * (threads > 1), self.most_blocks)

    def in_tasks(self, threads: int, all_threads: int) -> float:
        share = min(1, threads / min(all_threads, self.useful_threads))
        learning = share * (_STATE_COPIES * self.states + self.largest_state)
        reading = self.blocks(threads) * self.block + self.fetched + 2 * self.evaluation_set
        return learning + reading + self.prepared

    def worker(self, threads: int, all_threads: int) -> int:
        """Of a worker that trains with some of a run's threads."""
        return ceil(_WORKER_BYTES + self.in_tasks(threads, all_threads))

    @property
    def driver(self) -> int:
        return ceil(_DRIVER_BYTES + 2 * self.models + 3 * self.histories + self.prepared)

    def alone(self, threads: int) -> int:
        """Of a driver that does the training itself."""
        return ceil(self.driver + self.in_tasks(threads, threads) - self.states)
