"""`dospa run` on a CSV file of ten times the rows: 13 numbers with gaps, and 26 categories."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy.special import expit

from benchmarks.common import DOSPA, Line, watch

ROWS, _ROWS_AT_ONCE = 1_000_000, 250_000
_SIZES = np.geomspace(3, 1e6, 26).astype(int)  # how many codes each category has


def write_clicks(path: Path, rows: int) -> Path:
    """Made up, in the shape of a click log. Every column has a small say in the label."""
    planted, random = np.random.default_rng(0), np.random.default_rng(1)
    effects = [planted.normal(0, 0.4, size) for size in _SIZES]
    codes = pa.array([f"{code:08x}" for code in planted.integers(2**32, size=_SIZES[-1])])
    with path.open("wb") as file:
        for first in range(0, rows, _ROWS_AT_ONCE):
            counts = random.lognormal(3, 1.5, (13, _ROWS_AT_ONCE)).astype(np.int64)
            picks = [(size ** random.random(_ROWS_AT_ONCE)).astype(int) - 1 for size in _SIZES]
            score = 0.5 * np.sin(np.log1p(counts)).sum(axis=0)
            score += sum(effect[pick] for effect, pick in zip(effects, picks, strict=True))
            columns = [pa.array(own, mask=random.random(len(own)) < 0.2) for own in counts]
            columns += [*map(codes.take, picks), random.random(len(score)) < expit(score - 1)]
            names = [*(f"n{k}" for k in range(13)), *(f"c{k}" for k in range(26)), "click"]
            options = pyarrow.csv.WriteOptions(include_header=not first, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns, names), file, options)
    return path


def measure(scratch: Path) -> Iterator[Line]:
    taken = []
    for rows in (ROWS // 4, ROWS, 10 * ROWS):  # the first only compiles the kernels
        (folder := scratch / "table").mkdir()
        file = write_clicks(folder / "clicks.csv", rows)
        taken.append(watch([*DOSPA, "run", "--data", file, "--label=click", "--out", folder / "r"]))
        shutil.rmtree(folder)
    _, few, many = taken
    yield Line("A table from CSV to report: 10M rows, against 1M", many[0], few[0], "s")
    yield Line("Peak memory of its driver", many[1], few[1], "MB")
    yield Line("Peak memory of its largest worker", many[2], few[2], "MB")
