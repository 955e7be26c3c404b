"""More workers."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import Line, digits_store, past_startup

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


def measure(scratch: Path) -> Iterator[Line]:
    for part in (_speed_up, _one_pair):
        yield from part(scratch)
