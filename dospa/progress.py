"""How long jobs tell their caller where they are."""

from collections.abc import Callable
from typing import NamedTuple


class Event(NamedTuple):
    """`done` of `total` in the stage named by `text`. Without a total, `text` is a notice."""

    text: str
    done: int = 0
    total: int | None = None


Progress = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The default `Progress`."""
