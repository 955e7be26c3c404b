"""How long jobs tell their caller where they are."""

import inspect
import warnings
from collections.abc import Callable
from typing import NamedTuple

from dospa.errors import DospaWarning

WARNING = "Warning: "


class Event(NamedTuple):
    """`done` of `total` in the stage named by `text`. Without a total, `text` is a notice."""

    text: str
    done: int = 0
    total: int | None = None


class Standing(NamedTuple):
    """A learner's errors so far. `error` is that of its default `model` at the last test point."""

    learner: str
    cumulative_error: float | None
    model: str
    error: float | None


class TrainingEvent(Event):
    """An event that also has the learners' errors. It unpacks to three items, as all events do."""

    standings: list[Standing]
    scored_on: str  # "test" or "validation"


def is_notice(event: Event) -> bool:
    """Whether an event is a line of text, other than a warning, which Python shows by itself."""
    return event.total is None and not event.text.startswith(WARNING)


Progress = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The default `Progress`."""


def warn(text: str, progress: Progress = ignore) -> None:
    """Tell `progress`, and issue a Python warning at the line that called dospa."""
    progress(Event(WARNING + text))
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("dospa."):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, DospaWarning, level)


def relay(event: Event, progress: Progress) -> None:
    """Pass on an event that was only recorded, and issue it as a warning if it is one."""
    if event.text.startswith(WARNING):
        warn(event.text.removeprefix(WARNING), progress)
    else:
        progress(event)
