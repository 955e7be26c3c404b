"""DoS regression on 20 columns, against `vw -q ::`. The target is a made-up quadratic."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute

import dospa
from benchmarks import vowpal
from benchmarks.common import Line, best_error, medians, run_afresh

ROWS, TEST_ROWS, COLUMNS = 5_000_000, 10_000, 20


def table(rows: int, seed: int) -> pa.Table:
    """Standard normal columns, and a label with a deviation near 1, of which 0.3 is noise."""
    planted, random = np.random.default_rng(0), np.random.default_rng(seed)
    x = random.normal(size=(rows, COLUMNS)).round(4)
    projected = x @ planted.normal(0, COLUMNS**-0.5, (COLUMNS, 7))
    y = 0.6 * projected[:, 0] + 0.2 * np.square(projected[:, 1:]) @ [1, -1, 1, -1, 1, -1]
    y += random.normal(0, 0.3, rows)
    return pa.table([*x.T, y.round(4)], [*(f"x{k}" for k in range(COLUMNS)), "label"])


def _cache(rows: pa.Table, text: Path) -> str:
    with text.open("w") as file:
        for batch in rows.to_batches(2**16):
            *columns, label = (column.cast("string") for column in batch.columns)
            named = (
                compute.binary_join_element_wise(str(k), c, ":") for k, c in enumerate(columns)
            )
            lines = compute.binary_join_element_wise(label, "|x", *named, " ")
            file.write("\n".join(lines.to_pylist()) + "\n")
    return vowpal.cached(text)


def measure(scratch: Path) -> Iterator[Line]:
    tables = {"train": table(ROWS, 1), "test": table(TEST_ROWS, 2)}
    frames = {name: rows.to_pandas() for name, rows in tables.items()}
    store = dospa.import_data(scratch / "regression.zarr", **frames)
    train, test = (_cache(rows, scratch / f"regression-{name}.vw") for name, rows in tables.items())
    setting, out = vowpal.best_setting(train, "-q::", examples=ROWS // 10), scratch / "regression"
    keys = {"learners": "dos-8/variant=pa1", "features": "standard", "validation": 0}
    peer = partial(vowpal.train_and_test, [train, "-q::", *setting], test)
    ours = medians({0: partial(run_afresh, out, data=store, **keys)}, 3)[0]
    its, error = vowpal.fastest(peer)
    title = f"DoS regression on 20 columns, against `vw -q :: {' '.join(setting)}`"
    yield Line(title, ours, its, "s", True, (best_error(out), error**0.5))
