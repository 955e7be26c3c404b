"""The progress events and warnings that jobs send to their caller."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from dospa.errors import DospaWarning


class Standing(NamedTuple):
    """A learner's errors so far. `error` is that of its default `model` at the last test point."""

    learner: str
    cumulative_error: float | None
    model: str
    error: float | None


class _Count(NamedTuple):
    text: str
    done: int = 0
    total: int | None = None


class Event(_Count):
    """`done` of `total` in the stage named by `text`. Without a total, `text` is a notice.

    It unpacks to those three items. The rest are attributes.
    """

    is_warning = False
    standings: Sequence[Standing] = ()
    scored_on, task = "test", "classification"
    # The workers' seconds so far and expected in all, if `done` is a poor measure of time.
    work: tuple[float, float] | None = None

    def __new__(cls, text: str, done: int = 0, total: int | None = None, **attributes: Any) -> Self:
        event = super().__new__(cls, text, done, total)
        vars(event).update(attributes)
        return event

    @property
    def is_notice(self) -> bool:
        """Whether it is a message to display. Warnings are not, since Python displays them."""
        return self.total is None and not self.is_warning


Progress = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The default `Progress`."""


def warn(text: str, progress: Progress = ignore) -> None:
    """Tell `progress`, and issue a Python warning at the line that called dospa."""
    progress(Event(text, is_warning=True))
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("dospa."):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, DospaWarning, level)


def relay(event: Event, progress: Progress) -> None:
    """Send a recorded event to `progress`. A warning is also issued as a Python warning."""
    if event.is_warning:
        warn(event.text, progress)
    else:
        progress(event)
