"""Writing INFIMNIST into a store, a block a task."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

from dospa.claim import Claim, claimed
from dospa.cluster.connect import Cluster, Target
from dospa.cluster.pool import Pool, open_pool
from dospa.data import store_writer
from dospa.data.infimnist import Generator, Infimnist
from dospa.data.shards import Compression
from dospa.data.store import Place, Store
from dospa.errors import DospaError
from dospa.experiment import checks
from dospa.folder import Folder, PathLike
from dospa.kernels.infimnist import N_TEST
from dospa.progress import Event, Progress, ignore
from dospa.settings import Count, Location, Settings

BYTES_PER_DIGIT = {"zstd": 210, "lz4": 280}
MOST_STORED_EXAMPLES = 10**10


class Recipe(Settings):
    """A generated store. What is left out follows the store that is already there, if any."""

    out: Location | None = None
    examples: Count | None = None
    generator: Generator | None = None
    compression: Compression | None = None


def plan_store(folder: Folder, recipe: Recipe) -> Store:
    """The store that the recipe makes of this folder. It never shrinks one. Writes nothing."""
    existing = Store.find(folder)
    if existing is None:
        if not folder.is_unused():
            raise DospaError(f"{folder} exists and is not a dospa store; choose another place")
        if recipe.examples is None:
            raise DospaError("say how many examples to generate, as in --examples 2M")
        info = Infimnist(recipe.generator or Generator()).info
        store = Store(folder, info, recipe.examples, N_TEST, recipe.compression or "zstd")
    else:
        info = Infimnist(recipe.generator).info if recipe.generator else existing.info
        if existing.info.generator is None or info.identity != existing.info.identity:
            raise DospaError(f"{folder} holds other data: {existing.info.description}")
        if recipe.compression not in (None, existing.compression):
            raise DospaError(f"{folder} is compressed with {existing.compression}")
        length = max(existing.n_train, recipe.examples or 0)
        is_whole = existing.complete and length == existing.n_train
        store = replace(existing, info=info, n_train=length, complete=is_whole)
    if store.n_train > MOST_STORED_EXAMPLES:
        raise DospaError("a store holds at most 1e10 examples; --data infimnist needs no store")
    return store


def require_disk(store: Store) -> None:
    """Refuse at once a new store that cannot fit."""
    if store.folder.is_local and not store.folder.exists("zarr.json"):
        needed = store.n_train * BYTES_PER_DIGIT[store.compression]
        nearest = next(filter(Path.exists, Path(store.folder.path("_")).parents))
        free = shutil.disk_usage(nearest).free
        if needed > free:
            raise DospaError(
                f"not enough space on the disk: {store.folder} needs about {needed / 1e6:,.0f} MB,"
                f" and {free / 1e6:,.0f} MB are free; --data infimnist needs no store"
            )


def source_of(store: Store) -> Infimnist:
    source = Infimnist(Generator.parse(store.info.generator or {}))
    if source.info.identity != store.info.identity:
        raise DospaError(f"the deformation files have changed since {store.folder} was generated")
    return source


def _write_unless_sound(job: tuple[Store, Infimnist, bool], place: Place) -> bool:
    (store, source, is_new), (group, block) = job, place
    if not is_new and store.damage(group, block) is None:
        return False
    examples = source.read(group, block, lambda _, position: position < store.length(group))
    store_writer.write_block(store, group, block, examples.x, examples.label)
    return True


def fill_store(store: Store, pool: Pool, claim: Claim) -> None:
    """Write the blocks that are missing or damaged, and only those."""
    is_new = Store.find(store.folder) is None
    if not store.complete:
        store_writer.begin(store)
    job, what = (store, source_of(store), is_new), "generating {0[0]} block {0[1]}".format
    done = written = 0
    pool.progress(Event("Generating", 0, store.n_train))
    for (group, block), wrote in pool.map(_write_unless_sound, job, store.places, what):
        done += store.block_length(group, block) * (group == "train")
        written += wrote
        pool.progress(Event("Generating", done, store.n_train))
    if not is_new:
        pool.progress(Event(f"Wrote {written} of {len(store.places)} blocks; the rest were sound"))
    if not store.complete or store_writer.metadata_damage(store):
        claim.check()
        store_writer.finish(store)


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
    """Write the first `examples` INFIMNIST digits, and the MNIST test set, to the store `out`.

    On an existing store this finishes, extends or repairs it. `official` is the folder of the
    authors' deformation files. The arguments override the `recipe`. `cluster` is a
    `distributed.Client`, a scheduler's address or file, or a profile; without it, `workers` local
    processes are started. Returns the store's absolute path or URL.
    """
    generator = {"official": official} if official else None
    recipe = Recipe.load(recipe, out=out, examples=examples, generator=generator)
    if recipe.out is None:
        raise DospaError("say where the store goes, as in --out digits.zarr")
    target, folder = Target(cluster, workers), Folder.at(recipe.out)
    require_disk(plan_store(folder, recipe))
    with claimed(folder) as claim:
        store = plan_store(folder, recipe)
        needs = partial(checks.to_generate, source_of(store), claim)
        with open_pool(target, len(store.places), needs, progress) as pool:
            fill_store(store, pool, claim)
    return folder.url
