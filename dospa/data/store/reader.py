"""A Zarr store as a source. docs/formats.md describes the layout.

Every block has a *block manifest*, written last: a stamp that ties it to its data set, number and
length, the CRC of each of its columns, and for each shard those of its index and of its chunks.
Nothing is decoded before it matches that manifest.

A store may grow while it is read. A block that no longer matches is then read from the longer store
or from its journal, and cut to the length that the reader knows.
"""

import contextlib
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, Self, TypeVar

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
    within,
)
from dospa.data.store import entries, shards
from dospa.data.store.shards import CHUNKS_PER_BLOCK, INDEX_BYTES, Buffer
from dospa.errors import DospaError
from dospa.settings import PathLike
from dospa.storage import formats
from dospa.storage.folder import JOURNAL, Folder

USED_FEATURES = "used_features/c/0"
NARROW_FEATURES = 2**16  # a sparse store with no more has 16-bit indices
_JOINED_VALUES = 2**18
SHARING_ADVICE = "use a shared folder, a store URL such as s3://bucket/name, or --data infimnist"
BlockId = tuple[Group, int]
Result = TypeVar("Result")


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
    inputs: tuple[str, ...] = ()  # the digests of the rows of each file that was imported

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

    def pending(self) -> "Store | None":
        """The longer store in the journal, if its blocks have yet to replace this one's."""
        return Store.find(self.folder / JOURNAL)

    def with_info(self, **facts: Any) -> Self:
        return self.model_copy(update={"data": self.data.model_copy(update=facts)})

    def as_of(self, count: int) -> Self:
        """The store as it was after so many appends."""
        if count >= len(appends := self.data.appends):
            return self
        following = appends[count]
        earlier = self.model_copy(
            update={"data": self.data.before(following), "n_train": following.start}
        )
        return earlier.with_info(
            appends=appends[:count], period=following.start, sparsity=following.sparsity
        )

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
        index_type = "<u2" if self.data.n_features <= NARROW_FEATURES else "<i4"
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
            # An append adds to the end of the list.
            content = self.folder.read(USED_FEATURES)[: 4 * self.data.sparsity.used_features]
            if shards.crc(content) == self.data.sparsity.used_crc32c:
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
            "appends": len(self.info.appends) or None,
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
        if found is None or not found.info.extends(self.info):
            raise DospaError(f"it cannot see the store {self.folder}; {SHARING_ADVICE}")

    @property
    def remedy(self) -> str:
        if self.info.appends:
            return "import and append its files again, in the same order, to a new store"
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
        imported = self.data.appends and self.data.appends[0].sparsity
        if imported and imported.block_entries != self.block_entries:
            text += f"/{self.block_entries}"
        return shards.crc(text.encode())

    def _in_any_version(self, read: "Callable[[Store], Result]") -> Result:
        """At every moment, a growing block is whole in the store or in its journal."""
        try:
            return read(self)
        except DamageError:
            for folder in [self.folder / JOURNAL, self.folder] * 3:  # the writer may move on
                with contextlib.suppress(DospaError):
                    later = Store.find(folder)
                    if later and later.n_train > self.n_train and later.info.extends(self.info):
                        return read(later)
            raise

    def fetch(self, group: Group, block: int, keep: RowFilter | None = None) -> Fetched:
        def from_version(store: Store) -> Fetched:
            if store is self:
                return self._fetch(group, block, keep)
            return store._fetch(group, block, within(range(self.length(group)), keep)).by_rows()

        return self._in_any_version(from_version)

    def _fetch(self, group: Group, block: int, keep: RowFilter | None) -> Fetched:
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

        def check(store: Store) -> None:
            reader = BlockReader(store, group, block)
            for array in self.sharded:
                deque(reader.compressed(array), 0)

        try:
            self._in_any_version(check)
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

        def chunk(run: np.ndarray, content: bytes, number: int) -> tuple[Buffer, np.ndarray]:
            view = np.frombuffer(content, np.uint8)[index[number][0] - index[run[0]][0] :]
            return self._unseal(array, view[: index[number][1]], crcs[number]), view

        fetched = list(zip(runs, contents, strict=True))
        for run, content in fetched:  # fail now if the shard was replaced after its index was read
            chunk(run, content, run[-1])
        return (chunk(run, content, number) for run, content in fetched for number in run.tolist())

    def dense_chunks(self, rows: dict[int, np.ndarray]) -> Iterator[Part]:
        """`rows` has the wanted rows of the block, by the number of their chunk."""
        store = self._store
        shape, dtype = (CHUNK, store.info.n_features), np.dtype(store.info.dtype)
        # Each `Part` costs time in Python, so small chunks of floats are joined.
        together = max(1, _JOINED_VALUES // math.prod(shape)) if dtype.kind == "f" else 1
        x, numbers = np.empty((together, *shape), dtype), list(rows)
        compressed = self.compressed("x", numbers)

        def decode(contents: Sequence[Buffer]) -> np.ndarray:
            for content, out in zip(contents, x, strict=False):
                shards.decode_chunk(content, out, store.compression)
            return x.reshape(-1, shape[1])

        def part(first: int) -> Part:
            joined = numbers[first : first + together]
            contents, views = zip(*islice(compressed, together), strict=True)
            row = np.concatenate([rows[n] + (k - n) * CHUNK for k, n in enumerate(joined)])
            stream = None if together > 1 else shards.lz4_stream(views[0], len(contents[0]), x.size)
            return Part(partial(decode, contents), row, stream)

        return map(part, range(0, len(numbers), together))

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
