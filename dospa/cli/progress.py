"""Progress on standard error: bars on a terminal, and occasional lines in a log."""

import contextlib
import sys
import time
from collections.abc import Iterator

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from dospa.cli.output import aligned
from dospa.progress import Event, Progress
from dospa.watching import Watch

_LOG_SECONDS = 10.0


@contextlib.contextmanager
def showing_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _Log()
        return
    watch = Watch()
    with Live(console=Console(stderr=True), refresh_per_second=4) as display:

        def show(event: Event) -> None:
            watch(event)
            if event.is_notice:
                display.console.print(event.text, markup=False, highlight=False, soft_wrap=True)
            display.update(_screen(watch))

        yield show


def _screen(watch: Watch) -> Group:
    """The errors are shown only during training, since the final ones are printed after it."""
    bars = Table.grid(padding=(0, 1))
    for name, stage in watch.stages.items():
        bars.add_row(Text(name), ProgressBar(stage.total, stage.done, width=24), Text(str(stage)))
    errors = aligned(watch.table()) if watch.is_training else []
    return Group(bars, *(Text(line, no_wrap=True) for line in errors))


class _Log:
    """Prints when a stage starts or ends, and every `_LOG_SECONDS` in between."""

    def __init__(self) -> None:
        self._watch, self._last, self._due = Watch(), Event(""), 0.0

    def __call__(self, event: Event) -> None:
        self._watch(event)
        is_milestone = event.text != self._last.text or event.done == event.total
        if event.is_notice:
            _say(event.text)
        elif (
            event.total is not None
            and event != self._last
            and (is_milestone or time.monotonic() > self._due)
        ):
            _say(f"{event.text}: {self._watch.stages[event.text]}")
            if event.standings and not is_milestone:
                _say(*(f"    {line}" for line in aligned(self._watch.table())))
            self._last, self._due = event, time.monotonic() + _LOG_SECONDS


def _say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr, flush=True)
