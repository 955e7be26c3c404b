"""Requests to storage, which wait out an outage and fail with one message.

Only a service that has answered before can have an outage. So a mistyped address fails at once.
"""

import contextlib
import random
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

from dospa.errors import DospaError
from dospa.progress import warn
from dospa.storage import failures, urls

Result = TypeVar("Result")
Relay = Callable[[str, str], None]  # gets the service and the reason

_PATIENCE_SECONDS = 600.0
_NOTICE_SECONDS, _REMINDER_SECONDS = 2.0, 60.0
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.2, 5.0
# For this long after a wait has timed out, other threads and clean-up code fail without waiting.
_CLEANUP_SECONDS = 60.0

_answered: set[str] = set()
_given_up: dict[str, float] = {}  # when, by service
_announced: dict[str, float] = {}
_relays: list[Relay] = []
_is_patient = ContextVar("is_patient", default=True)


def announce(service: str, reason: str) -> None:
    """Warn of an outage, at most once a minute, however many requests meet it."""
    if _is_past(_announced.get(service), _REMINDER_SECONDS):
        _announced[service] = time.monotonic()
        # Python would not show the same text for a second outage, so it has the time in it.
        warn(
            f"{service} is unavailable at {time.strftime('%X')} ({reason});"
            f" waiting for it, for up to {_PATIENCE_SECONDS / 60:.0f} minutes in all"
        )


@contextlib.contextmanager
def relayed(relay: Relay) -> Iterator[None]:
    """Send the outages of all but the main thread to `relay`. Nobody sees a worker's warnings."""
    _relays.append(relay)
    try:
        yield
    finally:
        _relays.remove(relay)


def answered() -> frozenset[str]:
    """The services that this process has heard from."""
    return frozenset(_answered)


def trust(services: Iterable[str]) -> None:
    """Treat these services as having answered, because they have answered another process."""
    _answered.update(services)


def give_up_if_interrupted() -> None:
    """While Ctrl-C is being handled, no thread waits for an outage to end."""
    if isinstance(sys.exception(), KeyboardInterrupt):
        _given_up.update(dict.fromkeys(answered(), time.monotonic()))


@contextlib.contextmanager
def not_waited_out() -> Iterator[None]:
    token = _is_patient.set(False)
    try:
        yield
    finally:
        _is_patient.reset(token)


def request(verb: str, url: str, call: Callable[[], Result], *expected: type[OSError]) -> Result:
    """`call()`, which must be safe to repeat. An error that is not `expected` becomes a message."""
    try:
        service = urls.service_of(url)
        return _patiently(service, call) if service else call()
    except DospaError:
        raise
    except Exception as error:
        if FileNotFoundError in expected and failures.is_missing(error):
            raise FileNotFoundError(url) from None
        if isinstance(error, expected) and not isinstance(error, FileNotFoundError):
            raise
        raise DospaError(f"cannot {verb} {url}: {failures.describe(error)}") from error


def _patiently(service: str, call: Callable[[], Result]) -> Result:
    began, pause = time.monotonic(), _FIRST_PAUSE_SECONDS
    give_up_if_interrupted()
    while True:
        try:
            result = call()
        except DospaError:
            raise
        except Exception as error:
            if failures.is_busy(error) or failures.is_missing(error):
                _answered.add(service)
            is_temporary = failures.is_busy(error) or failures.is_unanswered(error)
            if not (is_temporary and service in _answered and _is_patient.get()):
                raise
            left = began + _PATIENCE_SECONDS - time.monotonic()
            if not _is_past(_given_up.get(service), _CLEANUP_SECONDS):
                raise
            if left <= 0:
                _given_up[service] = time.monotonic()
                raise
            wait = max(pause * random.uniform(0.5, 1), min(failures.retry_after(error), left))
            reason = failures.status_line(error) or "no answer"
        else:
            _answered.add(service)
            _given_up.pop(service, None)
            return result
        if _is_past(began - wait, _NOTICE_SECONDS):
            is_main = threading.current_thread() is threading.main_thread()
            for tell in [announce] if is_main or not _relays else _relays.copy():
                tell(service, reason)
        time.sleep(wait)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _is_past(moment: float | None, seconds: float) -> bool:
    return moment is None or time.monotonic() - moment >= seconds
