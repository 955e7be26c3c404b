"""What surrounds every task on a worker."""

import contextlib
import functools
import gc
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from distributed import get_worker
from threadpoolctl import ThreadpoolController

from dospa.errors import DospaError
from dospa.kernels.jit import compiling


@functools.lru_cache(maxsize=1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """The loaded BLAS and OpenMP libraries. The slow search is repeated only after an import."""
    return ThreadpoolController()


class _OneBlasThread:
    """The limit is process-wide, so the first task in sets it and the last one out lifts it.

    A later task sets it again if a library may have been loaded since. One thread does all of this
    for them, because threadpoolctl ignores any thread but the one that began.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._limits = threading.Lock(), 0, contextlib.ExitStack()
        self._limited: ThreadpoolController | None = None
        self._setter = ThreadPoolExecutor(1)

    def _limit(self, libraries: ThreadpoolController) -> None:
        self._limits.enter_context(libraries.limit(limits=1))
        self._limited = libraries

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if (libraries := _libraries(len(sys.modules))) is not self._limited:
                self._setter.submit(self._limit, libraries).result()
            self._users += 1
        try:
            with libraries.select(user_api="openmp").limit(limits=1):  # this one is for each thread
                yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limited = None
                    self._setter.submit(self._limits.close).result()


# More BLAS threads would compete with the other workers, and change the last bits of results.
one_blas_thread = _OneBlasThread()


def _collected_later(error: DospaError) -> DospaError:
    """Collect garbage, ever less often, until Dask has let go of a task's error.

    Dask's frames tie the task's arguments into a cycle with it. An idle worker never collects, so
    it would keep the memory of a run that is over.
    """
    remaining = weakref.ref(error)

    def collect() -> None:
        pause = 1.0
        while remaining():
            time.sleep(pause)
            gc.collect()
            pause *= 1.5

    threading.Thread(target=collect, daemon=True).start()
    return error


def guarded(topic: str, what: str, function: Callable[..., Any], *args: Any) -> Any:
    """Run a task so that any failure comes back as one message.

    Events on the `topic` say when it begins to compile, and how long that has taken.
    """
    worker, before = get_worker(), compiling.seconds
    compiling.announce = lambda: worker.log_event(topic, None)
    try:
        with one_blas_thread():
            return function(*args)
    except DospaError as error:
        _collected_later(error)
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise _collected_later(DospaError(f"{what} failed: {cause}")) from error
    finally:
        if seconds := compiling.seconds - before:
            worker.log_event(topic, [f"{worker.address} {threading.get_ident()}", seconds])
