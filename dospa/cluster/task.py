"""What surrounds every task on a worker."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from distributed import get_worker
from threadpoolctl import ThreadpoolController

from dospa.errors import DospaError
from dospa.kernels.jit import compiling


@functools.lru_cache(maxsize=1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """The search takes milliseconds, and only an import can bring a new library."""
    return ThreadpoolController()


class _OneBlasThread:
    """The limit is process-wide, so the first thread in sets it and the last one out lifts it.

    A later thread sets it again if a library may have been loaded since.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._limits = threading.Lock(), 0, contextlib.ExitStack()
        self._limited: ThreadpoolController | None = None

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
            if (libraries := _libraries(len(sys.modules))) is not self._limited:
                self._limits.enter_context(libraries.limit(limits=1))
                self._limited = libraries
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limits.close()
                    self._limited = None


# More BLAS threads would compete with the other workers, and change the last bits of results.
one_blas_thread = _OneBlasThread()


def guarded(topic: str, what: str, function: Callable[..., Any], *args: Any) -> Any:
    """Run a task so that any failure comes back as one message.

    Events on the `topic` say when it begins to compile, and how long that has taken.
    """
    worker, before = get_worker(), compiling.seconds
    compiling.announce = lambda: worker.log_event(topic, None)
    try:
        with one_blas_thread():
            return function(*args)
    except DospaError:
        raise
    except Exception as error:
        raise DospaError(f"{what} failed: {type(error).__name__}: {error}") from error
    finally:
        if seconds := compiling.seconds - before:
            worker.log_event(topic, [f"{worker.address} {threading.get_ident()}", seconds])
