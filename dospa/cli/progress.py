"""Progress on standard error: bars on a terminal, and occasional lines in a log."""

import contextlib
import sys
import time
from collections.abc import Iterator

from rich import progress as bars
from rich.console import Console

from dospa.progress import Event, Progress, is_notice

_LOG_SECONDS = 10.0


@contextlib.contextmanager
def showing_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _Log()
        return
    columns = (
        bars.TextColumn("{task.description:<12}"),
        bars.BarColumn(),
        bars.TextColumn("{task.completed:,.0f} / {task.total:,.0f}"),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    tasks: dict[str, bars.TaskID] = {}
    with bars.Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as display:

        def show(event: Event) -> None:
            if is_notice(event):
                display.console.print(event.text, markup=False, highlight=False)
            elif event.total is not None:
                if event.text not in tasks:
                    tasks[event.text] = display.add_task(event.text, total=event.total)
                display.update(tasks[event.text], completed=event.done, total=event.total)

        yield show


class _Log:
    def __init__(self) -> None:
        self._last, self._due = Event(""), 0.0

    def __call__(self, event: Event) -> None:
        if is_notice(event):
            print(event.text, file=sys.stderr, flush=True)
        elif (
            event.total is not None
            and event != self._last
            and (
                event.text != self._last.text
                or event.done == event.total
                or time.monotonic() > self._due
            )
        ):
            print(f"{event.text}: {event.done:,} of {event.total:,}", file=sys.stderr, flush=True)
            self._last, self._due = event, time.monotonic() + _LOG_SECONDS
