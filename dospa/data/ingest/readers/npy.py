"""NumPy's `.npy`, read a piece at a time and never through pickle."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from dospa.data.ingest.readers import arrays
from dospa.data.ingest.readers.base import Piece, Request, rows_per_piece
from dospa.data.ingest.readers.input_file import InputFile
from dospa.errors import DospaError


def recognises(file: InputFile, request: Request) -> bool:
    return file.head.startswith(npy_format.MAGIC_PREFIX)


def read(file: InputFile, request: Request) -> Iterator[Piece]:
    with file.open() as stream:
        yield from read_stream(file.name, stream, file.size, request)


def read_stream(
    name: str, stream: IO[bytes], size: int | None, request: Request
) -> Iterator[Piece]:
    try:
        is_old = npy_format.read_magic(stream) == (1, 0)
        header = npy_format.read_array_header_1_0 if is_old else npy_format.read_array_header_2_0
        shape, by_column, dtype = header(stream)
    except (ValueError, SyntaxError, TokenError):
        raise DospaError(f"{name} is cut short or damaged inside its header") from None
    if dtype.hasobject:
        raise DospaError(
            f"{name} holds Python objects, which only pickle can read;"
            " save it after .astype(float), or .astype(str) for labels"
        )
    if dtype.kind not in "biufSU" or not dtype.itemsize:
        raise DospaError(f"{name} holds values of the type {dtype}, not plain numbers or text")
    if size is not None:
        arrays.require_size(name, shape, dtype, size - stream.tell())
    slices_of = _slices_of_columns if by_column else arrays.slices_of_stream
    return arrays.pieces_of(name, shape, slices_of(name, stream, shape, dtype), request)


def _slices_of_columns(
    name: str, stream: IO[bytes], shape: arrays.Shape, dtype: np.dtype
) -> Iterator[np.ndarray]:
    """Fortran order, as pandas gives it. That needs seeks, which a compressed stream lacks."""
    width = math.prod(shape[1:])
    step = rows_per_piece(width)
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        arrays.require_size(name, shape, dtype, copy.tell())
        for first in range(0, shape[0], step):
            columns = np.empty((width, min(step, shape[0] - first)), dtype)
            for number, column in enumerate(columns):
                copy.seek((number * shape[0] + first) * dtype.itemsize)
                column[:] = np.frombuffer(copy.read(column.nbytes), dtype)
            yield columns.reshape(*shape[:0:-1], -1).T
