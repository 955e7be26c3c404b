"""A Zarr store as a source. docs/formats.md describes the layout.

Every block has a *block manifest*, written last: a stamp that ties it to its data set, place and
length, and the CRC of each of its chunks. Nothing is decoded before it matches that manifest.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic import NonNegativeInt

from dospa.cluster.preflight import Check
from dospa.data.source import (
    BLOCK,
    GROUPS,
    PART,
    DataInfo,
    Fetched,
    Group,
    Part,
    RowFilter,
    Source,
    count_blocks,
)
from dospa.data.store import shards
from dospa.data.store.shards import Buffer
from dospa.errors import DospaError
from dospa.settings import PathLike
from dospa.storage import formats
from dospa.storage.folder import Folder

CHUNK = PART
CHUNKS_PER_BLOCK = BLOCK // CHUNK
# The places in a block manifest.
STAMP, LABEL, POSITION, INDEX, FIRST_CHUNK = range(5)
MANIFEST_LENGTH = FIRST_CHUNK + CHUNKS_PER_BLOCK
_INDEX_BYTES = shards.index_size(CHUNKS_PER_BLOCK)
SHARING_ADVICE = "use a shared folder, a store URL such as s3://bucket/name, or --data infimnist"
Place = tuple[Group, int]  # of a block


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
        """The store in the folder, whole or not, or None if the folder holds no dospa store."""
        root = folder.read_json("zarr.json")
        attributes = root.get("attributes", {}) if isinstance(root, dict) else {}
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
    def can_grow(self) -> bool:
        return self.data.generator is not None

    @property
    def read_cost(self) -> float:
        return {"zstd": 4.0, "lz4": 1.5}[self.compression]

    @property
    def read_ahead(self) -> int:
        return 1 if self.folder.is_local else 8

    def describe(self) -> dict[str, Any]:
        return {
            "kind": "store",
            "store": str(self.folder),
            "complete": self.complete,
            "source": self.info.description,
            "examples": self.n_train,
            "test_examples": self.n_test,
            "blocks": count_blocks(self.n_train),
            "features": self.info.n_features,
            "dtype": self.info.dtype,
            "image_shape": self.info.image_shape,
            "classes": list(self.info.classes),
            "compression": self.compression,
        }

    def worker_check(self) -> Check:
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
    def places(self) -> list[Place]:
        return [
            (group, block) for group in GROUPS for block in range(count_blocks(self.length(group)))
        ]

    def block_length(self, group: Group, block: int) -> int:
        return min(BLOCK, self.length(group) - block * BLOCK)

    def stamp(self, group: Group, block: int) -> int:
        place = f"{self.info.identity}/{group}/{block}/{self.block_length(group, block)}"
        return shards.crc(place.encode())

    def fetch(self, group: Group, block: int, keep: RowFilter | None = None) -> Fetched:
        reader = BlockReader(self, group, block)
        label, position = reader.label, reader.position
        stored = np.flatnonzero(keep(label, position)) if keep else np.arange(len(label))
        cuts = stored.searchsorted(np.arange(0, BLOCK + 1, CHUNK))
        needed = np.flatnonzero(np.diff(cuts)).tolist()
        x = np.empty((CHUNK, self.info.n_features), self.info.dtype)

        def part(number: int, chunk: tuple[Buffer, np.ndarray]) -> Part:
            content, view = chunk
            row = stored[cuts[number] : cuts[number + 1]] - number * CHUNK
            make = partial(shards.decode_chunk, content, x, self.compression)
            return Part(make, row, shards.lz4_stream(view, len(content), x.size))

        return Fetched(label[stored], position[stored], map(part, needed, reader.chunks(needed)))

    def damage(self, group: Group, block: int) -> str | None:
        """What is wrong with a block, if anything."""
        try:
            count = -(-self.block_length(group, block) // CHUNK)
            deque(BlockReader(self, group, block).chunks(list(range(count))), 0)
        except DamageError as error:
            return str(error)
        return None


def file_name(group: Group, array: str, block: int) -> str:
    if array == "manifest":
        return f"receipts/{group}/c/{block}/0"
    return f"{group}/{array}/c/{block}" + ("/0" if array == "x" else "")


class BlockReader:
    """Fetches the files of one block and checks them against its manifest.

    That takes two rounds of requests, each made side by side: the small files and the shard's
    index, and then each run of neighbouring chunks.
    """

    def __init__(self, store: Store, group: Group, block: int) -> None:
        self._store, self._group, self._block = store, group, block
        small = [(array, 0, None) for array in ("manifest", "label", "position")]
        manifest, label, position, index = self._fetch([*small, ("x", -_INDEX_BYTES, None)])
        self._manifest = np.frombuffer(self._unseal("manifest", manifest), "<u4").tolist()
        stamp = store.stamp(group, block)
        if len(self._manifest) != MANIFEST_LENGTH or self._manifest[STAMP] != stamp:
            raise self._damage("manifest", "belongs to other data")
        self.label = self._column(self._unseal("label", label, LABEL), "<i2")
        self.position = self._column(self._unseal("position", position, POSITION), "<i8")
        self._index = shards.decode_index(self._unseal("x", index, INDEX))

    def _damage(self, array: str, problem: str) -> DamageError:
        name = file_name(self._group, array, self._block)
        block = f"{self._group} block {self._block} of {self._store.folder}"
        return DamageError(f"{block} is damaged: {name} {problem}; {self._store.remedy}")

    def _fetch(self, ranges: Sequence[tuple[str, int, int | None]]) -> list[bytes]:
        folder, names = (
            self._store.folder,
            [file_name(self._group, r[0], self._block) for r in ranges],
        )
        parts = folder.read_ranges([(n, *r[1:]) for n, r in zip(names, ranges, strict=True)])
        for (array, start, _), name, part in zip(ranges, names, parts, strict=True):
            if isinstance(part, FileNotFoundError):
                raise self._damage(array, "is missing")
            if isinstance(part, Exception):
                # Object stores refuse a range that lies past the end of a file that was cut short.
                if len(folder.read(name)) <= abs(start):
                    raise self._damage(array, "is cut short")
                raise DospaError(f"cannot read {folder.path(name)}: {part}") from part
        return parts

    def _unseal(self, array: str, sealed: Buffer, place: int | None = None) -> Buffer:
        content = shards.unseal(sealed, None if place is None else self._manifest[place])
        if content is None:
            raise self._damage(array, "is cut short or altered")
        return content

    def _column(self, content: Buffer, dtype: str) -> np.ndarray:
        column = shards.decode_chunk(content, np.empty(BLOCK, dtype), self._store.compression)
        return column[: self._store.block_length(self._group, self._block)]

    def chunks(self, numbers: list[int]) -> Iterator[tuple[Buffer, np.ndarray]]:
        """Fetch these compressed chunks of `x` now. Each is checked as it is taken.

        Each comes with a view that runs on past its end, which spares `lz4_stream` a copy.
        """
        runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1) if numbers else []
        index = self._index
        bounds = [(index[run[0]][0], sum(index[run[-1]]) + shards.SPARE_BYTES) for run in runs]
        parts = self._fetch([("x", start, stop) for start, stop in bounds])
        return (
            (self._unseal("x", view[: index[number][1]], FIRST_CHUNK + number), view)
            for run, part in zip(runs, parts, strict=True)
            for number in run.tolist()
            for view in [np.frombuffer(part, np.uint8)[index[number][0] - index[run[0]][0] :]]
        )
