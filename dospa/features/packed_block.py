"""A whole block of the stream as rows, which the threads of a task share."""

import threading
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from dospa.data.source import BLOCK, CHUNK, Fetched, Part
from dospa.data.stream import Stream
from dospa.features.base import Features, Packer
from dospa.features.stages import Packers
from dospa.kernels.rows import Rows, aligned_empty, padded
from dospa.kernels.simd.llvm import LANES
from dospa.learners.base import Arrays
from dospa.learners.batch import Batch, Tested
from dospa.learners.problem import Problem, of_classes
from dospa.learners.rows import AT_POSITION, numbered, room_for_values, rows_at_once

_PER_ROW = {"start": np.int64, "stop": np.int64, "scale": np.float32, "squared_norm": np.float32}
_LEAST_VALUES = 2**20  # in a batch, or it would spend most of its time in Python
_MOST_STEPS = 2**21  # in a batch, whose list of steps takes 8 bytes for each
# A block's own examples, and then any later ones that are tested during it. Each range comes with
# the stream position of its block.
Ranges = list[tuple[int, Fetched]]


def _layout(stream: Stream, features: Features) -> dict[str, tuple[Any, int]]:
    """Each array's type and length, with room for rows that have no zeros."""
    info, rows = stream.source.info, min(BLOCK, -(-stream.stored_length // CHUNK) * CHUNK)
    values = rows * padded(features.setup(info).width - 1)
    value, feature = features.row_types(info)
    if is_csr := feature is np.int32:
        values = room_for_values(features.most_entries(info, rows), rows)
    copies = 3 if stream.delay else 1  # a delay needs room for rows of two later blocks
    values = copies * values + LANES  # packing writes whole vectors
    per_row = _PER_ROW | {"label": info.label_type, "offset": np.uint16, "weight": np.float64}
    arrays = {name: (dtype, copies * rows) for name, dtype in per_row.items()}
    indices = values if is_csr else values // 2
    arrays |= {"value": (value, values)} | ({"feature": (feature, indices)} if feature else {})
    return arrays


def packed_bytes(stream: Stream, features: Features) -> int:
    """The most that a block can take. Sparse rows touch only a part of it."""
    return sum(
        count * np.dtype(dtype).itemsize for dtype, count in _layout(stream, features).values()
    )


def fetch_ranges(
    stream: Stream, start: int, stop: int, classes: np.ndarray, is_shuffled: bool
) -> Ranges:
    """What it takes to train from `start` to `stop`, within one block."""
    if is_shuffled:
        _, start, end = stream.block_at(start)
        stop = min(end, stream.length)
    later = stream.ranges(start + stream.delay, min(stop + stream.delay, stream.length))
    ranges = [(start, stop), *(later if stream.delay else ())]
    return [(stream.block_at(low)[1], stream.fetch(low, high, classes)) for low, high in ranges]


def _chunks(fetched: Fetched, first: int, packers: Packers) -> Iterator[tuple[Part, Packer]]:
    """The chunks of the block at the position `first`, cut wherever the packer changes."""
    starts, done = np.array(list(packers)), 0
    for chunk in (chunk for chunk in fetched.parts if len(chunk.row)):
        if starts[-1] <= first:
            yield chunk, packers[starts[-1]]()
            continue
        position = first + fetched.position[done : (done := done + len(chunk.row))] % BLOCK
        stage, x = starts[starts.searchsorted(position, "right") - 1], chunk.make()
        for low, high in pairwise([0, *np.flatnonzero(np.diff(stage)) + 1, len(stage)]):
            yield Part(lambda x=x: x, chunk.row[low:high]), packers[stage[low]]()  # type: ignore[misc]


class PackedBlock:
    """Values are stored in the source's order, and the per-row arrays in stream order."""

    def __init__(self, stream: Stream, features: Features) -> None:
        self._stream, self._setup, self._arrays = stream, features.setup(stream.source.info), {}
        self._features = features
        for name, (dtype, count) in _layout(stream, features).items():
            self._arrays[name] = aligned_empty((count,), dtype)
        self._count, self._is_weighted, self._sorting = 0, False, threading.Lock()
        self._later = np.zeros(0, np.int64)  # the positions of the rows that follow the block's own
        self._kept: dict[str, Arrays] = {}  # the per-row arrays in the source's order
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

    def _pack(self, first: int, fetched: Fetched, packers: Packers, at: int, end: int) -> int:
        """Write the rows from the row `at` and the value `end` on, and return their values' end."""
        out = self._rows({name: np.empty(BLOCK, dtype) for name, dtype in _PER_ROW.items()})
        done = 0
        for chunk, pack in _chunks(fetched, first, packers):
            with numbered(fetched.position[done:], AT_POSITION):
                rows = self._features.pack_in_place(pack, chunk, out, end)
                rows = rows or self._append(pack(chunk.make(), chunk.row), end)
            for name in _PER_ROW:
                self._arrays[name][at + done : at + done + len(chunk.row)] = getattr(rows, name)
            done, end = done + len(chunk.row), int(rows.stop[-1])
        return end

    def fill(
        self,
        ranges: Ranges,
        packers: Packers,
        class_weights: np.ndarray | None = None,
        key: str = "",
    ) -> None:
        """Examples of weight 0 are left out.

        The `key` of the last call means the same rows in another order, which are not packed again.
        """
        count, end, positions = 0, 0, []
        self._is_weighted = class_weights is not None or ranges[0][1].weight is not None
        kept, self._kept = self._kept.get(key), {}
        for first, fetched in ranges:
            arrays = {name: self._arrays[name][count:] for name in (*_PER_ROW, "label", "offset")}
            done, order = len(fetched.label), fetched.stream_order()
            if kept:
                for name in _PER_ROW:
                    arrays[name][:done] = kept[name]
            else:
                end = self._pack(first, fetched, packers, count, end)
            if key:
                self._kept[key] = {name: arrays[name][:done].copy() for name in _PER_ROW}
            arrays["label"][:done], arrays["offset"][:done] = (
                fetched.label,
                fetched.position,  # its low 16 bits
            )
            if self._is_weighted:
                weight = arrays["weight"] = self._arrays["weight"][count:]
                weight[:done] = 1 if fetched.weight is None else fetched.weight
                weight[:done] *= 1 if class_weights is None else class_weights[fetched.label]
                order = order[weight[order] > 0]
            for array in arrays.values():
                array[: len(order)] = array.take(order, mode="clip")
            positions.append(first + arrays["offset"][: len(order)].astype(np.int64))
            count += len(order)
        self._count, self._orders = len(positions[0]), {}
        self._later = np.concatenate([self._later[:0], *positions[1:]])

    def _in_order(self, start: int, shuffle: tuple[int, int] | None) -> tuple[np.ndarray, ...]:
        """The rows, their labels and their offsets in the block, once for all threads."""
        with self._sorting:
            if shuffle not in self._orders:
                label, offset = (self._arrays[name][: self._count] for name in ("label", "offset"))
                row = np.arange(self._count)
                if shuffle:
                    offset = self._stream.shuffled_offsets(start, *shuffle).take(offset)
                    row = np.argsort(offset, kind="stable")
                    label, offset = label.take(row), offset.take(row)
                self._orders[shuffle] = row, label, offset
        return self._orders[shuffle]

    def batches(
        self,
        start: int,
        stop: int,
        parts: Problem,
        shuffle: tuple[int, int] | None,
        tests: bool = False,
    ) -> Iterator[Batch]:
        """Batches that cover these positions without a gap, in the order of an `Entry.shuffle`.

        With `tests`, they hold the examples of every class, and say which are to be scored.
        """
        first, ordered = self._stream.block_at(start)[1], self._in_order(start, shuffle)
        low, high = ordered[2].searchsorted(np.array([start, stop]) - first)
        row, label, offset = (array[low:high] for array in ordered)
        if not (takes_all := tests or len(parts.classes) == self._setup.n_classes):
            chosen = np.flatnonzero(of_classes(label, parts.classes))
            row, label, offset = (array.take(chosen) for array in (row, label, offset))
        position, are_in_order = offset.astype(np.int64) + first, takes_all and not shuffle

        rows, size = self._rows(self._arrays), rows_at_once(self._setup.width, self._setup.sparse)
        if not self._setup.sparse:
            size = max(size, _LEAST_VALUES // padded(self._setup.width))
        size = min(size, max(1, _MOST_STEPS // (parts.n_scores if tests else parts.steps_per_row)))
        for k, bounds in enumerate(pairwise([start, *position[size::size].tolist(), stop])):
            span = slice(k * size, (k + 1) * size)
            own, count = (label[span].copy(), position[span]), len(label[span])
            numbers, labels, due = np.arange(count), *own
            needed: Any = slice(low + span.start, low + span.start + count)
            needed = needed if are_in_order else row[span]
            if tests and self._stream.delay:
                later = np.arange(*self._later.searchsorted(np.add(bounds, self._stream.delay)))
                numbers, due = (
                    count + np.arange(len(later)),
                    self._later[later] - self._stream.delay,
                )
                needed, labels = (
                    np.append(row[span], self._count + later),
                    self._arrays["label"][self._count + later],
                )
            scores = np.empty((len(numbers) * tests, parts.n_scores), np.float32)
            tested = Tested(numbers, labels, due, scores) if tests else None
            weights = self._arrays["weight"][needed].copy() if self._is_weighted else None
            yield Batch(rows.take(needed), *own, parts, *bounds, 0, weights, tested)
