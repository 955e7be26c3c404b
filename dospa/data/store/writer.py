"""Writing a store in three steps: `begin`, `write_block` from anywhere in any order, `finish`.

A finished store grows through a journal. Blocks past its end are written in place, and those that
change go to the journal. `commit` then makes the journal count, and `replay` copies it over.
"""

import contextlib
import json
from typing import Any

import numpy as np

from dospa.data.matrices import Matrix
from dospa.data.source import BLOCK, CHUNK, GROUPS, Group, count_blocks
from dospa.data.store import shards
from dospa.data.store.reader import USED_FEATURES, BlockReader, DamageError, Store, file_name
from dospa.data.store.shards import CHUNKS_PER_BLOCK
from dospa.storage import formats
from dospa.storage.folder import JOURNAL
from dospa.storage.zarr_files import zarr_files

_ROOT_CRC = "root_crc32c"


def _attributes(store: Store) -> dict[str, Any]:
    return {
        **formats.stamp("store"),
        "source": store.info.description,
        "complete": store.complete,
        "n_train": store.n_train,
        "n_test": store.n_test,
        "compression": store.compression,
        "inputs": store.inputs,
        "data": store.info.model_dump(mode="json"),
    }


def begin(store: Store) -> None:
    """Mark the store unfinished, and hide its arrays: Zarr would read missing blocks as zeros."""
    attributes = _attributes(store.model_copy(update={"complete": False}))
    root = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    store.folder.write_json("zarr.json", root)
    for node in (*GROUPS, *(f"{group}/{array}" for group in GROUPS for array in store.sharded)):
        store.folder.remove(f"{node}/zarr.json")


def remove_arrays(store: Store) -> None:
    """Empty an unfinished store before other data is written, which may have another layout."""
    arrays = [*store.columns, *store.sharded]
    names = [file_name(g, a, block) for g, block in store.block_ids for a in ("manifest", *arrays)]
    names += [f"{group}/{array}/zarr.json" for group in GROUPS for array in arrays]
    for name in [*names, USED_FEATURES, "used_features/zarr.json"]:
        store.folder.remove(name)


def finished_length(store: Store) -> int:
    """The training examples that the store had when it was last complete, or 0."""
    if store.complete:
        return (store.pending() or store).n_train
    labels = store.folder.read_json("train/label/zarr.json")  # `begin` leaves this file
    return labels["shape"][0] if labels else 0


def write_block(
    store: Store,
    group: Group,
    block: int,
    x: Matrix,
    label: np.ndarray,
    weight: Any = None,
    *,
    earlier: Store | None = None,
) -> None:
    """Write one block, given in stream order. Sorting by class lets readers skip classes.

    A block that the `earlier` store has too goes to the journal.
    """
    order = np.argsort(label, kind="stable") if store.info.classes else np.arange(len(label))
    if earlier and (group, block) in earlier.block_ids:
        store = journal_of(store)
        # The earlier rows keep their places, so any mix of old and new files reads alike in Zarr.
        with contextlib.suppress(DamageError):
            kept = BlockReader(earlier, group, block).position % BLOCK
            order = np.append(kept, order[order >= len(kept)])
    compression = store.compression
    columns = {"label": label[order], "position": order + block * BLOCK}
    if store.info.weighted:
        columns["weight"] = weight[order]
    if store.info.sparsity:
        x, size = x[order], store.block_entries // CHUNKS_PER_BLOCK
        columns["row_end"] = x.indptr[1:].astype(np.int64) + block * store.block_entries
        sharded = {}
        for array, dtype in store.sharded.items():
            values = getattr(x, array).astype(dtype, copy=False)
            slices = (values[first : first + size] for first in range(0, x.nnz, size))
            sharded[array] = [shards.encode_entries(run, size, compression) for run in slices]
    else:
        slices = (x[order[first : first + CHUNK]] for first in range(0, len(order), CHUNK))
        sharded = {"x": [shards.encode_chunk(rows, CHUNK, compression) for rows in slices]}

    files = {
        array: shards.encode_chunk(columns[array].astype(dtype), BLOCK, compression)
        for array, dtype in store.columns.items()
    }
    crcs = [store.stamp(group, block), *map(shards.seal_of, files.values())]
    for array, chunks in sharded.items():
        index = shards.encode_index(chunks)
        files[array] = b"".join([*chunks, index])
        crcs += [*map(shards.seal_of, (index, *chunks)), *[0] * (CHUNKS_PER_BLOCK - len(chunks))]
    files["manifest"] = shards.seal(np.array(crcs, "<u4").tobytes())
    for array, content in files.items():
        store.folder.write(file_name(group, array, block), content, bool(earlier))


def write_used_features(store: Store, used: np.ndarray) -> None:
    store.folder.write(USED_FEATURES, shards.seal(used.astype("<i4").tobytes()), durable=True)


def journal_of(store: Store) -> Store:
    return store.model_copy(update={"folder": store.folder / JOURNAL})


def commit(store: Store) -> None:
    """Make a finished store as long as this one, whose blocks are written."""
    begin(journal_of(store))
    replay(store)


def replay(store: Store) -> Store:
    """Carry out the journal if it was committed, and remove it. Gives the store as it then is."""
    journal = store.folder / JOURNAL
    if pending := store.pending():
        for name in journal.files():
            if "/c/" in name and not name.endswith(".partial"):
                store.folder.write(name, journal.read(name), durable=True)
        store = pending.model_copy(update={"folder": store.folder, "complete": True})
        finish(store)
        journal.remove("zarr.json")
    journal.remove_tree()
    return store


def finish(store: Store) -> None:
    """Publish the arrays. One last write consolidates the metadata and marks it complete."""
    store = store.model_copy(update={"complete": True})
    files = zarr_files(lambda target: _describe_arrays(store, target))
    root = json.loads(files.pop("zarr.json"))
    root["attributes"]["metadata_crc32c"] = {
        name: shards.crc(files[name]) for name in sorted(files)
    }
    root["attributes"][_ROOT_CRC] = _root_crc(root)
    for name, content in files.items():
        store.folder.write(name, content)
    store.folder.remove_partial_files()
    store.folder.write_json("zarr.json", root)


def _root_crc(root: dict[str, Any]) -> int:
    """A CRC of the consolidated metadata, which other readers trust and dospa never reads."""
    attributes = {key: value for key, value in root["attributes"].items() if key != _ROOT_CRC}
    return shards.crc(json.dumps(root | {"attributes": attributes}, sort_keys=True).encode())


def metadata_damage(store: Store) -> list[str]:
    """What is wrong with the files that `finish` wrote."""
    if not store.complete or store.pending():
        return []
    root = store.folder.read_json("zarr.json") or {"attributes": {}}
    if root["attributes"].get(_ROOT_CRC) != _root_crc(root):
        return [f"{store.folder.path('zarr.json')} is altered; {store.remedy}"]
    problems = []
    for name, crc in root["attributes"]["metadata_crc32c"].items():
        (content,) = store.folder.read_ranges([(name, 0, None)])
        if content is None or shards.crc(content) != crc:
            problems.append(f"{store.folder.path(name)} is missing or altered; {store.remedy}")
    try:
        if store.info.sparsity:
            store.used_features()
    except DamageError as error:
        problems.append(str(error))
    return problems


def _describe_arrays(store: Store, target: Any) -> None:
    import zarr  # workers never need Zarr

    info, codecs = store.info, shards.zarr_codecs(store.compression)
    root = zarr.create_group(target, attributes=_attributes(store))
    column_codecs = shards.zarr_codecs(store.compression, is_column=True)
    if info.sparsity:
        shape = (info.sparsity.used_features,)
        layout: dict[str, Any] = {"compressors": codecs[-1:], "dimension_names": ("used_feature",)}
        root.create_array("used_features", shape=shape, chunks=shape, dtype="int32", **layout)
    manifests = root.create_group("receipts")
    attributes = {
        "format_version": formats.VERSIONS["store"],
        "source": info.description,
        "row_order": "grouped by class within each block; `position` gives the stream order",
    }
    for name in GROUPS:
        group, length = root.create_group(name, attributes=attributes), store.length(name)
        if entries := store.block_entries:
            group.attrs["shape"] = [length, info.n_features]
            layout = {"shape": (count_blocks(length) * entries,), "shards": (entries,)}
            layout |= {"chunks": (entries // CHUNKS_PER_BLOCK,), "compressors": column_codecs}
            layout |= {"dimension_names": ("entry",)}
        else:
            layout = {"shape": (length, info.n_features), "shards": (BLOCK, info.n_features)}
            layout |= {"chunks": (CHUNK, info.n_features), "compressors": codecs}
            layout |= {"dimension_names": ("example", "feature")}
        for array, dtype in store.sharded.items():
            group.create_array(array, dtype=dtype, **layout)
        for column, dtype in store.columns.items():
            group.create_array(
                column,
                shape=(length,),
                chunks=(BLOCK,),
                dtype=dtype,
                compressors=column_codecs,
                dimension_names=("example",),
            )
        names = group.create_array(
            "class_name", shape=(len(info.classes),), dtype=str, dimension_names=("class",)
        )
        names[:] = np.array(info.classes, object)
        manifests.create_array(
            name,
            shape=(count_blocks(length), store.manifest_length),
            chunks=(1, store.manifest_length),
            dtype="uint32",
            compressors=codecs[-1:],
            dimension_names=(f"{name}_block", "item"),
        )
