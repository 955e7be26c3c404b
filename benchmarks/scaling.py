"""More workers, and more tasks."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import Line, digits_store, past_startup
from dospa.grid import Grid

SWEEP = [{"kind": "dos", "rank": [1, 2, 4, 8, 16, 32]}]


def _speed_up(scratch: Path) -> Iterator[Line]:
    keys = {"data": digits_store(scratch, 2_000_000), "examples": "2M", "learners": SWEEP}
    one, two = (past_startup(scratch, workers, **keys).seconds for workers in (1, 2))
    yield Line("Sweep of ranks 1 to 32 over 2M on two workers, against one", two, one, "s", True)


def _one_pair(scratch: Path) -> Iterator[Line]:
    keys = {"data": digits_store(scratch, 20_000_000), "examples": "20M", "learners": "dos-8"}
    keys |= {"pairs": "4-9", "features": "gradient"}
    one, two = (past_startup(scratch, workers, **keys).seconds for workers in (1, 2))
    yield Line("Pair 4-9 with `gradient` features on two workers, against one", two, one, "s", True)


def _driver_cost(scratch: Path) -> Iterator[Line]:
    """Short segments, one for each test point, make the count of tasks known."""
    keys = {"data": "infimnist", "examples": 2**17, "learners": "linear"}
    keys["evaluation"] = {"per_doubling": 8, "shortest": 2**13}
    few, many = (past_startup(scratch, pairs_per_task=size, **keys) for size in (45, 1))
    segments = len(list(Grid(8, 2**13).between(0, 2**17))) + 1
    more_tasks = 2 * 44 * segments  # a partition trains and evaluates in each
    cost = 1e3 * (many.driver_seconds - few.driver_seconds) / more_tasks
    yield Line("Processor time of driver and scheduler for one more task", cost, None, "ms")


def measure(scratch: Path) -> Iterator[Line]:
    for part in (_speed_up, _one_pair, _driver_cost):
        yield from part(scratch)
