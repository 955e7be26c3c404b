"""Parquet and Feather files, and pandas frames, which Arrow presents in the same way."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from dospa.data.ingest.readers.base import RawTable, Request, counted_from, rows_per_piece
from dospa.data.ingest.readers.input_file import InputFile
from dospa.errors import DospaError

_BUFFER_BYTES = 2**16


def recognises(file: InputFile, request: Request) -> bool:
    return file.head.startswith((b"PAR1", b"ARROW1\0", b"\xff\xff\xff\xff"))


def read(file: InputFile, request: Request) -> Iterator[RawTable]:
    from pyarrow import parquet  # slow to import

    with file.open(seekable=True) as stream:
        try:
            if file.head.startswith(b"PAR1"):
                options = {"pre_buffer": False, "page_checksum_verification": True}
                reader = parquet.ParquetFile(stream, buffer_size=_BUFFER_BYTES, **options)
                # A column of lists has an unknown width until a row of it is read.
                first = islice(reader.iter_batches(1, use_threads=False), 1)
                size = rows_per_piece(sum(row.nbytes // 32 for row in first))
                batches = reader.iter_batches(size, use_threads=False)
                yield from _tables(file.name, batches, reader.metadata.num_rows)
            elif file.head.startswith(b"ARROW1"):
                reader = pa.ipc.open_file(stream)
                yield from _tables(
                    file.name, map(reader.get_batch, range(reader.num_record_batches))
                )
            else:
                yield from _tables(file.name, pa.ipc.open_stream(stream))
        except pa.ArrowException as error:
            raise DospaError(f"{file.name} is cut short or damaged: {error}") from None


def to_arrow(values: Any) -> Any:
    """Values of several types, such as numbers beside `"unknown"`, become text."""
    try:
        found = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        found = pa.array([None if v is None else str(v) for v in values], pa.string())
    return found.combine_chunks() if isinstance(found, pa.ChunkedArray) else found


def read_frames(name: str, frames: Iterable[Any], total: int | None) -> Iterator[RawTable]:
    """`frames` are consecutive slices of one frame or series."""

    def batches() -> Iterator[Any]:
        for frame in (data if data.ndim == 2 else data.to_frame() for data in frames):
            size = rows_per_piece(frame.shape[1] // 4)
            for first in range(0, len(frame), size):
                columns = [to_arrow(c) for _, c in frame.iloc[first : first + size].items()]
                yield pa.record_batch(columns, list(map(str, frame.columns)))

    return _tables(name, batches(), total)


def _tables(name: str, batches: Iterable[Any], total: int | None = None) -> Iterator[RawTable]:
    first = 0
    for batch in batches:
        yield RawTable(batch.schema.names, batch.columns, counted_from(name, first), total)
        first += len(batch)
