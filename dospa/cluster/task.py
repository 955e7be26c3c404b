"""What surrounds every task on a worker."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from threadpoolctl import threadpool_limits

from dospa.errors import DospaError


class _OneBlasThread:
    """The limit is process-wide, so the first thread in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._limit = threadpool_limits(1)
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limit.restore_original_limits()


# More BLAS threads would compete with the other workers, and change the last bits of results.
one_blas_thread = _OneBlasThread()


def guarded(what: str, function: Callable[..., Any], *args: Any) -> Any:
    """Run a task so that any failure comes back as one message."""
    try:
        with one_blas_thread():
            return function(*args)
    except DospaError:
        raise
    except Exception as error:
        raise DospaError(f"{what} failed: {type(error).__name__}: {error}") from error
