"""What Dask runs in each worker process that dospa starts on this machine."""

import gc
from typing import Any


def dask_setup(worker: Any) -> None:
    # Imports make many objects and little garbage, and tasks make no cycles.
    gc.set_threshold(50_000)


def dask_teardown(worker: Any) -> None:
    gc.freeze()  # the process is about to end, and need not search its libraries for garbage
