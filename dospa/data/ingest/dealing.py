"""The second step of an import: give each bundle its final form, and sort it by position.

A block is then one range of each array of each *hand*, as such a file is called. So even a shuffle
of the whole store reads each byte once, in large requests.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from dospa.data.ingest.intake import Bundle
from dospa.data.ingest.scratch import write_scratch
from dospa.data.ingest.split import Split
from dospa.data.ingest.words import with_indicators
from dospa.data.matrices import Matrix, converted, csr
from dospa.data.source import BLOCK
from dospa.errors import DospaError
from dospa.storage.folder import Folder


class Deal(NamedTuple):
    """One bundle, and the meaning of its codes."""

    name: str
    first_row: int
    classes: np.ndarray
    indicators: list[np.ndarray]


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
    n_numbers: int
    n_indicators: int
    dtype: Literal["uint8", "float32"]
    fill: np.ndarray | None  # for the values that are still missing
    has_sparse_hands: bool
    is_sparse_store: bool

    @property
    def width(self) -> int:
        return self.n_numbers + self.n_indicators

    @property
    def _record(self) -> np.dtype:
        values = ("count", "<i4") if self.has_sparse_hands else ("x", self.dtype, (self.width,))
        return np.dtype([("offset", "<u2"), ("label", "<i2"), values])

    def _features(self, x: Matrix, codes: np.ndarray, deal: Deal) -> Matrix:
        if self.fill is not None:
            x = np.where(np.isnan(x), self.fill, x)
        x = converted(x, self.n_numbers, self.dtype, self.has_sparse_hands)
        places = [own[codes[:, 1 + k]] for k, own in enumerate(deal.indicators)]
        return with_indicators(x, places, self.n_indicators) if places else x

    def deal(self, deal: Deal) -> tuple[Hand, np.ndarray]:
        """Write a bundle's hand. For a sparse store, also give its training rows' features."""
        x, codes = Bundle.decode(self.scratch.read(deal.name))
        positions = self.split.positions(deal.first_row + np.arange(len(codes)))
        order = np.argsort(positions, kind="stable")
        positions, x = positions[order], self._features(x, codes, deal)[order]
        records, used = np.empty(len(order), self._record), np.zeros(0, np.int64)
        records["offset"], records["label"] = positions % BLOCK, deal.classes[codes[order, 0]]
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
