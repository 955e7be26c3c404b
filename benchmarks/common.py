"""Clocks, and a line of the table."""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from threadpoolctl import threadpool_limits

import dospa
from dospa.data.store.shards import DEFAULT_COMPRESSION

DOSPA = [sys.executable, "-m", "dospa"]


class Line(NamedTuple):
    measure: str
    value: float
    against: float | None
    unit: str
    faster: bool = False  # whether the ratio reads "so many times faster"
    errors: tuple[float, ...] = ()  # of each side's model

    def __str__(self) -> str:
        def show(number: float) -> str:
            return f"{number:,.0f} {self.unit}" if number >= 100 else f"{number:.3g} {self.unit}"

        if self.against is None:
            return f"| {self.measure} | {show(self.value)} | | | |"
        ratio = self.against / self.value if self.faster else self.value / self.against
        verdict = f"{ratio:,.2f}×{' faster' * self.faster}"
        errors = ", ".join(f"{error:.4f}" for error in self.errors)
        return (
            f"| {self.measure} | {show(self.value)} | {show(self.against)} | {verdict} | {errors} |"
        )


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(contenders: dict[Any, Callable[[], object]], rounds: int = 5) -> dict[Any, float]:
    """Median seconds after a warm-up. Taking turns spreads the machine's noise over all of them."""
    times: dict[Any, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, work in contenders.items():
            os.sync()  # or this turn would pay for the files that the last one wrote
            times[name].append(seconds(work))
    return {name: statistics.median(turns[1:]) for name, turns in times.items()}


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    usual = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(usual)})
    try:
        with threadpool_limits(1):
            yield
    finally:
        os.sched_setaffinity(0, usual)


def call(*command: Any, **options: Any) -> str:
    """A command's output."""
    words = list(map(str, command))
    return subprocess.run(words, check=True, capture_output=True, text=True, **options).stdout


def new_folder(scratch: Path) -> Path:
    return scratch / f"run-{time.time_ns()}"


def best_error(run: Path) -> float:
    """The test error of the model that the run chose, which it did not do by that error."""
    summary = dospa.inspect(run)
    best = summary["best"]
    return summary["learners"][best["learner"]]["test_error"][best["model"]]


def digits_store(scratch: Path, examples: int, compression: str = DEFAULT_COMPRESSION) -> str:
    """One store serves all parts, and grows as they need."""
    recipe = dospa.Recipe(compression=compression)
    store = dospa.generate(scratch / f"digits-{compression}.zarr", examples, recipe=recipe)
    os.sync()  # or the disk would still be written while the next thing is timed
    return store


class Timed(NamedTuple):
    seconds: float  # of the whole call, up to the saved results
    driver_seconds: float  # processor time of the driver and its scheduler, over the same span
    results: Any


def past_startup(scratch: Path, workers: int = 2, **keys: Any) -> Timed:
    """Time a run on workers that a short run of the same spec has warmed up."""
    with dospa.connect(useful_workers=workers) as client:
        return timed_run(scratch, client, **keys)


def timed_run(scratch: Path, client: Any, **keys: Any) -> Timed:
    keys |= {"cluster": client, "report": False}
    dospa.run(**keys | {"examples": 70_000}, out=new_folder(scratch))
    started = time.perf_counter(), time.process_time()
    results = dospa.run(**keys, out=new_folder(scratch))
    return Timed(time.perf_counter() - started[0], time.process_time() - started[1], results)


def run_afresh(out: Path, **keys: Any) -> None:
    """Run without a report. The folder keeps the last result."""
    shutil.rmtree(out, ignore_errors=True)
    dospa.run(**keys, out=out, report=False)


def watch(command: list[Any]) -> tuple[float, float, float]:
    """A command's seconds, its peak megabytes, and the peak of its largest child process."""
    started, own, child = time.perf_counter(), 0, 0
    process = psutil.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        with contextlib.suppress(psutil.Error, OSError):
            own = max(own, _peak_kilobytes(process.pid))
            child = max([child, *(_peak_kilobytes(c.pid) for c in process.children(True))])
        time.sleep(0.1)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - started, own * 1.024e-3, child * 1.024e-3


def _peak_kilobytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))
