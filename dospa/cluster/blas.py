"""Holding BLAS and OpenMP to one thread."""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import ThreadpoolController


@functools.lru_cache(maxsize=1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """The loaded BLAS and OpenMP libraries. The slow search is repeated only after an import."""
    return ThreadpoolController()


class _OneBlasThread:
    """The limit is process-wide, so the first task in sets it and the last one out lifts it.

    A later task sets it again if a library may have been loaded since. One dedicated thread sets
    and lifts it, because threadpoolctl ignores calls from any thread but the first that called it.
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
            with libraries.select(user_api="openmp").limit(limits=1):  # OpenMP's is per thread
                yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limited = None
                    self._setter.submit(self._limits.close).result()


# More BLAS threads would compete with the other workers, and change the last bits of results.
one_blas_thread = _OneBlasThread()
