"""Sparse data of rcv1's shape: importing it, its size, and runs on it.

The rows are made up: 47,236 words with Zipf's law, about 84 of them a row, values of eight digits,
and labels from a planted linear model with noise.
"""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow
from pyarrow import compute
from scipy import sparse
from sklearn.datasets import load_svmlight_file

import dospa
from benchmarks import vowpal
from benchmarks.common import (
    DOSPA,
    Line,
    best_error,
    medians,
    run_afresh,
    seconds,
    watch,
)

ROWS, TEST_ROWS, WORDS, DRAWS = 5_000_000, 23_149, 47_236, 92
_CHUNK = 50_000
_VALUES = np.random.default_rng(0).gamma(3, 0.033, 2**20).astype(np.float32)


def chunks(rows: int, seed: int) -> Iterator[tuple[sparse.csr_array, np.ndarray, np.ndarray]]:
    """Examples, labels, and the place of each value among `_VALUES`."""
    planted, random = np.random.default_rng(0), np.random.default_rng(seed)
    chance = 1 / (np.arange(WORDS) + 8.0)
    pool = planted.choice(planted.permutation(WORDS), 2**24, p=chance / chance.sum()).astype("i4")
    weights = planted.normal(size=WORDS)
    for first in range(0, rows, _CHUNK):
        counts = 1 + random.gamma(2, DRAWS / 2, min(_CHUNK, rows - first)).astype(np.int32)
        words = pool[random.integers(len(pool), size=counts.sum())]
        indptr = np.append(0, counts.cumsum()).astype(np.int32)
        x = sparse.csr_array((np.ones(len(words), "f4"), words, indptr), (len(counts), WORDS))
        x.sum_duplicates()
        x.data = _VALUES[picks := random.integers(len(_VALUES), size=x.nnz)]
        scores = x @ weights
        scores += random.normal(0, 0.15 * scores.std(), len(scores)) - np.median(scores)
        yield x, np.where(scores > 0, 1, -1), picks


def write_text(path: Path, rows: int, seed: int) -> Path:
    indices = pyarrow.array([f" {word + 1}:" for word in range(WORDS)])
    values = pyarrow.array([f"{value:.8g}" for value in _VALUES.tolist()])
    with path.open("wb") as file:
        for x, y, picks in chunks(rows, seed):
            entries = compute.binary_join_element_wise(
                indices.take(x.indices), values.take(picks), ""
            )
            lines = compute.binary_join(pyarrow.ListArray.from_arrays(x.indptr, entries), "")
            both = zip(y.tolist(), lines.to_pylist(), strict=True)
            file.write("".join(f"{label}{line}\n" for label, line in both).encode())
    return path


def hashed(
    rows: int, seed: int, bits: int, spread: int = 1
) -> Iterator[tuple[sparse.csr_array, np.ndarray]]:
    """The same examples in 2**bits columns. With a `spread`, each word has that many columns."""
    columns = np.random.default_rng(0).permutation(2**bits)[: WORDS * spread].astype(np.int32)
    for x, y, picks in chunks(rows, seed):
        own = columns[x.indices * spread + picks % spread]
        yield sparse.csr_array((x.data, own, x.indptr), (len(y), 2**bits)), y


def size_of(path: Path) -> float:
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file()) / 1e6


def vowpal_cache(text: Path) -> str:
    """The argument that reads the examples of this LIBSVM file from Vowpal Wabbit's cache."""
    with text.open("rb") as lines, (own := text.with_suffix(".vw")).open("wb") as file:
        file.writelines(line.replace(b" ", b" | ", 1) for line in lines)
    text.unlink()
    return vowpal.cached(own)


def importing(scratch: Path) -> Iterator[Line]:
    test, taken = write_text(scratch / "test.svm", TEST_ROWS, 2), {}
    for rows in (ROWS // 10, ROWS):
        text, store = write_text(scratch / "train.svm", rows, 1), scratch / f"sparse-{rows}"
        os.sync()
        taken[rows] = watch([*DOSPA, "import", "--train", text, "--test", test, "--out", store])
        if rows < ROWS:
            peer = seconds(partial(load_svmlight_file, text, dtype=np.float32))
            title = "Importing 500k sparse rows, against `load_svmlight_file`"
            yield Line(title, taken[rows][0], peer, "s", True)
    yield Line("The store, against the text", size_of(store), text.stat().st_size / 1e6, "MB")
    yield from tenfold("Importing", taken[ROWS], taken[ROWS // 10])


def tenfold(what: str, large: tuple[float, ...], small: tuple[float, ...]) -> Iterator[Line]:
    yield Line(f"{what} 5M rows, against 500k", large[0], small[0], "s")
    yield Line("— peak memory of its largest process", max(large[1:]), max(small[1:]), "MB")


def one_pass(scratch: Path) -> Iterator[Line]:
    train, test = (vowpal_cache(scratch / f"{name}.svm") for name in ("train", "test"))
    shared = train, "--binary", "--loss_function=hinge", "-b16"
    setting, out = vowpal.best_setting(*shared, examples=ROWS // 10), scratch / "sparse-run"

    sweep = [{"kind": "linear/variant=pa1", "c": [0.1, 0.3, 1]}]
    run_afresh(out, data=scratch / f"sparse-{ROWS // 10}", learners=sweep, validation=20_000)
    learner = dospa.inspect(out)["best"]["learner"]

    def run(rows: int) -> tuple[float, ...]:
        shutil.rmtree(out, ignore_errors=True)
        flags = f"--learners={learner}", "--set=validation=0", f"--out={out}"
        return watch([*DOSPA, "run", f"--data={scratch / f'sparse-{rows}'}", *flags])

    os.sync()
    small = [run(ROWS // 10) for _ in range(2)][-1]  # the first compiles the kernels
    large = np.median([run(ROWS) for _ in range(3)], axis=0).tolist()
    peer, error = vowpal.as_command([*shared, *setting], test)
    title = f"One sparse pass as a command, against `vw {' '.join(setting)}`"
    yield Line(title, large[0], peer, "s", True, (best_error(out), error))
    yield from tenfold("Running on", large, small)
    shutil.rmtree(scratch / f"sparse-{ROWS}")


def widths(scratch: Path) -> Iterator[Line]:
    times, errors = [], []
    with dospa.connect(useful_workers=2) as client:
        for spread in (22, 1):
            train, test = hashed(ROWS, 1, 20, spread), hashed(TEST_ROWS, 2, 20, spread)
            store = dospa.import_data(scratch / "hashed", train, test=test, cluster=client)
            keys = {"data": store, "learners": "dos-8", "validation": 0, "cluster": client}
            times += medians({0: partial(run_afresh, scratch / "wide-run", **keys)}, 3).values()
            errors.append(best_error(scratch / "wide-run"))
            shutil.rmtree(store)
    shutil.rmtree(scratch / "wide-run")
    title = "Sparse `dos-8` with a million features in use, against 47,000"
    yield Line(title, times[0], times[1], "s", errors=tuple(errors))


def measure(scratch: Path) -> Iterator[Line]:
    for part in (importing, one_pass, widths):
        yield from part(scratch)
