"""The report in a run's own folder: while it trains, when it stops, and when it ends."""

import contextlib
import time
import warnings
from collections.abc import Callable

import xarray as xr

from dospa.errors import DospaError, DospaWarning
from dospa.progress import Event, Progress, warn
from dospa.runs.output.folder import REPORT
from dospa.runs.output.results_file import load_results
from dospa.storage.folder import Folder

REPORT_SECONDS = 20.0
# The report is rewritten no faster than would take this share of the driver's time.
_REPORT_SHARE = 0.04


class RunReport:
    """`seconds` is the time between updates, if the spec sets it."""

    def __init__(self, folder: Folder, seconds: float | None, progress: Progress) -> None:
        self._folder, self._seconds, self._progress = folder, seconds, progress
        self._says_running = False
        self._due = time.monotonic() + self._interval(0.0)

    def _interval(self, last_took: float) -> float:
        chosen = self._seconds
        return max(REPORT_SECONDS, last_took / _REPORT_SHARE) if chosen is None else chosen

    def write(self, results: xr.Dataset, is_running: bool = False) -> None:
        from dospa.report.page import writer  # matplotlib is slow to import
        from dospa.report.results.loading import select

        selection = select(results.assign_attrs(folder=self._folder.url))
        writer.write_report(selection, self._folder, REPORT, is_running=is_running)
        self._says_running = is_running

    def update(self, results_so_far: Callable[[], xr.Dataset]) -> None:
        """Called at each checkpoint. A report that fails must not cost the run its work."""
        started, is_first = time.monotonic(), not self._says_running
        if started < self._due:
            return
        try:
            self.write(results_so_far(), is_running=True)
        except Exception as error:
            warn(f"the report will not follow this run: {error}", self._progress)
            self._due = float("inf")
            return
        if is_first:
            self._progress(Event(f"The report so far: {self._folder.path(REPORT)}"))
        now = time.monotonic()
        self._due = now + self._interval(now - started)

    def settle(self) -> None:
        """After a run that stopped early, show what `dospa report` would."""
        if self._says_running:
            quietly = warnings.catch_warnings(action="ignore", category=DospaWarning)
            with contextlib.suppress(DospaError), quietly:  # keep the cause that stopped the run
                self.write(load_results(self._folder.url))
