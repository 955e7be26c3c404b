"""Whole commands on digits, in new processes."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.common import DOSPA, Line, best_error, call, medians, new_folder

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
    outs = {}

    def run(name: str) -> None:
        """A cold run compiles into a new folder, and the next run finds the code there."""
        outs[name] = new_folder(scratch)
        kernels = {"NUMBA_CACHE_DIR": f"{outs['cold']}-kernels"}
        call(*DOSPA, "run", f"--out={outs[name]}", env=os.environ | kernels)

    times = medians({name: partial(run, name) for name in ("cold", "again")}, 3)
    title = "The default job with no compiled code, against the same again"
    errors = tuple(map(best_error, outs.values()))
    yield Line(title, times["cold"], times["again"], "s", errors=errors)


def measure(scratch: Path) -> Iterator[Line]:
    yield from _warm(scratch)
    yield from _cold(scratch)
