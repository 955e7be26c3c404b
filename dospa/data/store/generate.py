"""Writing INFIMNIST into a store, with one task for each block."""

import shutil
from functools import partial
from pathlib import Path

from dospa.cluster.open_pool import open_pool
from dospa.cluster.pool import Pool
from dospa.cluster.preflight import Check
from dospa.cluster.target import Cluster, Target
from dospa.data.infimnist.generator import Generator, Infimnist
from dospa.data.source import BLOCK, DataInfo, Source, within
from dospa.data.sources import reopen
from dospa.data.store import writer
from dospa.data.store.reader import SHARING_ADVICE, BlockId, Store
from dospa.data.store.shards import Compression
from dospa.errors import DospaError
from dospa.kernels.infimnist import N_TEST
from dospa.progress import Event, Progress, ignore
from dospa.settings import Count, Location, PathLike, Settings
from dospa.storage.folder import Folder
from dospa.storage.lock import Lock, locked

BYTES_PER_DIGIT = {"zstd": 210, "lz4": 315}
MAX_STORED_EXAMPLES = 10**10


class Recipe(Settings):
    """What `generate` writes. A recipe in TOML has the same keys.

    A key that is left out follows the store that is already at `out`, if there is one.

    Attributes:
        out: The path or URL of the store.
        examples: The number of training digits, as in `2000000` or `"2M"`.
        generator: A table of options for the deformations. It has `strength` (0.7 pixels),
            `smoothness` (4 pixels) and `seed` (0), or else `official`, the folder of the INFIMNIST
            authors' files.
        compression: `"lz4"`, the default, or `"zstd"`, which is smaller and slower to read.
    """

    out: Location | None = None
    examples: Count | None = None
    generator: Generator | None = None
    compression: Compression | None = None


def _existing(folder: Folder, info: DataInfo | None) -> Store | None:
    """The generated store in the folder, or None if the folder is empty. Refuse anything else."""
    store = Store.find(folder)
    if store is None and not folder.is_unused():
        raise DospaError(f"{folder} exists and is not a dospa store; choose another place")
    if store and not (store.can_grow and (info or store.info).identity == store.info.identity):
        raise DospaError(f"{folder} holds other data: {store.info.description}")
    return store


def plan_store(folder: Folder, recipe: Recipe) -> Store:
    """The store that the recipe would make, never shorter than an existing one. Writes nothing."""
    generator = recipe.generator
    info = Infimnist(**generator.model_dump() if generator else {}).info
    existing = _existing(folder, info if generator else None)
    if existing is None:
        if recipe.examples is None:
            raise DospaError("say how many examples to generate, as in --examples 2M")
        store = Store(folder=folder, data=info, n_train=recipe.examples, n_test=N_TEST)
        store = store.model_copy(update={"compression": recipe.compression or store.compression})
    else:
        info = info if generator else existing.info
        if recipe.compression not in (None, existing.compression):
            raise DospaError(f"{folder} is compressed with {existing.compression}")
        length = max(writer.finished_length(existing), recipe.examples or 0) or existing.n_train
        is_whole = existing.complete and length == existing.n_train
        store = existing.model_copy(update={"data": info, "n_train": length, "complete": is_whole})
    if store.n_train > MAX_STORED_EXAMPLES:
        raise DospaError("a store holds at most 1e10 examples; --data infimnist needs no store")
    return store


def bytes_to_write(store: Store) -> int:
    """An estimate, for the blocks that are not there yet."""
    written = BLOCK * len((store.folder / "train/label/c").names())
    return max(0, store.n_train - written) * BYTES_PER_DIGIT[store.compression]


def require_disk(store: Store) -> None:
    """Refuse at once a store that cannot fit."""
    if store.folder.is_local:
        nearest = next(filter(Path.exists, Path(store.folder.path("_")).parents))
        needed, free = bytes_to_write(store), shutil.disk_usage(nearest).free
        if needed > free:
            raise DospaError(
                f"not enough space on the disk: {store.folder} needs about {needed / 1e6:,.0f} MB,"
                f" and {free / 1e6:,.0f} MB are free; ask for fewer --examples,"
                " or use --data infimnist, which needs no store"
            )


def checks_to_generate(store: Store, lock: Lock) -> list[Check]:
    return [check_to_see(lock), reopen(store.info, None).worker_check()]


def check_to_see(lock: Lock) -> Check:
    """The lock file proves that a worker's folder is the driver's, and not one of the same name."""
    return partial(require_visible, lock.folder, "zarr.json" if lock.refusal else lock.name)


def require_visible(folder: Folder, name: str) -> None:
    if not folder.exists(name):
        raise DospaError(f"it cannot see {folder}; {SHARING_ADVICE}")


def _write_unless_intact(shared: tuple[Store, Source, Store | None], block_id: BlockId) -> bool:
    (store, source, existing), (group, block) = shared, block_id
    had = existing.block_length(*block_id) if existing and existing.complete else 0
    grows = 0 < had < store.block_length(*block_id)
    if existing and not grows and store.damage(group, block) is None:
        return False
    examples = source.read(group, block, within(range(store.length(group))))
    writer.write_block(
        store, group, block, examples.x, examples.label, earlier=existing if grows else None
    )
    return True


def fill_store(store: Store, pool: Pool, lock: Lock) -> None:
    """Write the blocks that are missing or damaged. A finished store stays readable meanwhile."""
    store = store.model_copy(update={"folder": lock.guard(store.folder)})
    # Check the folder again, as it may have changed while the workers started.
    existing = _existing(store.folder, store.info)
    if existing and existing.complete:
        existing = writer.replay(existing)
    else:
        writer.begin(store)
    shared, block_ids = (store, reopen(store.info, None), existing), store.block_ids
    done = written = 0
    pool.progress(Event("Generating", 0, store.n_train))
    what = "generating {0[0]} block {0[1]}".format
    for (group, block), wrote in pool.map(_write_unless_intact, shared, block_ids, what):
        done += store.block_length(group, block) * (group == "train")
        written += wrote
        pool.progress(Event("Generating", done, store.n_train))
    if not store.complete or writer.metadata_damage(store):
        lock.check()
        (writer.commit if existing and existing.complete else writer.finish)(store)
    if existing:
        pool.progress(Event(f"Wrote {written} of {len(block_ids)} blocks; the rest were sound"))


def generate(
    out: PathLike | None = None,
    examples: int | str | None = None,
    *,
    recipe: Recipe | PathLike | None = None,
    official: PathLike | None = None,
    cluster: Cluster = None,
    workers: int | None = None,
    progress: Progress = ignore,
) -> str:
    """Write the first INFIMNIST digits, and the MNIST test set, to a store.

    An existing store is finished, extended or repaired, and is never shortened. The arguments
    override the `recipe`.

    Args:
        out: The path or URL of the store.
        examples: The number of training digits, as in `2000000` or `"2M"`.
        recipe: A `Recipe`, or the path of a TOML file with its keys.
        official: The folder of the INFIMNIST authors' deformation files. Without it, a new store
            gets dospa's own deformations.
        cluster: A `distributed.Client`, a scheduler's address or file, or a `.toml` profile.
        workers: How many local workers to start, in place of a `cluster`. By default, up to one
            for each core.
        progress: A function that is called with each progress event.

    Returns:
        The store's absolute path or URL.
    """
    generator = {"official": official} if official else None
    recipe = Recipe.load(recipe, out=out, examples=examples, generator=generator)
    if recipe.out is None:
        raise DospaError("say where the store goes, as in --out digits.zarr")
    target, folder = Target(cluster, workers), Folder.at(recipe.out)
    require_disk(store := plan_store(folder, recipe))
    with locked(folder, may_be_read_only=store.complete) as lock:
        store = plan_store(folder, recipe)
        needs = partial(checks_to_generate, store, lock)
        with open_pool(target, len(store.block_ids), needs, progress) as pool:
            fill_store(store, pool, lock)
    return folder.url
