"""The report in a run's own folder: while it trains, when it stops, and when it ends."""

import contextlib
import math
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import xarray as xr

from dospa.errors import DospaError, DospaWarning
from dospa.progress import Event, Progress, warn
from dospa.runs.output.folder import REPORT
from dospa.runs.output.results_file import load_results
from dospa.storage.folder import Folder

REPORT_SECONDS = 20.0
# Rewrites of the report are spaced to take at most this share of the time.
_REPORT_SHARE = 0.04


class RunReport:
    """`seconds` is the time between updates, if the spec sets it."""

    def __init__(self, folder: Folder, seconds: float | None, progress: Progress) -> None:
        self._folder, self._seconds, self._progress = folder, seconds, progress
        self._says_running = self._is_announced = False
        self._thread = ThreadPoolExecutor(1)
        self._drawing: Future[None] | None = None
        self._due = time.monotonic() + self._interval(0.0)

    def _interval(self, last_took: float) -> float:
        chosen = self._seconds
        return max(REPORT_SECONDS, last_took / _REPORT_SHARE) if chosen is None else chosen

    def write(self, results: xr.Dataset) -> None:
        self._collect()
        self._write(results)

    def _write(self, results: xr.Dataset, is_running: bool = False) -> None:
        from dospa.report.page import writer  # matplotlib is slow to import
        from dospa.report.results.loading import select

        selection = select(results.assign_attrs(folder=self._folder.url))
        writer.write_page(selection, self._folder, REPORT, is_running=is_running)
        self._says_running = is_running

    def update(self, results_so_far: Callable[[], xr.Dataset]) -> None:
        """Called at each checkpoint. Another thread draws, so that training never waits for it."""
        if self._drawing and self._drawing.done():
            self._collect()
        if not self._drawing and time.monotonic() >= self._due:
            self._drawing = self._thread.submit(self._draw, results_so_far)

    def _draw(self, results_so_far: Callable[[], xr.Dataset]) -> None:
        started = time.monotonic()
        self._write(results_so_far(), is_running=True)
        now = time.monotonic()
        self._due = now + self._interval(now - started)

    def _collect(self) -> None:
        """Wait for the page that is being drawn. If it fails, the run must not lose its work."""
        drawing, self._drawing = self._drawing, None
        if drawing and (error := drawing.exception()):
            warn(f"the report will not follow this run: {error}", self._progress)
            self._due = math.inf
        elif drawing and not self._is_announced:
            self._is_announced = True
            self._progress(Event(f"The report so far: {self._folder.path(REPORT)}"))

    def close(self) -> None:
        """After a run that stopped early, show what `dospa report` would."""
        self._thread.shutdown()
        if self._says_running:
            quietly = warnings.catch_warnings(action="ignore", category=DospaWarning)
            with contextlib.suppress(DospaError), quietly:  # keep the cause that stopped the run
                self._write(load_results(self._folder.url))
