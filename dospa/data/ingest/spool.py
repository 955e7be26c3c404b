"""Examples parked in a temporary file, until their width, type and classes are known."""

from typing import IO, NamedTuple

import numpy as np

# Reading past this many unwanted bytes costs about as much as one more call.
_GAP_BYTES = 2**15


class _Segment(NamedTuple):
    first: int
    offset: int
    record: np.dtype


class Spool:
    """It reads and writes, since the pages of a memory map would count as the process's memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._segments: list[_Segment] = []
        self._size = 0
        self.length = self.n_features = 0
        self.holds_floats = False

    def append(self, x: np.ndarray, label: np.ndarray) -> None:
        records = np.empty(len(x), [("label", np.int16), ("x", x.dtype, x.shape[1:])])
        records["label"], records["x"] = label, x
        self._segments.append(_Segment(self.length, self._size, records.dtype))
        self._file.seek(self._size)
        self._size += self._file.write(records.tobytes())
        self.length += len(x)
        self.n_features = max(self.n_features, x.shape[1])
        self.holds_floats |= x.dtype != np.uint8

    def take(self, rows: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """These rows, padded with zeros to `width`, and their labels."""
        x = np.zeros((len(rows), width), np.float32 if self.holds_floats else np.uint8)
        label = np.empty(len(rows), np.int16)
        order = np.argsort(rows)
        cuts = rows[order].searchsorted([segment.first for segment in self._segments[1:]])
        for segment, own in zip(self._segments, np.split(order, cuts), strict=True):
            if len(own):
                records = self._records(segment, rows[own] - segment.first)
                x[own, : records["x"].shape[1]], label[own] = records["x"], records["label"]
        return x, label

    def _records(self, segment: _Segment, rising: np.ndarray) -> np.ndarray:
        size, span = segment.record.itemsize, int(rising[-1] - rising[0]) + 1

        def read(row: int, count: int) -> bytes:
            self._file.seek(segment.offset + row * size)
            return self._file.read(count * size)

        if (span - len(rising)) * size < _GAP_BYTES * len(rising):
            return np.frombuffer(read(int(rising[0]), span), segment.record)[rising - rising[0]]
        return np.frombuffer(b"".join(read(row, 1) for row in rising.tolist()), segment.record)
