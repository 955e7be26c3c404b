"""A whole block of the stream as rows, which the threads of a task share."""

import threading
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from dospa.data.source import BLOCK, CHUNK, Fetched, Part
from dospa.data.stream import Stream
from dospa.features.base import Features, Packer
from dospa.kernels.rows import Rows, aligned_empty, padded
from dospa.kernels.simd.llvm import LANES
from dospa.learners.batch import Batch
from dospa.learners.problem import Problem
from dospa.learners.rows import AT_POSITION, numbered, room_for_values, rows_at_once

_PER_ROW = {"start": np.int64, "stop": np.int64, "scale": np.float32, "squared_norm": np.float32}
_MOST_STEPS = 2**21  # in a batch, whose list of steps takes 8 bytes for each


def _layout(stream: Stream, features: Features) -> dict[str, tuple[Any, int]]:
    """Each array's type and length, with room for rows that have no zeros."""
    info, rows = stream.source.info, min(BLOCK, -(-stream.source_length // CHUNK) * CHUNK)
    values = rows * padded(features.setup(info).width - 1)
    value, feature = features.row_types(info)
    if is_csr := feature is np.int32:
        values = room_for_values(features.most_entries(info, rows), rows)
    values += LANES  # packing writes whole vectors
    per_row = _PER_ROW | {"label": np.int16, "offset": np.uint16}
    arrays = {name: (dtype, rows) for name, dtype in per_row.items()}
    indices = values if is_csr else values // 2
    arrays |= {"value": (value, values)} | ({"feature": (feature, indices)} if feature else {})
    return arrays


def packed_bytes(stream: Stream, features: Features) -> int:
    """The most that a block can take. Sparse rows touch only a part of it."""
    return sum(
        count * np.dtype(dtype).itemsize for dtype, count in _layout(stream, features).values()
    )


class PackedBlock:
    """Values are stored in the source's order, and the per-row arrays in stream order."""

    def __init__(self, stream: Stream, features: Features) -> None:
        self._stream, self._setup, self._arrays = stream, features.setup(stream.source.info), {}
        self._features = features
        for name, (dtype, count) in _layout(stream, features).items():
            self._arrays[name] = aligned_empty((count,), dtype)
        self._count, self._sorting = 0, threading.Lock()
        self._orders: dict[tuple[int, int] | None, tuple[np.ndarray, ...]] = {}

    def _rows(self, per_row: dict[str, np.ndarray]) -> Rows:
        values: Any = {"value": self._arrays["value"], "feature": self._arrays.get("feature")}
        bias, width = np.float32(self._setup.bias), self._setup.width
        return Rows(**{name: per_row[name] for name in _PER_ROW}, **values, bias=bias, width=width)

    def _append(self, rows: Rows, end: int) -> Rows:
        """Copy the rows' values into the block from the index `end` on, and point them there."""
        arrays, size = self._arrays, int(rows.stop[-1])
        arrays["value"][end : end + size] = rows.value[:size]
        if rows.feature is not None:
            each = 1 if rows.feature.dtype == np.int32 else 2  # values for one index
            arrays["feature"][end // each : (end + size) // each] = rows.feature[: size // each]
        return rows._replace(start=rows.start + end, stop=rows.stop + end)

    def fill(self, fetched: Fetched, pack: Packer) -> None:
        arrays, count, end = self._arrays, 0, 0
        out = self._rows({name: np.empty(CHUNK, dtype) for name, dtype in _PER_ROW.items()})
        for make, chosen, lz4 in fetched.parts:
            if not len(chosen):
                continue
            with numbered(fetched.position[count:], AT_POSITION):
                rows = self._features.pack_in_place(pack, Part(make, chosen, lz4), out, end)
                rows = rows or self._append(pack(make(), chosen), end)
            for name in _PER_ROW:
                arrays[name][count : count + len(chosen)] = getattr(rows, name)
            count, end = count + len(chosen), int(rows.stop[-1])
        arrays["label"][:count], arrays["offset"][:count] = fetched.label, fetched.position % BLOCK
        self._count, self._orders, order = count, {}, fetched.stream_order()
        for name in (*_PER_ROW, "label", "offset"):
            arrays[name][:count] = arrays[name].take(order)

    def _in_order(self, start: int, shuffle: tuple[int, int] | None) -> tuple[np.ndarray, ...]:
        """The rows, their labels and their offsets in the block, once for all threads."""
        with self._sorting:
            if shuffle not in self._orders:
                label, offset = (self._arrays[name][: self._count] for name in ("label", "offset"))
                if shuffle:
                    offset = self._stream.shuffled_offsets(start, *shuffle).take(offset)
                row = np.argsort(offset, kind="stable")
                self._orders[shuffle] = row.astype(np.uint16), label.take(row), offset.take(row)
        return self._orders[shuffle]

    def batches(
        self, start: int, stop: int, parts: Problem, shuffle: tuple[int, int] | None
    ) -> Iterator[Batch]:
        """Batches that cover these positions without a gap, in the order of an `Entry.shuffle`."""
        is_wanted = np.bincount(parts.classes, minlength=self._setup.n_classes) > 0
        ordered = self._in_order(start, shuffle)
        chosen = np.flatnonzero(is_wanted.take(ordered[1]))
        position = ordered[2].take(chosen).astype(np.int64) + self._stream.block_at(start)[1]
        low, high = position.searchsorted((start, stop))
        row, label = (array.take(chosen[low:high]) for array in ordered[:2])
        position, row = position[low:high], row.astype(np.intp)

        rows = self._rows(self._arrays)
        size = rows_at_once(self._setup.width, self._setup.sparse)
        size = min(size, max(1, _MOST_STEPS // parts.steps_per_row))
        for k, bounds in enumerate(pairwise([start, *position[size::size].tolist(), stop])):
            span = slice(k * size, (k + 1) * size)
            yield Batch(rows.take(row[span]), label[span], position[span], parts, *bounds)
