"""The second step of an import: give each bundle its final form, and sort it by position.

A block is then one range of each array of each *hand*, as such a file is called. So even a shuffle
of the whole store reads each byte once, in large requests.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from dospa.data.ingest.intake import read_bundle
from dospa.data.ingest.scratch import write_scratch
from dospa.data.ingest.split import Split
from dospa.data.matrices import Matrix, csr, stack
from dospa.data.schema.columns import Schema
from dospa.data.schema.encoding import encode
from dospa.data.source import BLOCK
from dospa.errors import DospaError
from dospa.storage.folder import Folder


class Deal(NamedTuple):
    """One bundle, and the meaning of its codes."""

    name: str
    first_row: int
    classes: np.ndarray


class Hand(NamedTuple):
    name: str
    blocks: np.ndarray  # the numbers of the blocks that it has rows of, rising
    cuts: np.ndarray  # (block + 1, array): where each block's bytes begin in each array

    @property
    def entries(self) -> np.ndarray:
        """For each block of a sparse hand, the values that are not zero."""
        return np.diff(self.cuts[:, 1]) // 4

    def ranges(self, block: int) -> list[tuple[str, int, int]]:
        k = int(self.blocks.searchsorted(block))
        if k == len(self.blocks) or self.blocks[k] != block:
            return []
        return [(self.name, start, stop) for start, stop in self.cuts[k : k + 2].T.tolist()]


@dataclass(frozen=True)
class Dealer:
    scratch: Folder
    split: Split
    schema: Schema
    dtype: Literal["uint8", "float32"]
    has_sparse_hands: bool
    is_sparse_store: bool

    @property
    def width(self) -> int:
        return self.schema.n_features

    @property
    def _record(self) -> np.dtype:
        values = ("count", "<i4") if self.has_sparse_hands else ("x", self.dtype, (self.width,))
        return np.dtype([("offset", "<u2"), ("label", "<i2"), values])

    def deal(self, deal: Deal) -> tuple[Hand, np.ndarray]:
        """Write a bundle's hand. For a sparse store, also give its training rows' features."""
        form = self.dtype, self.has_sparse_hands
        pieces = read_bundle(self.scratch.read(deal.name))
        parts = ((encode(self.schema, cells, len(own), *form), own) for own, cells in pieces)
        x, codes = map(stack, zip(*parts, strict=True))
        positions = self.split.positions(deal.first_row + np.arange(len(codes)))
        order = np.argsort(positions, kind="stable")
        positions, x = positions[order], x[order]
        records, used = np.empty(len(order), self._record), np.zeros(0, np.int64)
        records["offset"], records["label"] = positions % BLOCK, deal.classes[codes[order]]
        blocks, starts = np.unique(positions // BLOCK, return_index=True)
        starts = np.append(starts, len(order))
        if self.has_sparse_hands:
            records["count"], entries = np.diff(x.indptr), x.indptr[starts].astype(np.int64)
            arrays = [
                (records, starts),
                (x.indices.astype("<i4", copy=False), entries),
                (x.data, entries),
            ]
        else:
            records["x"], arrays = x, [(records, starts)]
        if self.is_sparse_store:
            is_used = np.zeros(self.width, bool)
            is_used[x.indices[: x.indptr[positions.searchsorted(self.split.test_start)]]] = True
            used = np.flatnonzero(is_used)
        cuts = np.column_stack([own * array.itemsize for array, own in arrays])
        cuts[:, 1:] += cuts[-1, :-1].cumsum()
        hand = Hand(f"{deal.name}.hand", blocks, cuts)
        write_scratch(
            self.scratch, hand.name, b"".join(array.view(np.uint8).data for array, _ in arrays)
        )
        return hand, used

    def _read(self, ranges: list[tuple[str, int, int]]) -> list[bytes]:
        contents = iter(self.scratch.read_ranges([own for own in ranges if own[1] < own[2]]))
        parts: list[Any] = [next(contents) if start < stop else b"" for _, start, stop in ranges]
        for (name, start, stop), part in zip(ranges, parts, strict=True):
            if len(part or b"") != stop - start:
                raise DospaError(f"the temporary {self.scratch.path(name)} is gone or cut short")
        return parts

    def block(self, hands: Sequence[Hand], number: int) -> tuple[Matrix, np.ndarray]:
        """The examples and labels of a block, in stream order."""
        ranges = [own for hand in hands for own in hand.ranges(number)]
        return self._sparse_block(ranges) if self.has_sparse_hands else self._dense_block(ranges)

    def _dense_block(self, ranges: list[tuple[str, int, int]]) -> tuple[Matrix, np.ndarray]:
        length = sum(stop - start for _, start, stop in ranges) // self._record.itemsize
        x, label = np.empty((length, self.width), self.dtype), np.empty(length, np.int16)
        step = max(1, len(ranges) // 8)  # so that only a part of the block is held twice
        for first in range(0, len(ranges), step):
            records = np.frombuffer(
                b"".join(self._read(ranges[first : first + step])), self._record
            )
            x[records["offset"]], label[records["offset"]] = records["x"], records["label"]
        return x, label

    def _sparse_block(self, ranges: list[tuple[str, int, int]]) -> tuple[Matrix, np.ndarray]:
        types: list[Any] = [self._record, "<i4", self.dtype]
        records, indices, data = (
            np.frombuffer(b"".join(self._read(ranges[k::3])), dtype)
            for k, dtype in enumerate(types)
        )
        order = np.argsort(records["offset"], kind="stable")
        indptr = np.append(0, records["count"].cumsum()).astype(np.int32)
        x = csr((data, indices, indptr), shape=(len(records), self.width))[order]
        return x if self.is_sparse_store else x.toarray(), records["label"][order]
