"""IDX, the format of MNIST: a type, the sizes of the axes, and then big-endian values."""

import struct
from collections.abc import Iterator

import numpy as np

from dospa.data.ingest.readers import arrays
from dospa.data.ingest.readers.base import Piece, Request
from dospa.data.ingest.readers.input_file import InputFile
from dospa.errors import DospaError

TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def recognises(file: InputFile, request: Request) -> bool:
    return len(file.head) >= 4 and file.head[:2] == b"\0\0" and file.head[2] in TYPES


def read(file: InputFile, request: Request) -> Iterator[Piece]:
    with file.open() as stream:
        _, _, code, axes = stream.read(4)
        sizes = stream.read(4 * axes)
        if len(sizes) < 4 * axes:
            raise DospaError(f"{file.name} is cut short inside its header")
        shape, dtype = struct.unpack(f">{axes}I", sizes), np.dtype(TYPES[code])
        if file.size is not None:
            arrays.require_size(file.name, shape, dtype, file.size - stream.tell())
        slices = arrays.slices_of_stream(file.name, stream, shape, dtype)
        yield from arrays.pieces_of(file.name, shape, slices, request)
