"""What surrounds every task on a worker."""

import gc
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from distributed import get_worker

from dospa.cluster.blas import one_blas_thread
from dospa.errors import DospaError
from dospa.kernels.jit import compiling
from dospa.storage import outages


@dataclass(frozen=True)
class Caller:
    """What a task knows of its driver."""

    compile_topic: str
    outage_topic: str
    services: frozenset[str]  # of storage, which are known to exist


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


def guarded(caller: Caller, what: str, function: Callable[..., Any], *args: Any) -> Any:
    """Run a task so that any failure comes back as one message.

    Events tell the caller when it begins to compile, how long that has taken, and of outages.
    """
    worker, before, topic = get_worker(), compiling.seconds, caller.compile_topic
    outages.trust(caller.services)
    relayed = outages.relayed(lambda *outage: worker.log_event(caller.outage_topic, outage))
    compiling.announce = lambda: worker.log_event(topic, None)
    try:
        with one_blas_thread(), relayed:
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
