"""A Zarr store as a source. docs/formats.md describes the layout.

Every block has a *block manifest*, written last: a stamp that ties it to its data set, number and
length, the CRC of each of its columns, and for each shard those of its index and of its chunks.
Nothing is decoded before it matches that manifest.
"""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic import NonNegativeInt

from dospa.data.source import (
    BLOCK,
    CHUNK,
    GROUPS,
    DataInfo,
    Fetched,
    Group,
    Part,
    RowFilter,
    Source,
    count_blocks,
)
from dospa.data.store import entries, shards
from dospa.data.store.shards import CHUNKS_PER_BLOCK, INDEX_BYTES, Buffer
from dospa.errors import DospaError
from dospa.settings import PathLike
from dospa.storage import formats
from dospa.storage.folder import Folder

USED_FEATURES = "used_features/c/0"
SHARING_ADVICE = "use a shared folder, a store URL such as s3://bucket/name, or --data infimnist"
BlockId = tuple[Group, int]


class DamageError(DospaError):
    """A block is missing, cut short or altered."""


class Store(Source):
    """Apart from `folder`, the fields are attributes of the store's root."""

    folder: Folder
    data: DataInfo
    n_train: NonNegativeInt
    n_test: NonNegativeInt
    compression: shards.Compression = shards.DEFAULT_COMPRESSION
    complete: bool = False

    @classmethod
    def find(cls, folder: Folder) -> "Store | None":
        """The store in the folder, complete or not, or None if the folder holds no dospa store."""
        root = folder.read_json("zarr.json")
        attributes = root.get("attributes", {}) if root else {}
        if attributes.get("format") != "dospa store":
            return None
        attributes = formats.upgrade("store", attributes.get("format_version"), folder, attributes)
        fields = {key: attributes.get(key) for key in cls.model_fields} | {"folder": folder}
        return cls.parse(fields, f"{folder.path('zarr.json')} is damaged")

    @classmethod
    def open(cls, location: PathLike, unfinished_too: bool = False) -> "Store":
        folder = Folder.at(location)
        store = cls.find(folder)
        if store is None:
            state = "is not a dospa store" if folder.exists() else "does not exist"
            raise DospaError(
                f"the store {folder} {state}; make one with `dospa generate` or `import`"
            )
        if not (store.complete or unfinished_too):
            raise DospaError(f"the store {folder} is unfinished; {store.remedy}")
        return store

    @property
    def info(self) -> DataInfo:
        return self.data

    @property
    def columns(self) -> dict[str, str]:
        """The type of each array that has one number for each example."""
        sparse = {"row_end": "<i8"} if self.data.sparsity else {}
        weights = {"weight": "<f4"} if self.data.weighted else {}
        return {"label": self.data.label_type, "position": "<i8"} | sparse | weights

    @property
    def sharded(self) -> dict[str, str]:
        """The type of each array that has one shard for each block."""
        dtype = self.data.dtype
        index_type = "<u2" if self.data.n_features <= 2**16 else "<i4"
        return {"data": dtype, "indices": index_type} if self.data.sparsity else {"x": dtype}

    @property
    def manifest_length(self) -> int:
        return 1 + len(self.columns) + len(self.sharded) * (1 + CHUNKS_PER_BLOCK)

    @property
    def block_entries(self) -> int:
        return self.data.sparsity.block_entries if self.data.sparsity else 0

    def used_features(self) -> np.ndarray:
        assert self.data.sparsity
        with contextlib.suppress(FileNotFoundError):
            content = shards.unseal(self.folder.read(USED_FEATURES))
            if content and shards.crc(content) == self.data.sparsity.used_crc32c:
                return np.frombuffer(content, "<i4")
        raise DamageError(f"{self.folder.path(USED_FEATURES)} is missing or altered; {self.remedy}")

    @property
    def can_grow(self) -> bool:
        return self.data.generator is not None

    @property
    def read_ahead(self) -> int:
        return 1 if self.folder.is_local else 8

    def describe(self) -> dict[str, Any]:
        sparsity, schema = self.info.sparsity, self.info.input_schema
        return {
            "kind": "store",
            "store": str(self.folder),
            "complete": self.complete,
            "source": self.info.description,
            "examples": self.n_train,
            "test_examples": self.n_test,
            "blocks": count_blocks(self.n_train),
            "features": self.info.n_features,
            "layout": "sparse" if sparsity else "dense",
            "used_features": sparsity and sparsity.used_features,
            "dtype": self.info.dtype,
            "image_shape": self.info.image_shape,
            "task": self.info.task,
            "classes": list(self.info.classes) or None,
            "weighted": self.info.weighted or None,
            "compression": self.compression,
            "columns": schema.describe() if schema and schema.is_table else None,
        }

    def worker_check(self) -> Callable[[], None]:
        return self._require_visible

    def _require_visible(self) -> None:
        found = Store.find(self.folder)
        if found is None or found.info.identity != self.info.identity:
            raise DospaError(f"it cannot see the store {self.folder}; {SHARING_ADVICE}")

    @property
    def remedy(self) -> str:
        if not self.can_grow:
            return "import it again"
        return "`dospa generate` with this store as --out completes and repairs it"

    def length(self, group: Group) -> int:
        return self.n_train if group == "train" else self.n_test

    @property
    def block_ids(self) -> list[BlockId]:
        return [
            (group, block) for group in GROUPS for block in range(count_blocks(self.length(group)))
        ]

    def block_length(self, group: Group, block: int) -> int:
        return min(BLOCK, self.length(group) - block * BLOCK)

    def stamp(self, group: Group, block: int) -> int:
        text = f"{self.info.identity}/{group}/{block}/{self.block_length(group, block)}"
        return shards.crc(text.encode())

    def fetch(self, group: Group, block: int, keep: RowFilter | None = None) -> Fetched:
        reader = BlockReader(self, group, block)
        label, position = reader.label, reader.position
        stored = np.flatnonzero(keep(label, position)) if keep else np.arange(len(label))
        cuts = stored.searchsorted(np.arange(0, BLOCK + 1, CHUNK))
        numbers = np.flatnonzero(np.diff(cuts)).tolist()
        rows = {number: stored[cuts[number] : cuts[number + 1]] for number in numbers}
        chunks = reader.sparse_chunks(rows) if self.data.sparsity else reader.dense_chunks(rows)
        weight = None if reader.weight is None else reader.weight[stored]
        return Fetched(label[stored], position[stored], chunks, weight)

    def damage(self, group: Group, block: int) -> str | None:
        """What is wrong with a block, if anything."""
        try:
            reader = BlockReader(self, group, block)
            for array in self.sharded:
                deque(reader.compressed(array), 0)
        except DamageError as error:
            return str(error)
        return None


def file_name(group: Group, array: str, block: int) -> str:
    if array == "manifest":
        return f"receipts/{group}/c/{block}/0"
    return f"{group}/{array}/c/{block}" + ("/0" if array == "x" else "")


class BlockReader:
    """Fetches the files of one block and checks them against its manifest.

    That takes two rounds of requests, each made in parallel: the small files and the shards'
    indices, and then each run of neighbouring chunks.
    """

    def __init__(self, store: Store, group: Group, block: int) -> None:
        self._store, self._group, self._block = store, group, block
        small = [(array, 0, None) for array in ("manifest", *store.columns)]
        manifest, *files = self._fetch(small + [(a, -INDEX_BYTES, None) for a in store.sharded])
        crcs = np.frombuffer(self._unseal("manifest", manifest), "<u4")
        if len(crcs) != store.manifest_length or crcs[0] != store.stamp(group, block):
            raise self._damage("manifest", "belongs to other data")
        self._columns, self._indices, self._chunk_crcs = {}, {}, {}
        for k, (array, dtype) in enumerate(store.columns.items()):
            self._columns[array] = self._column(self._unseal(array, files[k], crcs[1 + k]), dtype)
        self.label, self.position = self._columns["label"], self._columns["position"]
        self.weight = self._columns.get("weight")
        by_shard = crcs[1 + len(store.columns) :].reshape(len(store.sharded), -1).tolist()
        for array, index, shard_crcs in zip(store.sharded, files[k + 1 :], by_shard, strict=True):
            self._indices[array] = shards.decode_index(self._unseal(array, index, shard_crcs[0]))
            self._chunk_crcs[array] = shard_crcs[1:]

    def _damage(self, array: str, problem: str) -> DamageError:
        name = file_name(self._group, array, self._block)
        block = f"{self._group} block {self._block} of {self._store.folder}"
        return DamageError(f"{block} is damaged: {name} {problem}; {self._store.remedy}")

    def _fetch(self, ranges: Sequence[tuple[str, int, int | None]]) -> list[bytes]:
        named = [(file_name(self._group, array, self._block), a, b) for array, a, b in ranges]
        contents: list[Any] = self._store.folder.read_ranges(named)
        for (array, _, _), content in zip(ranges, contents, strict=True):
            if content is None:
                raise self._damage(array, "is missing")
        return contents

    def _unseal(self, array: str, sealed: Buffer, crc: int | None = None) -> Buffer:
        content = shards.unseal(sealed, crc)
        if content is None:
            raise self._damage(array, "is cut short or altered")
        return content

    def _column(self, content: Buffer, dtype: str) -> np.ndarray:
        column = shards.decode_chunk(content, np.empty(BLOCK, dtype), self._store.compression)
        return column[: self._store.block_length(self._group, self._block)]

    def compressed(
        self, array: str, numbers: Sequence[int] | None = None
    ) -> Iterator[tuple[Buffer, np.ndarray]]:
        """Fetch these chunks now, by default all. Each is checked when the iterator reaches it.

        Each comes with a view that runs on past its end, which spares `lz4_stream` a copy.
        """
        index, crcs = self._indices[array], self._chunk_crcs[array]
        numbers = range(len(index)) if numbers is None else numbers
        runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1) if numbers else []
        bounds = [(index[run[0]][0], sum(index[run[-1]]) + shards.SPARE_BYTES) for run in runs]
        contents = self._fetch([(array, start, stop) for start, stop in bounds])
        return (
            (self._unseal(array, view[: index[number][1]], crcs[number]), view)
            for run, content in zip(runs, contents, strict=True)
            for number in run.tolist()
            for view in [np.frombuffer(content, np.uint8)[index[number][0] - index[run[0]][0] :]]
        )

    def dense_chunks(self, rows: dict[int, np.ndarray]) -> Iterator[Part]:
        """`rows` has the wanted rows of the block, by the number of their chunk."""
        store = self._store
        x = np.empty((CHUNK, store.info.n_features), store.info.dtype)

        def chunk(number: int, compressed: tuple[Buffer, np.ndarray]) -> Part:
            content, view = compressed
            make = partial(shards.decode_chunk, content, x, store.compression)
            stream = shards.lz4_stream(view, len(content), x.size)
            return Part(make, rows[number] - number * CHUNK, stream)

        return map(chunk, rows, self.compressed("x", list(rows)))

    def sparse_chunks(self, rows: dict[int, np.ndarray]) -> Iterator[Part]:
        store, groups = self._store, list(rows.values())
        size = store.block_entries // CHUNKS_PER_BLOCK
        indptr = np.append(0, self._columns["row_end"] - self._block * store.block_entries)
        numbers = entries.chunks_of_rows(indptr, groups, size)

        def decoded(array: str) -> Iterator[tuple[int, np.ndarray]]:
            stored_as = size, store.sharded[array], store.compression
            contents = (np.asarray(content) for content, _ in self.compressed(array, numbers))
            chunks = (shards.decode_entries(content, *stored_as) for content in contents)
            return zip(numbers, chunks, strict=True)

        return entries.sparse_chunks(
            indptr, groups, size, store.info.dtype, *map(decoded, store.sharded)
        )
