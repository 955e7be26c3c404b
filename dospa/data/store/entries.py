"""The rows of a sparse block, from the chunks of its `data` and `indices`.

Those chunks hold equally many *entries*, so a row may begin in one and end in another.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from dospa.data.matrices import SparseRows
from dospa.data.source import Part

Chunks = Iterator[tuple[int, np.ndarray]]  # with their numbers, rising


def chunks_of_rows(indptr: np.ndarray, rows: Sequence[np.ndarray], size: int) -> list[int]:
    """The chunks that hold some groups of rising rows, and the rows between those of a group."""
    spans = ((indptr[own[0]] // size, -(-indptr[own[-1] + 1] // size)) for own in rows)
    return sorted({number for span in spans for number in range(*span)})


class _Entries:
    """Gives rising ranges of an array. Each chunk is taken only when needed, and so is in cache."""

    def __init__(self, chunks: Chunks, size: int, dtype: str) -> None:
        self._chunks, self._size, self._dtype = chunks, size, dtype
        self._number, self._chunk = -1, np.empty(0, dtype)

    def between(self, start: int, stop: int) -> np.ndarray:
        entries, done = np.empty(stop - start, self._dtype), 0
        while done < len(entries):
            number, first = divmod(start + done, self._size)
            while self._number < number:
                self._number, self._chunk = next(self._chunks)
            own = self._chunk[first : first + len(entries) - done]
            entries[done : done + len(own)], done = own, done + len(own)
        return entries


def parts_of_rows(
    indptr: np.ndarray,
    rows: Sequence[np.ndarray],
    size: int,
    dtype: str,
    data: Chunks,
    indices: Chunks,
) -> Iterator[Part]:
    """A part for each group of rows. Each can be made once, in their order."""
    arrays = _Entries(data, size, dtype), _Entries(indices, size, "int32")

    def make(first: int, last: int) -> SparseRows:
        own = indptr[first : last + 2]
        values, columns = (array.between(int(own[0]), int(own[-1])) for array in arrays)
        return SparseRows(values, columns, (own - own[0]).astype(np.int32))

    return (Part(partial(make, own[0], own[-1]), own - own[0]) for own in rows)
