"""Whole commands in new processes, with the kernels already compiled."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import DOSPA, Line, medians

EMPTY_CLUSTER = """
from distributed import Client, LocalCluster
with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster:
    Client(cluster).close()
"""


def measure(scratch: Path) -> Iterator[Line]:
    def call(*command: str) -> None:
        subprocess.run(command, check=True, capture_output=True, cwd=scratch)

    def run(*flags: str) -> None:
        call(*DOSPA, "run", "--examples=100k", f"--out={time.time_ns()}", *flags)

    times = medians(
        {
            "empty": lambda: call(sys.executable, "-c", EMPTY_CLUSTER),
            "run": run,
            "workers": lambda: run("--workers=2"),
            "help": lambda: call(*DOSPA, "--help"),
        }
    )
    yield Line(
        "`dospa run` on 100k examples, against an empty local cluster",
        times["run"],
        times["empty"],
        "s",
    )
    yield Line("The same with `--workers 2`", times["workers"], times["empty"], "s")
    yield Line("`dospa --help`", times["help"], None, "s")
