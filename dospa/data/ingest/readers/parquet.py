"""Parquet files, and pandas frames, which Arrow presents in the same way."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from dospa.data.ingest.readers.base import (
    Piece,
    Request,
    counted_from,
    require_n_features,
    rows_per_piece,
)
from dospa.data.ingest.readers.columns import SAMPLE_ROWS, Table
from dospa.data.ingest.readers.input_file import InputFile
from dospa.errors import DospaError

_BUFFER_BYTES = 2**16
# A column of lists has an unknown width until it is read.
_MAX_BATCH_ROWS = 2048


def recognises(file: InputFile, request: Request) -> bool:
    return file.head.startswith(b"PAR1")


def read(file: InputFile, request: Request) -> Iterator[Piece]:
    import pyarrow.parquet  # slow to import

    with file.open() as stream:
        try:
            reader = pyarrow.parquet.ParquetFile(
                stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            size = min(_MAX_BATCH_ROWS, rows_per_piece(len(reader.schema_arrow)))
            batches = reader.iter_batches(size, use_threads=False)
            yield from _pieces(file.name, batches, reader.metadata.num_rows, request)
        except pyarrow.ArrowException as error:
            raise DospaError(f"{file.name} is cut short or damaged: {error}") from None


def read_frame(name: str, frame: Any, request: Request) -> Iterator[Piece]:
    import pyarrow

    try:
        table = pyarrow.Table.from_pandas(frame.rename(columns=str), preserve_index=False)
    except (pyarrow.ArrowException, ValueError) as error:
        raise DospaError(f"cannot read {name}: {error.args[0]}") from None
    return _pieces(name, table.to_batches(rows_per_piece(table.num_columns)), len(frame), request)


def _pieces(name: str, batches: Iterable[Any], total: int, request: Request) -> Iterator[Piece]:
    first = 0
    for batch in filter(len, batches):
        if not first:
            table = _describe(name, batch, request)
            label, features = table.roles(request)
        parts = [_numbers(table, batch, column) for column in features]
        require_n_features(sum(part.shape[1] for part in parts), name)
        x = np.hstack(parts) if parts else np.empty((len(batch), 0))
        labels = None if label is None else np.array(batch[label].to_pylist(), object)
        columns = table.names(features) if x.shape[1] == len(features) else ()
        yield Piece(x, labels, counted_from(name, first), total, columns=columns)
        first += len(batch)


def _describe(name: str, batch: Any, request: Request) -> Table:
    header = batch.schema.names
    index = (batch.schema.pandas_metadata or {}).get("index_columns", [])
    # pandas writes its index after the columns. One that has a name may be the label.
    while header and header[-1] in index and header[-1].startswith("__index_level_"):
        header.pop()
    sample = [
        [str(value)[:200] for value in batch[column][:SAMPLE_ROWS].to_pylist()]
        for column in range(len(header))
    ]
    table = Table(name, header, sample)
    settled = request.layout.ignore_columns is not None
    for column, title in enumerate(header):
        if title in index and not settled and column != table.roles(request)[0]:
            raise DospaError(
                f"{name}: {table.title(column)} is a pandas index; leave it out with"
                f" --ignore-columns {column + 1}, or keep it with --ignore-columns ''"
            )
    return table


def _numbers(table: Table, batch: Any, column: int) -> np.ndarray:
    """A column of numbers, or of equally long lists of them, as a matrix. A null becomes NaN."""
    from pyarrow import types

    values, shape = batch[column], [len(batch)]
    while hasattr(values, "value_lengths"):
        lengths = values.value_lengths().unique().to_pylist()
        if len(lengths) != 1 or not lengths[0]:
            raise DospaError(f"{table.name}: the lists in {table.title(column)} differ in length")
        values, shape = values.flatten(), [*shape, lengths[0]]
    kinds = types.is_integer, types.is_floating, types.is_boolean, types.is_decimal
    if not any(is_kind(values.type) for is_kind in kinds):
        raise DospaError(
            f"{table.name}: {table.title(column)} holds {values.type}, not numbers;"
            " see --label and --ignore-columns"
        )
    numbers = values.to_numpy(zero_copy_only=False)
    numbers = numbers.astype(float) if numbers.dtype == object else numbers
    return numbers.reshape(len(batch), math.prod(shape[1:]))
