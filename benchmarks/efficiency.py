"""How busy the driver keeps many threads. They only sleep, so two cores can play them all."""

import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, get_task_stream

import dospa
from benchmarks.common import Line, timed_run
from dospa.cluster.local import local_cluster

EXAMPLES, SECONDS = 10_000_000, 60
STATE_BYTES = 360_000  # of a pair, as for dos-8 on digits


class Blanks(dospa.Source):
    """Ten classes in turn, and next to nothing to read."""

    @property
    def info(self) -> dospa.DataInfo:
        about = {"identity": "blanks", "description": "blanks", "classes": tuple("0123456789")}
        return dospa.DataInfo(**about, n_features=1, dtype="uint8")

    def length(self, group: str) -> int | None:
        return 10_000 if group == "test" else None

    def examples(self, group: str, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros((stop - start, 1), np.uint8), np.arange(start, stop) % 10


class Sleeper(dospa.Learner):
    def start(self, setup: dospa.Setup, pairs: dospa.Problem) -> dict[str, np.ndarray]:
        return {"w": np.ones((len(pairs), STATE_BYTES // 4), np.float32)}

    def train(self, setup: dospa.Setup, state: Any, batch: dospa.Batch) -> np.ndarray:
        time.sleep(SECONDS * len(batch.pairs) * (batch.stop - batch.start) / EXAMPLES)
        return np.zeros((len(batch.pairs), 2), int)

    def snapshot(self, setup: dospa.Setup, state: Any, pairs: Any, position: int) -> Any:
        return {"last": state["w"][:, : STATE_BYTES // 7]}

    def score(self, setup: dospa.Setup, weights: Any, pairs: Any, rows: dospa.Rows) -> np.ndarray:
        return np.zeros((rows.n_rows, len(pairs)), np.float32)


def _drive(scratch: Path, address: str, security: Any, keys: dict[str, Any]) -> tuple[float, float]:
    with Client(address, security=security) as client:
        return timed_run(scratch, client, **keys)[:2]


def efficiency(scratch: Path, threads: int) -> Iterator[Line]:
    """The scheduler is in this process, and the driver in another."""
    learners = [{"kind": f"{__name__}:Sleeper", "seed": list(range(threads // 45))}]
    keys = {"data": f"{__name__}:Blanks", "examples": EXAMPLES, "learners": learners}
    with (
        local_cluster(n_workers=5, threads_per_worker=threads // 5) as cluster,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as driver,
    ):
        arguments, before = (cluster.scheduler_address, cluster.security, keys), time.process_time()
        run, in_driver = driver.submit(_drive, scratch, *arguments).result()
        in_scheduler = time.process_time() - before
    yield Line(f"Sleeping, against the whole run, at {threads:,} threads", SECONDS, run, "s")
    yield Line("— the driver's processor time, against the run", in_driver, run, "s")
    yield Line("— the scheduler's, with the warm-up", in_scheduler, run, "s")


def count_tasks(scratch: Path) -> Line:
    with dospa.connect(useful_workers=2) as client, get_task_stream(client) as stream:
        keys = {"data": "infimnist", "examples": "3M", "learners": "dos-8", "report": False}
        dospa.run(cluster=client, out=scratch / "tasks", **keys)
    return Line("Dask tasks of a `dos-8` run of 3M on two workers", len(stream.data), None, "")


def measure(scratch: Path) -> Iterator[Line]:
    yield count_tasks(scratch)
    for threads in (45, 450, 2025):
        yield from efficiency(scratch, threads)
