"""What Dask's workers tell their driver: that they compile, for how long, and of outages."""

import gc
import threading
import time
import uuid
import weakref
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from distributed import Client, get_worker

from dospa.cluster.task import attempt
from dospa.errors import DospaError
from dospa.kernels.jit import compiling
from dospa.storage import outages


class Notices:
    """The driver's end. Events arrive on Dask's thread, which must not call the user's code."""

    def __init__(self, client: Client) -> None:
        self.topic = f"dospa-{uuid.uuid4().hex}"
        self.is_compiling, self.compile_seconds = False, Counter[str]()  # by thread
        self.outages = deque[tuple[str, str]]()
        client.subscribe_topic(self.topic, self._hear)

    def _hear(self, event: tuple[float, Any]) -> None:
        match event[1]:
            case ["compiling"]:
                self.is_compiling = True
            case ["compiled", thread, seconds]:
                self.compile_seconds[thread] += seconds
            case ["outage", service, reason]:
                self.outages.append((service, reason))


@dataclass(frozen=True)
class Box:
    """Hides a scattered value from Dask, which would take a tuple, a list or a dict apart."""

    value: Any


@dataclass(frozen=True)
class Caller:
    """Wraps each task."""

    topic: str
    services: frozenset[str]  # storage services that have answered

    def __call__(self, what: str, function: Callable[..., Any], *args: Any) -> Any:
        worker, before = get_worker(), compiling.seconds

        def tell(*notice: Any) -> None:
            worker.log_event(self.topic, notice)

        outages.trust(self.services)
        args = tuple(arg.value if isinstance(arg, Box) else arg for arg in args)
        try:
            with outages.relayed(lambda *outage: tell("outage", *outage)):
                return attempt(lambda: tell("compiling"), what, function, *args)
        except DospaError as error:
            _collect_until_gone(error)
            raise
        finally:
            if seconds := compiling.seconds - before:
                tell("compiled", f"{worker.address} {threading.get_ident()}", seconds)


def _collect_until_gone(error: DospaError) -> None:
    """Collect garbage, ever less often, until Dask has let go of a task's error.

    Dask's frames tie the task's arguments into a cycle with it. An idle worker never collects, so
    it would keep the memory of a run that is over.
    """
    remaining = weakref.ref(error)

    def collect() -> None:
        pause = 1.0
        while remaining() or pause < 15:  # other cycles may outlast the error's
            time.sleep(pause)
            gc.collect()
            pause *= 1.5

    threading.Thread(target=collect, daemon=True).start()
