"""Whole commands on digits, in new processes."""

import os
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.common import DOSPA, Line, best_error, call, medians, new_folder, seconds

EMPTY_CLUSTER = """
from distributed import Client, LocalCluster
with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster:
    Client(cluster).close()
"""


def _warm(scratch: Path) -> Iterator[Line]:
    def run(*flags: str) -> None:
        call(*DOSPA, "run", "--examples=100k", f"--out={new_folder(scratch)}", *flags)

    empty = partial(call, sys.executable, "-c", EMPTY_CLUSTER)
    times = medians({"empty": empty, "run": run, "workers": partial(run, "--workers=2")})
    title, error = "`dospa run` on 100k digits", best_error(max(scratch.glob("run-*")))
    yield Line(
        f"{title}, against an empty cluster", times["run"], times["empty"], "s", errors=(error,)
    )
    yield Line("The same with `--workers 2`", times["workers"], times["empty"], "s")


def _cold(scratch: Path) -> Iterator[Line]:
    call(*DOSPA, "run", f"--out={(out := new_folder(scratch))}")  # so that both find warm disks
    shutil.rmtree(out)
    cache, times, errors = os.environ | {"NUMBA_CACHE_DIR": str(scratch / "kernels")}, [], []
    for _ in range(2):
        command = partial(call, *DOSPA, "run", f"--out={(out := new_folder(scratch))}", env=cache)
        times.append(seconds(command))
        errors.append(best_error(out))
        shutil.rmtree(out)
        os.sync()
    title = "The default job with no compiled code, against the same again"
    yield Line(title, times[0], times[1], "s", errors=tuple(errors))


def measure(scratch: Path) -> Iterator[Line]:
    yield from _warm(scratch)
    yield from _cold(scratch)
