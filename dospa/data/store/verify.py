"""Checking a store's files."""

from functools import partial

from dospa.cluster.open_pool import open_pool
from dospa.cluster.target import Cluster, Target
from dospa.data.sources import checks_to_read
from dospa.data.store import writer
from dospa.data.store.reader import BlockId, Store
from dospa.progress import Event, Progress, ignore
from dospa.settings import PathLike


def _damage(store: Store, block_id: BlockId) -> str | None:
    return store.damage(*block_id)


def verify(
    store: PathLike,
    *,
    cluster: Cluster = None,
    workers: int | None = None,
    progress: Progress = ignore,
) -> list[str]:
    """Check every file of a store against its checksums.

    Args:
        store: The path or URL of the store.
        cluster: A `distributed.Client`, a scheduler's address or file, or a `.toml` profile.
        workers: How many local workers to start, in place of a `cluster`. By default, up to one
            for each core.
        progress: A function that is called with each progress event.

    Returns:
        One message for each fault. The list is empty if the store is sound.
    """
    opened = Store.open(store, unfinished_too=True)
    block_ids = opened.block_ids
    faults, done = {}, 0
    with open_pool(
        Target(cluster, workers), len(block_ids), partial(checks_to_read, opened), progress
    ) as pool:
        results = pool.map(_damage, opened, block_ids, "verifying {0[0]} block {0[1]}".format)
        for block_id, fault in results:
            faults[block_id], done = fault, done + opened.block_length(*block_id)
            progress(Event("Verifying", done, opened.n_train + opened.n_test))
    unfinished = [] if opened.complete else [f"{opened.folder} is unfinished; {opened.remedy}"]
    blocks = [fault for block_id in block_ids if (fault := faults[block_id])]
    return unfinished + writer.metadata_damage(opened) + blocks
