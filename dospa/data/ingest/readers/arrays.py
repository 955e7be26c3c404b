"""Arrays whose first axis runs over examples: NumPy, Dask, xarray, or bytes in a file."""

import math
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from dospa.data.ingest.readers.base import (
    Piece,
    Request,
    counted_from,
    require_n_features,
    rows_per_piece,
)
from dospa.data.matrices import csr
from dospa.errors import DospaError
from dospa.settings import MAX_EXAMPLES

Shape = tuple[int, ...]


def _label_column(name: str, width: int, request: Request) -> int | None:
    """The label's column in an array of labels. QMNIST's, for one, has other columns too."""
    given = request.options.label
    if request.labels != "only" or (given is None and width > 1):
        return None
    columns = {"first": 0, "last": width - 1} | {str(k + 1): k for k in range(width)}
    if width > 1 and given not in columns:
        raise DospaError(f"{name} has no column {given!r}; give a number, 1 to {width:,}")
    return columns.get(given or "", 0)


def pieces_of(
    name: str, shape: Shape, slices: Iterable[np.ndarray], request: Request
) -> Iterator[Piece]:
    """An array of this shape, given in consecutive slices. A single axis means labels."""
    if not shape or min(shape) < 1 or shape[0] > MAX_EXAMPLES:
        raise DospaError(f"{name} has the shape {shape}, which cannot hold examples")
    width = math.prod(shape[1:])
    require_n_features(width, f"{name}, of shape {shape}")
    column = 0 if len(shape) == 1 else _label_column(name, width, request)
    sides = shape[1:] if len(shape) == 3 else [side for side in shape[1:] if side > 1]
    image_shape = (sides[0], sides[1]) if len(sides) == 2 else None
    first, step = 0, rows_per_piece(width)
    for values in slices:
        for start in range(0, len(values), step):
            rows, place = values[start : start + step].reshape(-1, width), counted_from(name, first)
            if column is not None:
                yield Piece(np.empty((len(rows), 0)), rows[:, column], place, shape[0])
            else:
                yield Piece(rows, None, place, shape[0], image_shape)
            first += len(rows)


def require_size(name: str, shape: Shape, dtype: np.dtype, found: int) -> None:
    claimed = math.prod(shape) * dtype.itemsize
    if found != claimed:
        state = "is cut short, or its header is wrong" if found < claimed else "is too long"
        raise DospaError(
            f"{name} {state}: the header claims the shape {shape}, or {claimed:,} bytes,"
            f" and {'only ' * (found < claimed)}{found:,} follow it"
        )


def slices_of_stream(
    name: str, stream: IO[bytes], shape: Shape, dtype: np.dtype
) -> Iterator[np.ndarray]:
    """The rest of a stream, which must be exactly one array in row order."""
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    step = rows_per_piece(row_bytes)
    for first in range(0, shape[0], step):
        size = min(step, shape[0] - first) * row_bytes
        content = stream.read(size)
        if len(content) < size:
            require_size(name, shape, dtype, first * row_bytes + len(content))
        yield np.frombuffer(content, dtype).reshape(-1, *shape[1:])
    if stream.read(1):  # reaching the end also makes a decompressor check its CRC
        raise DospaError(f"{name} goes on past the {shape[0]:,} examples that its header claims")


def read(name: str, array: Any, request: Request) -> Iterator[Piece]:
    if hasattr(array, "dims") and getattr(array, "chunks", None) and hasattr(array, "data"):
        array = array.data  # the Dask array inside an xarray one
    if hasattr(array, "compute_chunk_sizes") and np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    if hasattr(array, "tocsr"):
        if request.labels != "only":
            return _sparse_pieces(name, csr(array))
        array = array.tocsr()
    if not hasattr(array, "shape"):
        try:
            array = np.asarray(array)
        except (ValueError, TypeError) as error:
            raise DospaError(f"{name} is not an array: {error}") from None
    return pieces_of(name, tuple(array.shape), _slices_of_array(array), request)


def _sparse_pieces(name: str, x: Any) -> Iterator[Piece]:
    if x.ndim != 2 or min(x.shape) < 1:
        raise DospaError(f"{name} has the shape {x.shape}, which cannot hold examples")
    require_n_features(x.shape[1], name, sparse=True)
    try:
        x.check_format()  # the kernels check no bounds
    except ValueError as error:
        raise DospaError(f"{name} is a damaged sparse matrix: {error}") from None
    step = rows_per_piece(x.nnz // x.shape[0])
    for first in range(0, x.shape[0], step):
        yield Piece(x[first : first + step], None, counted_from(name, first), x.shape[0])


def _slices_of_array(array: Any) -> Iterator[np.ndarray]:
    if hasattr(array, "dask"):  # by its own chunks, so that each is computed once
        slices = (array.blocks[k].compute() for k in range(array.numblocks[0]))
    else:
        step = rows_per_piece(math.prod(array.shape[1:]))
        slices = (array[first : first + step] for first in range(0, array.shape[0], step))
    for values in slices:
        if np.ma.is_masked(values):
            values = np.where(values.mask, np.nan, values.data)
        yield values.toarray() if hasattr(values, "toarray") else np.asarray(values)
