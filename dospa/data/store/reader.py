"""A Zarr store as a source. docs/formats.md describes the layout.

Every block has a *block manifest*, written last: a stamp that ties it to its data set, place and
length, and the CRC of each of its chunks. Nothing is decoded before it matches that manifest.
"""

from typing import Any

import numpy as np
from pydantic import NonNegativeInt

from dospa.cluster.preflight import Check
from dospa.data.source import (
    BLOCK,
    GROUPS,
    DataInfo,
    Examples,
    Fetched,
    Group,
    RowFilter,
    Source,
    block_buffer,
    count_blocks,
)
from dospa.data.store import shards
from dospa.errors import DospaError
from dospa.settings import PathLike
from dospa.storage import formats
from dospa.storage.folder import Folder

CHUNK = 1024
CHUNKS_PER_BLOCK = BLOCK // CHUNK
# The places in a block manifest.
STAMP, LABEL, POSITION, INDEX, FIRST_CHUNK = range(5)
MANIFEST_LENGTH = FIRST_CHUNK + CHUNKS_PER_BLOCK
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
    compression: shards.Compression = "zstd"
    complete: bool = False

    @classmethod
    def find(cls, folder: Folder) -> "Store | None":
        """The store in the folder, whole or not, or None if the folder holds no dospa store."""
        root = folder.read_json("zarr.json") if "zarr.json" in folder.names() else None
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
        return {"zstd": 10.0, "lz4": 6.0}[self.compression]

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
        label, position = reader.labels_and_positions()
        stored = np.flatnonzero(keep(label, position)) if keep else np.arange(len(label))
        needed = np.bincount(stored // CHUNK, minlength=CHUNKS_PER_BLOCK) > 0
        contents = reader.chunks(np.flatnonzero(needed))

        by_position = np.full(BLOCK, -1)
        by_position[position[stored] % BLOCK] = stored
        stored = by_position[by_position >= 0]
        row = stored - CHUNK * np.cumsum(~needed)[stored // CHUNK]

        def decode(out: np.ndarray | None) -> Examples:
            x = block_buffer(self.info, len(contents) * CHUNK, out)
            for k, content in enumerate(contents):
                shards.decode_chunk(content, x[k * CHUNK : (k + 1) * CHUNK], self.compression)
            return Examples(x, row, label[stored], position[stored])

        return decode

    def damage(self, group: Group, block: int) -> str | None:
        """What is wrong with a block, if anything."""
        try:
            reader = BlockReader(self, group, block)
            reader.labels_and_positions()
            reader.chunks(np.arange(-(-self.block_length(group, block) // CHUNK)))
        except DamageError as error:
            return str(error)
        return None


def file_name(group: Group, array: str, block: int) -> str:
    if array == "manifest":
        return f"receipts/{group}/c/{block}/0"
    return f"{group}/{array}/c/{block}" + ("/0" if array == "x" else "")


class BlockReader:
    """Fetches the files of one block and checks them against its manifest."""

    def __init__(self, store: Store, group: Group, block: int) -> None:
        self._store, self._group, self._block = store, group, block
        self._manifest = np.frombuffer(self._unseal("manifest", self._fetch("manifest")[0]), "<u4")
        stamp = store.stamp(group, block)
        if len(self._manifest) != MANIFEST_LENGTH or self._manifest[STAMP] != stamp:
            raise self._damage("manifest", "belongs to other data")

    def _damage(self, array: str, problem: str) -> DamageError:
        name = file_name(self._group, array, self._block)
        block = f"{self._group} block {self._block} of {self._store.folder}"
        return DamageError(f"{block} is damaged: {name} {problem}; {self._store.remedy}")

    def _fetch(self, array: str, *ranges: tuple[int, int | None]) -> list[bytes]:
        folder, name = self._store.folder, file_name(self._group, array, self._block)
        try:
            return folder.read_ranges(name, ranges) if ranges else [folder.read(name)]
        except FileNotFoundError:
            raise self._damage(array, "is missing") from None
        except DospaError:
            # Object stores refuse a range that lies past the end of a file that was cut short.
            if ranges and len(folder.read(name)) < max(abs(start) + 1 for start, _ in ranges):
                raise self._damage(array, "is cut short") from None
            raise

    def _unseal(self, array: str, sealed: bytes, place: int | None = None) -> bytes:
        content = shards.unseal(sealed, None if place is None else int(self._manifest[place]))
        if content is None:
            raise self._damage(array, "is cut short or altered")
        return content

    def _column(self, array: str, place: int, dtype: str) -> np.ndarray:
        content = self._unseal(array, self._fetch(array)[0], place)
        column = shards.decode_chunk(content, np.empty(BLOCK, dtype), self._store.compression)
        return column[: self._store.block_length(self._group, self._block)]

    def labels_and_positions(self) -> tuple[np.ndarray, np.ndarray]:
        return self._column("label", LABEL, "<i2"), self._column("position", POSITION, "<i8")

    def chunks(self, numbers: np.ndarray) -> list[bytes]:
        """The compressed chunks of `x`. Each run of neighbours is one request."""
        (sealed,) = self._fetch("x", (-shards.index_size(CHUNKS_PER_BLOCK), None))
        index = shards.decode_index(self._unseal("x", sealed, INDEX))
        if len(numbers) == 0:
            return []
        runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
        parts = self._fetch("x", *((index[run[0]][0], sum(index[run[-1]])) for run in runs))
        contents = []
        for run, part in zip(runs, parts, strict=True):
            for number in run:
                start = index[number][0] - index[run[0]][0]
                sealed = part[start : start + index[number][1]]
                contents.append(self._unseal("x", sealed, FIRST_CHUNK + number))
        return contents
