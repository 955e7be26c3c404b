"""The same append to a small store and to one a hundred times as long."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import dospa
from benchmarks.common import Line, medians


def measure(scratch: Path) -> Iterator[Line]:
    random = np.random.default_rng(0)

    def add(store: Path, rows: int, append: bool = True) -> None:
        x, y = random.random((rows, 20), np.float32), random.integers(2, size=rows)
        dospa.import_data(store, x, y, append=append, protocol="prequential")

    stores = {scratch / "short.zarr": 100_000, scratch / "long.zarr": 10_000_000}
    for store, rows in stores.items():
        add(store, rows, append=False)
    times = medians({store.stem: partial(add, store, 100_000) for store in stores})
    yield Line("Appending 100k rows to 10M, against to 100k", times["long"], times["short"], "s")
