"""What every launcher returns, and how its errors are reported."""

import contextlib
import math
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from dospa.cluster.interrupts import interrupts_deferred
from dospa.errors import DospaError

# Cloud machines cost money, so a run ends if it has had no worker for this long.
CLOUD_PATIENCE_SECONDS = 900.0
_ASKING_SECONDS, _QUIET_SECONDS = 2.0, 60.0


class Launch:
    """A running cluster. `why_missing` gives a reason for absent workers, if one is known."""

    def __init__(
        self,
        cluster: Any,
        wanted: int | None,
        why_missing: Callable[[], str | None],
        patience_seconds: float = math.inf,
    ) -> None:
        self.cluster, self._wanted, self._why_missing = cluster, wanted, why_missing
        self._patience_seconds, self._reason = patience_seconds, ""
        self._started = self._had_workers_at = self._due = time.monotonic()

    def shortfall(self, present: int) -> str | None:
        """Why workers are missing, if the reason is new. Raises after too long with no worker."""
        now = time.monotonic()
        if present:
            self._had_workers_at = now
        elif now - self._had_workers_at > self._patience_seconds:
            minutes = self._patience_seconds / 60
            raise DospaError(
                f"there has been no usable worker for {minutes:.0f} minutes: {self._reason}"
            )
        if present >= (self._wanted or 0) or now < self._due:
            return None
        self._due, reason = now + _ASKING_SECONDS, self._why_missing()
        if reason is None and now - self._started > _QUIET_SECONDS:
            reason = "they are still queued or starting"
        if reason in (None, self._reason):
            return None
        self._due, self._reason = now + _QUIET_SECONDS, str(reason)
        return f"{present} of {self._wanted} workers have joined so far. The others: {reason}"


def unique_name(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


@contextlib.contextmanager
def starting(manager: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each manager has its own exceptions
        raise DospaError(f"cannot start {manager}: {error}") from error


@contextlib.contextmanager
def removing(manager: str, advice: str) -> Iterator[contextlib.ExitStack]:
    """Steps that undo a launch. All run at the end, and one Ctrl-C does not stop them."""
    steps = contextlib.ExitStack()
    try:
        yield steps
    finally:
        failure = None
        try:
            with interrupts_deferred():
                try:
                    steps.close()
                except Exception as error:  # each manager has its own exceptions
                    failure = error
        finally:
            if failure:  # it replaces any other error or Ctrl-C, as the machines may cost money
                cause = f"{type(failure).__name__}: {failure}"
                raise DospaError(f"cannot shut down {manager}: {cause}; {advice}") from failure
