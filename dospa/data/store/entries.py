"""The rows of a sparse block, from the chunks of its `data` and `indices`.

Those chunks hold equally many values, so a row may begin in one and end in another.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from dospa.data.matrices import SparseRows
from dospa.data.source import Part

Decoded = Iterator[tuple[int, np.ndarray]]  # stored chunks with their numbers, rising


def chunks_of_rows(indptr: np.ndarray, rows: Sequence[np.ndarray], size: int) -> list[int]:
    """The stored chunks that cover each group of rising rows, from its first row to its last."""
    spans = ((indptr[group[0]] // size, -(-indptr[group[-1] + 1] // size)) for group in rows)
    return sorted({number for span in spans for number in range(*span)})


class _Entries:
    """Reads rising ranges of an array. A chunk is decoded just before use, to be in the cache."""

    def __init__(self, chunks: Decoded, size: int, dtype: str) -> None:
        self._chunks, self._size, self._dtype = chunks, size, dtype
        self._number, self._chunk = -1, np.empty(0, dtype)

    def between(self, start: int, stop: int) -> np.ndarray:
        entries, done = np.empty(stop - start, self._dtype), 0
        while done < len(entries):
            number, first = divmod(start + done, self._size)
            while self._number < number:
                self._number, self._chunk = next(self._chunks)
            taken = self._chunk[first : first + len(entries) - done]
            entries[done : done + len(taken)], done = taken, done + len(taken)
        return entries


def sparse_chunks(
    indptr: np.ndarray,
    rows: Sequence[np.ndarray],
    size: int,
    dtype: str,
    data: Decoded,
    indices: Decoded,
) -> Iterator[Part]:
    """A `Part` for each group of rows. Each can be made only once, and they must go in order."""
    arrays = _Entries(data, size, dtype), _Entries(indices, size, "int32")

    def make(first: int, last: int) -> SparseRows:
        starts = indptr[first : last + 2]
        values, columns = (array.between(int(starts[0]), int(starts[-1])) for array in arrays)
        return SparseRows(values, columns, (starts - starts[0]).astype(np.int32))

    return (Part(partial(make, group[0], group[-1]), group - group[0]) for group in rows)
