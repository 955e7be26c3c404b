"""Putting off Ctrl-C during a step that must not stop halfway, such as starting a cluster."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from multiprocessing import resource_tracker
from typing import Any
from unittest import mock


@contextlib.contextmanager
def interrupts_deferred() -> Iterator[None]:
    """The first interrupt takes effect at the end. A second acts at once, in case of a hang."""
    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    ours = [number for number in numbers if signal.getsignal(number) is signal.default_int_handler]
    interrupted = False

    def note(*_: Any) -> None:
        nonlocal interrupted
        if interrupted:
            raise KeyboardInterrupt
        interrupted = True

    for number in ours:
        signal.signal(number, note)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.default_int_handler)
        if interrupted:
            raise KeyboardInterrupt


@contextlib.contextmanager
def interrupts_blocked() -> Iterator[None]:
    """Workers inherit this mask, so Ctrl-C reaches only the driver, which saves their state."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    # The resource tracker starts first, because starting it lifts the mask. It is silenced, or it
    # would warn of the semaphore that Blosc leaves in a killed worker.
    with mock.patch.dict(os.environ, PYTHONWARNINGS="ignore:resource_tracker"):
        resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
