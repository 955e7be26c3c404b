"""Where the steps of an import run: on a cluster, or in this process if they are small."""

import contextlib
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from dospa.cluster.connect import Target
from dospa.cluster.open_pool import open_pool
from dospa.cluster.pool import Pool
from dospa.cluster.preflight import Check
from dospa.data.ingest.inputs import Input
from dospa.data.store.generate import check_to_see, require_visible
from dospa.progress import Event, Progress
from dospa.storage.folder import Folder
from dospa.storage.lock import Lock

# One process imports this much in about the time that local workers take to start.
_WORTH_A_CLUSTER_BYTES = 2**28


@dataclass(frozen=True)
class Tasks:
    pool: Pool | None
    progress: Progress

    def map(
        self,
        stage: str,
        function: Callable[[Any, Any], Any],
        shared: Any,
        items: Sequence[Any],
        what: Callable[[Any], str],
    ) -> Iterator[tuple[Any, Any]]:
        """As `Pool.map`, with progress."""
        here = ((item, function(shared, item)) for item in items)
        results = self.pool.map(function, shared, items, what) if self.pool else here
        for done, result in enumerate(results, 1):
            self.progress(Event(stage, done, len(items)))
            yield result


@contextlib.contextmanager
def open_tasks(
    target: Target, inputs: list[Input], scratch: Folder, lock: Lock, progress: Progress
) -> Iterator[Tasks]:
    size = sum(source.data.range_bytes for source in inputs if source.is_files)
    is_large = size >= _WORTH_A_CLUSTER_BYTES and not multiprocessing.current_process().daemon
    if target == Target() and not is_large:
        yield Tasks(None, progress)
        return
    scratch.write(lock.name, b"")
    checks: list[Check] = [check_to_see(lock), partial(require_visible, scratch, lock.name)]
    useful = max(len(inputs), size // 2**26)
    with open_pool(target, useful, lambda: checks, progress) as pool:
        yield Tasks(pool, progress)
