"""`dospa import` on ten times the rows, against the same command on a tenth of them."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import dospa
from benchmarks.common import DOSPA, Line, watch

# Past one block even after the held-out share, since memory grows until a block is full.
ROWS = 100_000
CASES = {
    "IDX": ({"--train": "pat", "--train-labels": "lab"}, []),
    "IDX, shuffled": ({"--train": "pat", "--train-labels": "lab"}, ["--shuffle"]),
    "LIBSVM": ({"--train": "svm"}, ["--n-features=784"]),
}


def _import(scratch: Path, case: str, rows: int) -> tuple[float, float]:
    (forms, flags), folder = CASES[case], scratch / "importing"
    folder.mkdir()
    for form in forms.values():
        dospa.export("infimnist", folder / form, form, examples=rows)
    files = [f"{flag}={folder / form}" for flag, form in forms.items()]
    seconds, *megabytes = watch([*DOSPA, "import", f"--out={folder / 'store'}", *files, *flags])
    shutil.rmtree(folder)
    return seconds, max(megabytes)


def measure(scratch: Path) -> Iterator[Line]:
    for case in CASES:
        few, many = (_import(scratch, case, rows) for rows in (ROWS, 10 * ROWS))
        sizes = f"{10 * ROWS:,} digits against {ROWS:,}"
        yield Line(f"Importing {case}: time for {sizes}", many[0], few[0], "s")
        yield Line(f"Importing {case}: peak memory for {sizes}", many[1], few[1], "MB")
