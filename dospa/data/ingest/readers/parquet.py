"""Parquet files, and pandas frames, which Arrow presents in the same way."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from dospa.data.ingest.readers.base import Piece, Request, counted_from, rows_per_piece
from dospa.data.ingest.readers.columns import SAMPLE_ROWS, Table
from dospa.data.ingest.readers.input_file import InputFile
from dospa.data.ingest.readers.tables import Converter
from dospa.errors import DospaError
from dospa.progress import ignore

_BUFFER_BYTES = 2**16
_MAX_BATCH_ROWS = 2048
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def recognises(file: InputFile, request: Request) -> bool:
    return file.head.startswith(b"PAR1")


def read(file: InputFile, request: Request) -> Iterator[Piece]:
    import pyarrow.parquet  # slow to import

    def with_partitions(batch: Any) -> Any:
        for name in (name for name in file.partitions if name not in batch.schema.names):
            batch = batch.append_column(name, pyarrow.repeat(file.partitions[name], len(batch)))
        return batch

    with file.open(seekable=True) as stream:
        try:
            reader = pyarrow.parquet.ParquetFile(
                stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            # A column of lists has an unknown width until a row of it is read.
            width = sum(
                row.nbytes // 8 for row in islice(reader.iter_batches(1, use_threads=False), 1)
            )
            size = min(_MAX_BATCH_ROWS, rows_per_piece(width))
            batches = map(with_partitions, reader.iter_batches(size, use_threads=False))
            yield from _pieces(file.name, batches, reader.metadata.num_rows, request)
        except pyarrow.ArrowException as error:
            raise DospaError(f"{file.name} is cut short or damaged: {error}") from None


def read_frames(
    name: str, frames: Iterable[Any], total: int | None, request: Request
) -> Iterator[Piece]:
    """Consecutive parts of one frame."""
    import pyarrow

    def batches(frame: Any) -> list[Any]:
        try:
            table = pyarrow.Table.from_pandas(frame.rename(columns=str), preserve_index=False)
        except (pyarrow.ArrowException, ValueError, TypeError) as error:
            raise DospaError(f"cannot read {name}: {error.args[0]}") from None
        return table.to_batches(rows_per_piece(table.num_columns))

    return _pieces(name, chain.from_iterable(map(batches, frames)), total, request)


def _pieces(
    name: str, batches: Iterable[Any], total: int | None, request: Request
) -> Iterator[Piece]:
    first = 0
    for batch in filter(len, batches):
        if not first:
            converter = Converter(_describe(name, batch, request), request)
        yield converter.piece(batch.columns, counted_from(name, first), total)
        first += len(batch)


def _describe(name: str, batch: Any, request: Request) -> Table:
    header = batch.schema.names
    sample = [
        [] if column.type.num_fields else [str(v)[:200] for v in column[:SAMPLE_ROWS].to_pylist()]
        for column in batch.columns
    ]
    unnamed = frozenset(k for k, title in enumerate(header) if _UNNAMED_INDEX.fullmatch(title))
    table = Table(name, header, sample, unnamed)
    # An index that has a name may be the label.
    index = (batch.schema.pandas_metadata or {}).get("index_columns", [])
    if request.layout.ignore_columns is None and any(title in index for title in header):
        roles = table.roles(replace(request, progress=ignore))
        for column in (c for c in roles.numbers + roles.words if header[c] in index):
            raise DospaError(
                f"{name}: {table.title(column)} is a pandas index; leave it out with"
                f" --ignore-columns {column + 1}, or keep it with --ignore-columns ''"
            )
    return table
