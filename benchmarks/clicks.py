"""From a text file of 13 numbers with gaps and 26 categories to a linear model."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from pyarrow import compute
from scipy.special import expit

from benchmarks import vowpal
from benchmarks.common import DOSPA, Line, best_error, watch

ROWS, _ROWS_AT_ONCE = 10_000_000, 100_000
_SIZES = np.geomspace(3, 1e6, 26).astype(int)  # how many codes each category has


def clicks(rows: int, seed: int) -> Iterator[pa.Table]:
    """Made up, in the shape of a click log. Every column has a small say in the label."""
    planted, random = np.random.default_rng(0), np.random.default_rng(seed)
    effects = [planted.normal(0, 0.4, size) for size in _SIZES]
    codes = pa.array([f"{code:08x}" for code in planted.integers(2**32, size=_SIZES[-1])])
    names = [*(f"n{k}" for k in range(13)), *(f"c{k}" for k in range(26)), "click"]
    for _ in range(0, rows, _ROWS_AT_ONCE):
        counts = random.lognormal(3, 1.5, (13, _ROWS_AT_ONCE)).astype(np.int64)
        picks = [(size ** random.random(_ROWS_AT_ONCE)).astype(int) - 1 for size in _SIZES]
        score = 0.5 * np.sin(np.log1p(counts)).sum(axis=0)
        score += sum(effect[pick] for effect, pick in zip(effects, picks, strict=True))
        columns = [pa.array(own, mask=random.random(len(own)) < 0.2) for own in counts]
        columns += [*map(codes.take, picks), random.random(len(score)) < expit(score - 1)]
        yield pa.table(columns, names)


def _vowpal_lines(table: pa.Table) -> bytes:
    """The peer gets its numbers as logarithms, as it would do badly on the counts themselves."""
    *columns, click = table.columns
    words = [compute.if_else(click, "1 |n", "-1 |n")]
    for k, column in enumerate(columns):
        value = compute.round(compute.log1p(column), 2).cast("string") if k < 13 else column
        start = f"{k}:" if k < 13 else f"|{chr(ord('A') + k - 13)} "
        words.append(compute.binary_join_element_wise(start, value, ""))
    lines = compute.binary_join_element_wise(*words, " ", null_handling="skip")
    return ("\n".join(lines.to_pylist()) + "\n").encode()


def write_both(stem: Path, rows: int, seed: int) -> tuple[Path, Path]:
    """The same rows as CSV and in Vowpal Wabbit's format."""
    paths = stem.with_suffix(".csv"), stem.with_suffix(".vw")
    with paths[0].open("wb") as ours, paths[1].open("wb") as its:
        for table in clicks(rows, seed):
            options = pyarrow.csv.WriteOptions(include_header=not ours.tell(), quoting_style="none")
            pyarrow.csv.write_csv(table, ours, options)
            its.write(_vowpal_lines(table))
    os.sync()
    return paths


def measure(scratch: Path) -> Iterator[Line]:
    test, its_test = write_both(scratch / "clicks-test", _ROWS_AT_ONCE, 2)
    command = [*DOSPA, "run", "--label=click", "--learners=linear/variant=pa1/c=0.05"]
    command += ["--set=validation=0", f"--test={test}", f"--out={(out := scratch / 'clicks-run')}"]
    taken, shared = [], ["--binary", "--loss_function=logistic", "-b22"]
    for rows in (3 * _ROWS_AT_ONCE, ROWS // 10, ROWS):  # the first only compiles the kernels
        ours, its = write_both(scratch / "clicks", rows, 1)
        shutil.rmtree(out, ignore_errors=True)
        taken.append(watch([*command, "--data", ours]))
    setting = vowpal.best_setting(f"--data={its}", *shared, examples=ROWS // 20)
    peer, error = vowpal.as_command([f"--data={its}", *shared, *setting], f"--data={its_test}")
    errors, (_, few, many) = (best_error(out), error), taken
    shutil.rmtree(out)
    ours.unlink()
    its.unlink()
    title = f"10M rows from text to a linear model, against `vw {' '.join(setting)}`"
    yield Line(title, many[0], peer, "s", True, errors)
    yield Line("— its time, against that for 1M rows", many[0], few[0], "s")
    yield Line("— peak memory of its largest process", max(many[1:]), max(few[1:]), "MB")
