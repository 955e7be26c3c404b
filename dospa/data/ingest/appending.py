"""Adding files to an imported store, through its schema. Runs may be reading it meanwhile."""

import hashlib
from collections import deque
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from dospa.cluster.pool import Pool
from dospa.cluster.target import Target
from dospa.data.ingest.content import (
    Content,
    parse_inputs,
    profiles_of,
    schema_problems,
    shuffle_seed,
    sort_inputs,
)
from dospa.data.ingest.inputs import find_inputs
from dospa.data.ingest.parsing import ParsedInput
from dospa.data.ingest.readers.base import Request
from dospa.data.ingest.recipe import ImportRecipe
from dospa.data.ingest.scratch import scratch_folder
from dospa.data.ingest.sorting import ScratchBlocks
from dospa.data.ingest.split import Split
from dospa.data.ingest.survey import MAX_BLOCK_ENTRIES, sparsity_of
from dospa.data.ingest.tasks import open_import_pool
from dospa.data.matrices import converted, stack
from dospa.data.schema.columns import ARRAY, Schema
from dospa.data.schema.encoding import unknown_words
from dospa.data.schema.labels import Classes
from dospa.data.schema.targets import target_problems
from dospa.data.source import BLOCK, Append, Sparsity, count_blocks
from dospa.data.store import writer
from dospa.data.store.reader import NARROW_FEATURES, BlockId, Store
from dospa.display import quoted
from dospa.errors import DospaError
from dospa.progress import Event, Progress, warn
from dospa.storage.folder import Folder
from dospa.storage.lock import locked

_FEW_NEW_CLASSES = 10
_SPARE_ROOM = 1.25  # when a sparse block outgrows its room, so that this stays rare


def append(
    folder: Folder, given: dict[str, Any], recipe: ImportRecipe, target: Target, progress: Progress
) -> None:
    """`given` has the inputs. A recipe's keys for the schema and the test set are not used."""
    if Store.open(folder.url).can_grow:
        raise DospaError(f"{folder} holds generated digits; `dospa generate` extends it")
    if given["test"] is not None:
        raise DospaError("--append adds training examples only; leave out --test")
    with locked(folder) as lock:
        store = writer.replay(Store.open(folder.url).model_copy(update={"folder": lock.folder}))
        info = store.info
        schema = info.input_schema or Schema.of_array(info.n_features)
        keys = {"protocol": "holdout" if info.for_holdout else "prequential"}
        recipe = ImportRecipe.load(
            recipe, **keys, zero_based=recipe.zero_based or schema.zero_based
        )
        request = Request(recipe, "inside", "train", None, (), progress, schema)
        inputs = [i for i in find_inputs(given, folder.url, request) if i.group == "train"]
        with (
            scratch_folder(lock, recipe.scratch, target.cluster is not None) as scratch,
            open_import_pool(target, inputs, scratch, lock, progress) as pool,
        ):
            parsed = parse_inputs(inputs, request, scratch, pool)
            if content := _new_content(parsed, store, schema, recipe, scratch, pool):
                lock.check()
                _write(store, content, pool)


def _widened(schema: Schema, store: Store, inputs: list[ParsedInput]) -> Schema:
    """LIBSVM text states no width, so new indices are new features, as far as their type allows."""
    is_wide = store.info.sparsity and not schema.is_table and schema.kind != "table"
    if not (is_wide and all(source.is_open_ended for source in inputs)):
        return schema
    (column,), width = schema.columns, profiles_of(inputs)[ARRAY].width
    if column.width < width and not column.width <= NARROW_FEATURES < width:
        column = column.model_copy(update={"width": width})
    return Schema.parse(schema.model_dump() | {"columns": [column]})


def _misfits(source: ParsedInput, store: Store, schema: Schema) -> Iterator[str]:
    """What the store has no room for."""
    remedy = "import all the files to a new store"
    for column in (column for column in schema.used if column.role == "number"):
        if profile := source.profiles.get(column.name):
            what = source.name + f", column {quoted(column.name)}" * schema.is_table
            if store.info.dtype == "uint8" and not profile.holds_bytes:
                yield f"{what}: the store holds only whole numbers from 0 to 255; {remedy}"
            if profile.width != column.width and (schema.is_table or profile.width > column.width):
                room = ", with room for more by --n-features" * source.is_open_ended
                yield f"{what} has {profile.width:,} features, not {column.width:,}; {remedy}{room}"
    for shape in source.shapes.keys() - {store.info.image_shape} if store.info.image_shape else ():
        yield f"{source.name} has images of {shape}, not {store.info.image_shape}"
    if source.is_weighted and not store.info.weighted:
        yield f"{source.name} has weights, and the store has none; {remedy}"


def _classes(
    inputs: list[ParsedInput],
    store: Store,
    schema: Schema,
    recipe: ImportRecipe,
    progress: Progress,
) -> Classes | None:
    """The old classes and the new, or one error that lists every problem."""
    classes, problems = None, [*inputs[0].problems]
    if known := store.info.classes:
        classes = Classes([i.spellings for i in inputs], schema.decimal or ".", known)
        problems += classes.problems(schema.is_table, are_surely_classes=True)
        new = classes.names[len(known) :]
        rare = [name for name in new if classes.counts[name] == 1]
        if len(rare) > max(_FEW_NEW_CLASSES, len(new) / 2) and not recipe.task:
            problems.append(
                f"from {classes.first_places[rare[0]]} on, the label has {len(rare):,} new values"
                " with one row each; if they really are classes, pass --task classification"
            )
    else:
        problems += target_problems([i.targets for i in inputs], [])
    problems += schema_problems(inputs, schema, recipe, progress)
    problems += (text for source in inputs for text in _misfits(source, store, schema))
    if problems:
        raise DospaError.of_all(problems)
    return classes


def _new_content(
    inputs: list[ParsedInput],
    store: Store,
    schema: Schema,
    recipe: ImportRecipe,
    scratch: Folder,
    pool: Pool,
) -> Content | None:
    """The blocks of those inputs whose rows the store does not have yet."""
    info, schema = store.info, _widened(schema, store, inputs)
    classes = _classes(inputs, store, schema, recipe, pool.progress)
    seed = shuffle_seed(inputs, classes, recipe, pool.progress)
    split = Split(sum(i.length for i in inputs), 0, np.empty(0, np.int64), seed, store.n_train)
    columns = {name: dtype for name, dtype in store.columns.items() if name in ("label", "weight")}
    sparse = bool(info.sparsity)
    blocks = ScratchBlocks(scratch, split, schema, info.dtype, sparse, sparse, columns)
    content = sort_inputs(inputs, classes, blocks, pool, keep=True)
    held, is_new = set(store.inputs), []
    for digest in content.digests:
        is_new.append(digest not in held)
        held.add(digest)
    if old := [source.name for source, new in zip(inputs, is_new, strict=True) if not new]:
        more = f" and {len(old) - 1:,} more" * (len(old) > 1)
        pool.progress(Event(f"Leaving out {old[0]}{more}: the store already has those rows"))
        if not (rest := list(compress(inputs, is_new))):
            return None
        return _new_content(rest, store, schema, recipe, scratch, pool)
    profiles = profiles_of(inputs)
    for column in (column for column in schema.used if column.name in profiles):
        profile = profiles[column.name]
        words = profile.words if column.role == "features" else profile.values or ()
        if notice := unknown_words(column, sorted(words)):
            warn(notice, pool.progress)
    return content


def _sparsity(store: Store, content: Content) -> tuple[Sparsity, np.ndarray]:
    """The new sizes, and the used features with the new ones last."""
    known, entries = store.used_features(), content.blocks.count_entries()
    used = np.append(known, np.setdiff1d(content.used_features, known))
    if store.n_train % BLOCK:
        entries[store.n_train // BLOCK] += store.read("train", store.n_train // BLOCK).x.nnz
    room, most = store.block_entries, int(entries.max())
    if most > room:
        room = max(most, min(int(_SPARE_ROOM * most), MAX_BLOCK_ENTRIES))
    return sparsity_of(room, used), used


def _write_block(shared: tuple[Store, Store, ScratchBlocks], block_id: BlockId) -> None:
    (earlier, store, blocks), (group, block) = shared, block_id
    pieces, info = [], store.info
    if earlier.block_length(group, block) > 0:
        fetched = earlier.fetch(group, block)
        old, order = fetched.gather(earlier.info), fetched.stream_order()
        x = converted(old.in_order(), info.n_features, info.dtype, bool(info.sparsity))
        pieces.append([x, old.label, *([] if fetched.weight is None else [fetched.weight[order]])])
    if earlier.block_length(group, block) < store.block_length(group, block):
        x, columns = blocks.read(block)
        pieces.append([x, *columns])
    x, *columns = map(stack, zip(*pieces, strict=True))
    writer.write_block(store, group, block, x, *columns, earlier=earlier)


def _write(earlier: Store, content: Content, pool: Pool) -> None:
    before, blocks, classes = earlier.info, content.blocks, content.classes
    digest = hashlib.sha256(repr((content.digests, blocks.split.shuffle_seed)).encode())
    record = Append(
        digest=digest.hexdigest()[:16],
        start=earlier.n_train,
        n_classes=len(before.classes),
        sparsity=before.sparsity,
    )
    length, count, schema = (
        earlier.n_train + blocks.split.n_train,
        len(before.appends),
        blocks.schema,
    )
    if classes and (added := classes.names[len(before.classes) :]):
        more = f" and {len(added) - 10:,} more" * (len(added) > 10)
        pool.progress(Event(f"New classes: {', '.join(map(quoted, added[:10]))}{more}"))
        label_type = "str" if schema.label_type == "str" else classes.label_type
        schema = schema.model_copy(update={"label_type": label_type})
    sparsity, used = _sparsity(earlier, content) if before.sparsity else (None, None)
    inputs = *earlier.inputs, *content.digests
    store = earlier.model_copy(update={"n_train": length, "inputs": inputs}).with_info(
        description=before.description.removesuffix(f" + {count} appended")
        + f" + {count + 1} appended",
        classes=content.class_names,
        n_features=blocks.width,
        period=length,
        sparsity=sparsity,
        input_schema=before.input_schema and schema,
        appends=(*before.appends, record),
    )
    changed = store.block_ids
    if store.block_entries == earlier.block_entries:  # or else every block gets the new room
        changed = changed[earlier.n_train // BLOCK : count_blocks(length)]
    what = "writing {0[0]} block {0[1]}".format
    deque(pool.map(_write_block, (earlier, store, blocks), changed, what, "Writing"), 0)
    if used is not None:
        writer.write_used_features(writer.journal_of(store), used)
    writer.commit(store)
    pool.progress(Event(f"Appended {blocks.split.n_train:,} examples"))
