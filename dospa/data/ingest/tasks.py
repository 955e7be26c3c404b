"""Where the steps of an import run: on a cluster, or in this process if they are small."""

import multiprocessing
from contextlib import AbstractContextManager, closing
from functools import partial

from dospa.cluster.open_pool import open_pool
from dospa.cluster.pool import Pool
from dospa.cluster.preflight import Check
from dospa.cluster.target import Target
from dospa.data.ingest.inputs import Input
from dospa.data.store.generate import check_to_see, require_visible
from dospa.progress import Progress
from dospa.storage.folder import Folder
from dospa.storage.lock import Lock

# One process imports this much in about the time that local workers take to start.
_WORTH_A_CLUSTER_BYTES = 2**28


def open_import_pool(
    target: Target, inputs: list[Input], scratch: Folder, lock: Lock, progress: Progress
) -> AbstractContextManager[Pool]:
    size = sum(source.data.range_bytes for source in inputs if source.is_files)
    is_large = size >= _WORTH_A_CLUSTER_BYTES and not multiprocessing.current_process().daemon
    if target == Target() and not is_large:
        return closing(Pool(1, progress))
    scratch.write(lock.name, b"")
    checks: list[Check] = [check_to_see(lock), partial(require_visible, scratch, lock.name)]
    return open_pool(target, max(len(inputs), size // 2**26), lambda: checks, progress)
