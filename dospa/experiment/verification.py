"""Checking a store's files, and a run's certificates."""

from functools import partial

from dospa.cluster.connect import Cluster, Target
from dospa.cluster.pool import open_pool
from dospa.data import store_writer
from dospa.data.source import BLOCK
from dospa.data.store import Place, Store
from dospa.errors import DospaError
from dospa.experiment import certificates, checks
from dospa.experiment.run_folder import RunFolder
from dospa.folder import PathLike
from dospa.progress import Event, Progress, ignore


def _damage(store: Store, place: Place) -> str | None:
    return store.damage(*place)


def verify(
    store: PathLike,
    *,
    cluster: Cluster = None,
    workers: int | None = None,
    progress: Progress = ignore,
) -> list[str]:
    """Check every file of a store. Returns one message for each fault: none if it is sound."""
    opened = Store.open(store, unfinished_too=True)
    places = opened.places
    faults = {}
    with open_pool(
        Target(cluster, workers), len(places), partial(checks.to_read, opened), progress
    ) as pool:
        results = pool.map(_damage, opened, places, "verifying {0[0]} block {0[1]}".format)
        for done, (place, fault) in enumerate(results, 1):
            faults[place] = fault
            progress(Event("Verifying", done * BLOCK, len(places) * BLOCK))
    unfinished = [] if opened.complete else [f"{opened.folder} is unfinished; {opened.remedy}"]
    blocks = [fault for place in places if (fault := faults[place])]
    return unfinished + store_writer.metadata_damage(opened) + blocks


def check_certificates(run: PathLike) -> dict[str, bool]:
    """Check each certificate that a run found, again from the data. Maps pairs to the verdicts."""
    folder, record = RunFolder.open(run)
    if not record.spec["certificates"]:
        raise DospaError(
            f"{folder.folder} has no certificates to check; run it with --certificates"
        )
    stream, classes = record.stream(), record.data.classes
    found = {pair: c for pair, c in certificates.load(folder.folder).items() if c.positions}
    return {
        f"{classes[i]}-{classes[j]}": certificates.holds(stream, c) for (i, j), c in found.items()
    }
