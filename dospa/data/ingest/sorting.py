"""The second step of an import: encode each parsed file, and sort its examples by position.

A block is then one range of bytes in each array of each sorted file. So even a shuffle of the whole
store reads each byte once, in large requests.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from dospa.data.hashes import sum_of_row_hashes
from dospa.data.ingest.parsing import read_parsed
from dospa.data.ingest.scratch import write_scratch
from dospa.data.ingest.split import Split
from dospa.data.matrices import Matrix, csr, stack
from dospa.data.schema.columns import Schema
from dospa.data.schema.encoding import encode, hash_of_unused
from dospa.data.source import BLOCK, count_blocks
from dospa.errors import DospaError
from dospa.storage.folder import Folder

Range = tuple[str, int, int]  # a file, and where its bytes start and stop


class ParsedFile(NamedTuple):
    name: str
    first_row: int  # among the rows of all inputs
    classes: np.ndarray | None  # the class of each label code, or None in regression


class SortedFile(NamedTuple):
    """An array with a record for each example. Sparse rows add one of indices and one of values."""

    name: str
    blocks: np.ndarray  # the numbers of the blocks that it has rows of, rising
    cuts: np.ndarray  # (block + 1, array): where each block's bytes begin in each array
    digest: int  # of its rows, in any order

    def ranges(self, block: int) -> list[Range]:
        k = int(self.blocks.searchsorted(block))
        if k == len(self.blocks) or self.blocks[k] != block:
            return []
        return [(self.name, start, stop) for start, stop in self.cuts[k : k + 2].T.tolist()]


@dataclass(frozen=True)
class ScratchBlocks:
    """The future store's blocks, numbered through the training set and then the test set."""

    scratch: Folder
    split: Split
    schema: Schema
    dtype: Literal["uint8", "float32"]
    has_sparse_files: bool
    is_sparse_store: bool
    columns: dict[str, str]  # the types of `label`, and of `weight` if there is one
    files: tuple[SortedFile, ...] = ()

    def __len__(self) -> int:
        return self.split.test_start // BLOCK + count_blocks(self.split.n_test)

    @property
    def width(self) -> int:
        return self.schema.n_features

    @property
    def _record(self) -> np.dtype:
        values = ("count", "<i4") if self.has_sparse_files else ("x", self.dtype, (self.width,))
        return np.dtype([("offset", "<u2"), *self.columns.items(), values])

    def _encoded(self, parsed: ParsedFile) -> tuple[Matrix, np.ndarray, np.ndarray, int]:
        """The file's features, labels and weights, and their digest."""
        form, pieces, digest = (self.dtype, self.has_sparse_files), [], 0
        for numbers, cells in read_parsed(self.scratch.read(parsed.name)):
            x = encode(self.schema, cells, len(numbers["code"]), *form)
            pieces.append((x, *numbers.values()))
            digest += hash_of_unused(self.schema, cells)
        x, code, target, weight = map(stack, zip(*pieces, strict=True))
        label = target if parsed.classes is None else parsed.classes[code]
        return x, label, weight, digest + sum_of_row_hashes(x, label, weight)

    def sort(self, parsed: ParsedFile) -> tuple[SortedFile, np.ndarray]:
        """Write the sorted file. For a sparse store, also return the features used in training."""
        x, label, weight, digest = self._encoded(parsed)
        positions = self.split.positions(parsed.first_row + np.arange(len(label)))
        order = np.argsort(positions, kind="stable")
        positions, x = positions[order], x[order]
        records, used = np.empty(len(order), self._record), np.zeros(0, np.int64)
        records["offset"], records["label"] = positions % BLOCK, label[order]
        if "weight" in self.columns:
            records["weight"] = weight[order]
        blocks, starts = np.unique(positions // BLOCK, return_index=True)
        starts = np.append(starts, len(order))
        arrays = [(records, starts)]
        if self.has_sparse_files:
            records["count"], entries = np.diff(x.indptr), x.indptr[starts].astype(np.int64)
            arrays += [(x.indices.astype("<i4", copy=False), entries), (x.data, entries)]
        else:
            records["x"] = x
        if self.is_sparse_store:
            is_used = np.zeros(self.width, bool)
            is_used[x.indices[: x.indptr[positions.searchsorted(self.split.test_start)]]] = True
            used = np.flatnonzero(is_used)
        cuts = np.column_stack([firsts * array.itemsize for array, firsts in arrays])
        cuts[:, 1:] += cuts[-1, :-1].cumsum()
        name = f"{parsed.name}.sorted"
        write_scratch(self.scratch, name, b"".join(a.view(np.uint8).data for a, _ in arrays))
        return SortedFile(name, blocks, cuts, digest), used

    def count_entries(self) -> np.ndarray:
        """The values that are not zero in each block of a sparse store."""
        totals = np.zeros(len(self), np.int64)
        for file in self.files:
            totals[file.blocks] += np.diff(file.cuts[:, 1]) // 4  # an index has four bytes
        return totals

    def read(self, number: int) -> tuple[Matrix, list[np.ndarray]]:
        """The examples of a block and their `columns`, in stream order."""
        ranges = [span for file in self.files for span in file.ranges(number)]
        if self.has_sparse_files:
            return self._sparse_block(ranges)
        return self._dense_block(ranges, max(0, self.split.start - number * BLOCK))

    def _array(self, ranges: list[Range], dtype: Any) -> np.ndarray:
        ranges = [(name, start, stop) for name, start, stop in ranges if start < stop]
        contents: list[Any] = self.scratch.read_ranges(ranges)
        for (name, start, stop), content in zip(ranges, contents, strict=True):
            if len(content or b"") != stop - start:
                raise DospaError(f"the temporary {self.scratch.path(name)} is gone or cut short")
        return np.frombuffer(b"".join(contents), dtype)

    def _dense_block(self, ranges: list[Range], skipped: int) -> tuple[Matrix, list[np.ndarray]]:
        length = sum(stop - start for _, start, stop in ranges) // self._record.itemsize
        arrays: dict[str, Any] = {"x": np.empty((length, self.width), self.dtype)}
        arrays |= {name: np.empty(length, dtype) for name, dtype in self.columns.items()}
        step = max(1, len(ranges) // 8)  # so that only an eighth of the block is held twice
        for first in range(0, len(ranges), step):
            records = self._array(ranges[first : first + step], self._record)
            for name, array in arrays.items():
                array[records["offset"] - skipped] = records[name]
        return arrays.pop("x"), list(arrays.values())

    def _sparse_block(self, ranges: list[Range]) -> tuple[Matrix, list[np.ndarray]]:
        records = self._array(ranges[0::3], self._record)
        indices, data = self._array(ranges[1::3], "<i4"), self._array(ranges[2::3], self.dtype)
        order = np.argsort(records["offset"], kind="stable")
        indptr = np.append(0, records["count"].cumsum()).astype(np.int32)
        x = csr((data, indices, indptr), shape=(len(records), self.width))[order]
        return x if self.is_sparse_store else x.toarray(), [records[c][order] for c in self.columns]
