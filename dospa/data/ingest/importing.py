"""Making a store from people's own files or arrays."""

from collections import deque
from dataclasses import replace
from typing import Any

from dospa.cluster.pool import Pool
from dospa.cluster.target import Cluster, Target
from dospa.data.ingest.appending import append
from dospa.data.ingest.content import Content, arrange, parse_inputs
from dospa.data.ingest.inputs import Input, describe_inputs, find_inputs
from dospa.data.ingest.parsing import ParsedInput
from dospa.data.ingest.readers.base import Request
from dospa.data.ingest.readers.libsvm import ZeroIndexError
from dospa.data.ingest.recipe import ImportRecipe
from dospa.data.ingest.scratch import scratch_folder
from dospa.data.ingest.sorting import ScratchBlocks
from dospa.data.ingest.survey import doubts, sparsity_of, survey
from dospa.data.ingest.tasks import open_import_pool
from dospa.data.schema.inference import infer_kind
from dospa.data.source import DataInfo
from dospa.data.store import writer
from dospa.data.store.reader import Store
from dospa.errors import DospaError
from dospa.progress import Event, Progress, ignore, warn
from dospa.settings import PathLike
from dospa.storage.folder import Folder
from dospa.storage.lock import Lock, locked


def import_data(
    out: PathLike | None = None,
    train: Any = None,
    train_labels: Any = None,
    test: Any = None,
    test_labels: Any = None,
    *,
    train_weights: Any = None,
    recipe: ImportRecipe | PathLike | None = None,
    cluster: Cluster = None,
    workers: int | None = None,
    progress: Progress = ignore,
    **keys: Any,
) -> str:
    """Write labelled examples from files or arrays to a store, in bounded memory.

    An input is a file, a folder, a glob, or a list of those. It may also be a pandas or Dask frame,
    a NumPy, SciPy, Dask or xarray array whose first axis runs over examples, or an iterable of
    `(X, y)` chunks.

    The arguments override the `recipe`, as in
    `import_data("own.zarr", "own.csv", label="species")`. With `append=True`, the examples join
    the store that is there.

    Args:
        out: The path or URL of the store.
        train: The input with the training examples.
        train_labels: Their labels, if `train` does not hold them.
        test: The input with the test examples. Without any, a seeded share of `train` is held out.
        test_labels: Their labels, if `test` does not hold them.
        train_weights: The training examples' weights, given like `train_labels`.
        recipe: An `ImportRecipe`, or the path of a TOML file with its keys.
        cluster: A `distributed.Client`, a scheduler's address or file, or a `.toml` profile.
        workers: How many local workers to start, in place of a `cluster`. With neither, local
            workers are started only if the files are large.
        progress: A function that is called with each progress event.
        **keys: Any other fields of `ImportRecipe`.

    Returns:
        The store's absolute path or URL.
    """
    given = {"train": train, "train_labels": train_labels, "test": test, "test_labels": test_labels}
    given["train_weights"] = train_weights
    recipe, target = ImportRecipe.load(recipe, out=out, **keys), Target(cluster, workers)
    given = {key: getattr(recipe, key) if value is None else value for key, value in given.items()}
    if recipe.out is None:
        raise DospaError("say where the store goes, as in --out own.zarr")
    if given["train"] is None:
        raise DospaError("say what to import, as in --train own.csv")
    if given["test"] is None and given["test_labels"] is not None:
        raise DospaError("--test-labels needs --test")
    if recipe.protocol == "prequential" and recipe.missing == "mean":
        raise DospaError("--missing mean would look ahead, which the prequential protocol forbids")
    folder = Folder.at(recipe.out)
    if recipe.append:
        append(folder, given, recipe, target, progress)
        return folder.url
    request = Request(recipe, "inside", "train", recipe.stated_features(), (), progress)
    inputs = find_inputs(given, folder.url, request)
    if inputs[-1].group == "test" and recipe.test_share:
        raise DospaError("--test-share applies only where there is no test data")
    earlier = _replaceable(folder)
    with (
        locked(folder, may_be_read_only=bool(earlier and earlier.complete)) as lock,
        scratch_folder(lock, recipe.scratch, cluster is not None) as scratch,
        open_import_pool(target, inputs, scratch, lock, progress) as pool,
    ):
        parsed, found_zero = _parse(inputs, request, scratch, pool)
        content = arrange(parsed, recipe, scratch, pool)
        zero_based = found_zero or bool(recipe.zero_based)
        info = _describe(content, describe_inputs(given), zero_based, recipe, pool)
        split = content.blocks.split
        store = Store(
            folder=lock.folder,
            data=info,
            n_train=split.n_train,
            n_test=split.n_test,
            compression=recipe.compression,
            inputs=tuple(content.digests),
        )
        _write(store, content, pool, lock)
    return folder.url


def _parse(
    inputs: list[Input], request: Request, scratch: Folder, pool: Pool
) -> tuple[list[ParsedInput], bool]:
    """Also say whether LIBSVM indices turned out to count from 0, which takes a second parse."""
    try:
        return parse_inputs(inputs, request, scratch, pool), False
    except ZeroIndexError as error:
        if request.options.zero_based is not None or not all(i.is_files for i in inputs):
            raise
        request.progress(Event(f"All indices count from 0, as {error.args[0]} shows"))
    options = request.options.model_copy(update={"zero_based": True})
    return parse_inputs(inputs, replace(request, options=options), scratch, pool), True


def _replaceable(folder: Folder, identity: str | None = None) -> Store | None:
    """The store in the folder, if any. Refuse one that is generated, or is complete and differs."""
    existing = Store.find(folder)
    if existing is None:
        if not folder.is_unused():
            raise DospaError(f"{folder} exists and is not a dospa store; choose another --out")
    elif existing.can_grow or (
        existing.complete and identity not in (None, existing.info.identity)
    ):
        raise DospaError(
            f"{folder} holds other data or features: {existing.info.description}; use another --out"
        )
    return existing


def _describe(
    content: Content, names: str, zero_based: bool, recipe: ImportRecipe, pool: Pool
) -> DataInfo:
    blocks, sparsity = content.blocks, None
    if blocks.is_sparse_store:
        sparsity = sparsity_of(int(blocks.count_entries().max()), content.used_features)
    (digest, counts), split, schema = survey(content, pool), blocks.split, blocks.schema
    for warning in doubts(content.classes, counts) if content.classes else ():
        warn(warning, pool.progress)
    notes = [f"{split.n_test:,} held out"] * bool(len(split.held))
    notes += ["shuffled"] * (split.shuffle_seed is not None)
    notes += [f"seed {recipe.seed}"] * bool(notes) + [f"content {digest[:12]}"]
    kind = infer_kind(schema, content.image_shape, blocks.dtype, bool(sparsity))
    label_type = content.classes.label_type if content.classes else "float"
    more = {"kind": kind, "zero_based": zero_based, "label_type": label_type}
    has_means = any(column.note and any(column.fill) for column in schema.used)
    is_rearranged = len(split.held) > 0 or split.shuffle_seed is not None
    return DataInfo(
        identity=f"imported {digest}",
        description=f"{names} ({', '.join(notes)})",
        classes=content.class_names,
        n_features=blocks.width,
        dtype=blocks.dtype,
        image_shape=content.image_shape,
        period=split.n_train,
        sparsity=sparsity,
        input_schema=schema.model_copy(update=more),
        weighted="weight" in blocks.columns,
        for_holdout=recipe.protocol == "holdout" and (has_means or is_rearranged),
    )


def _write_unless_intact(shared: tuple[Store, ScratchBlocks], number: int) -> None:
    store, blocks = shared
    block_id = store.block_ids[number]
    if not store.complete or store.damage(*block_id):
        x, columns = blocks.read(number)
        writer.write_block(store, *block_id, x, *columns)


def _write(store: Store, content: Content, pool: Pool, lock: Lock) -> None:
    existing = _replaceable(store.folder, store.info.identity)
    if existing and (existing.pending() or existing).info.appends:
        pool.progress(Event(f"{store.folder} already holds this data, and rows appended to it"))
        return
    if existing and existing.complete:
        # The store holds the same data. Runs may be reading it, so it is repaired in place.
        shape = store.info.image_shape or existing.info.image_shape
        schema, before = store.info.input_schema, existing.info.input_schema
        assert schema
        schema = schema.model_copy(update={"kind": before and before.kind})  # for resumed runs
        store = existing.with_info(image_shape=shape, input_schema=schema)
        pool.progress(Event(f"{store.folder} already holds this data"))
    else:
        if existing:
            writer.remove_arrays(existing)
        writer.begin(store)
    numbers, shared = range(len(content.blocks)), (store, content.blocks)
    deque(pool.map(_write_unless_intact, shared, numbers, "writing block {}".format, "Writing"), 0)
    if not store.complete or store != existing or writer.metadata_damage(store):
        lock.check()
        if store.info.sparsity:
            writer.write_used_features(store, content.used_features)
        writer.finish(store)
