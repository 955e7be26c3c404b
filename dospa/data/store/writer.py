"""Writing a store in three steps: `begin`, `write_block` from anywhere in any order, `finish`."""

import json
from typing import Any

import numpy as np

from dospa.data.source import BLOCK, GROUPS, Group, count_blocks
from dospa.data.store import shards
from dospa.data.store.reader import (
    CHUNK,
    CHUNKS_PER_BLOCK,
    MANIFEST_LENGTH,
    Store,
    file_name,
)
from dospa.storage import formats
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
        "data": store.info.model_dump(mode="json"),
    }


def begin(store: Store) -> None:
    """Mark the store unfinished, and hide its arrays: Zarr would read missing blocks as zeros."""
    attributes = _attributes(store.model_copy(update={"complete": False}))
    root = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    store.folder.write_json("zarr.json", root)
    for node in ("train", "test", "train/x", "test/x"):
        store.folder.remove(f"{node}/zarr.json")


def finished_length(store: Store) -> int:
    """The training examples that the store had when it was last whole, or 0."""
    if store.complete:
        return store.n_train
    labels = store.folder.read_json("train/label/zarr.json")  # `begin` leaves this file
    return labels["shape"][0] if labels else 0


def write_block(store: Store, group: Group, block: int, x: np.ndarray, label: np.ndarray) -> None:
    """Write one block, given in stream order. Sorted by label, a pair reads only its own rows."""
    order = np.argsort(label, kind="stable")
    chunks = [
        shards.encode_chunk(x[order[first : first + CHUNK]], CHUNK, store.compression)
        for first in range(0, len(order), CHUNK)
    ]
    index = shards.encode_index(chunks, CHUNKS_PER_BLOCK)
    labels = shards.encode_chunk(label[order].astype("<i2"), BLOCK, store.compression)
    positions = shards.encode_chunk((order + block * BLOCK).astype("<i8"), BLOCK, store.compression)
    crcs = [store.stamp(group, block), *map(shards.seal_of, (labels, positions, index, *chunks))]
    manifest = np.pad(np.array(crcs, "<u4"), (0, MANIFEST_LENGTH - len(crcs)))
    files = {"x": b"".join([*chunks, index]), "label": labels, "position": positions}
    for array, content in (files | {"manifest": shards.seal(manifest.tobytes())}).items():
        store.folder.write(file_name(group, array, block), content)


def finish(store: Store) -> None:
    """Publish the arrays. One last write consolidates the metadata and marks the store whole."""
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
    """Other readers trust the consolidated metadata, which dospa's own reading never touches."""
    attributes = {key: value for key, value in root["attributes"].items() if key != _ROOT_CRC}
    return shards.crc(json.dumps(root | {"attributes": attributes}, sort_keys=True).encode())


def metadata_damage(store: Store) -> list[str]:
    """What is wrong with the files that `finish` wrote."""
    if not store.complete:
        return []
    root = store.folder.read_json("zarr.json")
    if root["attributes"].get(_ROOT_CRC) != _root_crc(root):
        return [f"{store.folder.path('zarr.json')} is altered; {store.remedy}"]
    problems = []
    for name, crc in root["attributes"]["metadata_crc32c"].items():
        if not store.folder.exists(name) or shards.crc(store.folder.read(name)) != crc:
            problems.append(f"{store.folder.path(name)} is missing or altered; {store.remedy}")
    return problems


def _describe_arrays(store: Store, target: Any) -> None:
    import zarr  # workers never need Zarr

    info, codecs = store.info, shards.zarr_codecs(store.compression)
    root = zarr.create_group(target, attributes=_attributes(store))
    manifests = root.create_group("receipts")
    attributes = {
        "format_version": formats.VERSIONS["store"],
        "source": info.description,
        "row_order": "sorted by label within each block; `position` gives the stream order",
    }
    for name in GROUPS:
        group, length = root.create_group(name, attributes=attributes), store.length(name)
        group.create_array(
            "x",
            shape=(length, info.n_features),
            shards=(BLOCK, info.n_features),
            chunks=(CHUNK, info.n_features),
            dtype=info.dtype,
            compressors=codecs,
            dimension_names=("example", "feature"),
        )
        for column, dtype in (("label", "int16"), ("position", "int64")):
            group.create_array(
                column,
                shape=(length,),
                chunks=(BLOCK,),
                dtype=dtype,
                compressors=shards.zarr_codecs(store.compression, is_column=True),
                dimension_names=("example",),
            )
        names = group.create_array(
            "class_name", shape=(len(info.classes),), dtype=str, dimension_names=("class",)
        )
        names[:] = np.array(info.classes, object)
        manifests.create_array(
            name,
            shape=(count_blocks(length), MANIFEST_LENGTH),
            chunks=(1, MANIFEST_LENGTH),
            dtype="uint32",
            compressors=codecs[-1:],
            dimension_names=(f"{name}_block", "item"),
        )
