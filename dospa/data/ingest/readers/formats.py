"""The table of formats, and the checks that examples pass whatever their format."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from dospa.data.ingest.readers import (
    arrays,
    arrow,
    delimited,
    excel,
    idx,
    json_lines,
    libsvm,
    npy,
    npz,
    tables,
    vowpal,
    weka,
)
from dospa.data.ingest.readers.base import Piece, RawTable, Request
from dospa.data.ingest.readers.input_file import InputFile
from dospa.data.ingest.readers.separate_labels import with_labels
from dospa.data.matrices import converted
from dospa.data.schema.cells import Cells
from dospa.data.schema.columns import ARRAY, Schema
from dospa.errors import DospaError

# Each has `recognises` and `read`. The first that recognises a file reads it.
_BINARY_FORMATS = idx, npy, excel, npz, arrow
_TEXT_FORMATS = json_lines, weka, libsvm, vowpal  # any other text is `delimited`
_ARRAY_FORMATS = idx, npy, npz, libsvm  # the others yield tables
# These formats are refused by name, as they would otherwise be misread as CSV.
_AS_PARQUET = "save it as Parquet, CSV or .npz"
_AS_LIBSVM = "convert it to LIBSVM text, or pass its rows to dospa.import_data as sparse chunks"
_FOREIGN = {
    rb"MATLAB [\d.]+ MAT-file": f"a MATLAB file; {_AS_PARQUET}",
    rb"\x89HDF": f"HDF5; pass its h5py dataset to dospa.import_data, or {_AS_PARQUET}",
    rb"(?s).{256}\0ustar": "a tar archive; unpack it, and name the folder",
    rb"%%MatrixMarket": f"Matrix Market text; {_AS_LIBSVM}",
    rb'\s*\[\s*\{\s*"': "one JSON array; save it as JSON Lines, with a record on each line",
    rb"\S+( +\d+:\d+:\S+){2}": f"libffm text (field:index:value); {_AS_LIBSVM}",
}


def name_of(data: Any, role: str) -> str:
    return data.name if isinstance(data, InputFile) else f"the {role} array"


def format_of(file: InputFile, request: Request) -> Any:
    if binary := next((form for form in _BINARY_FORMATS if form.recognises(file, request)), None):
        return binary
    if what := next((what for start, what in _FOREIGN.items() if re.match(start, file.head)), None):
        raise DospaError(f"{file.name} is {what}")
    return next((form for form in _TEXT_FORMATS if form.recognises(file, request)), delimited)


def is_chunks(data: Any) -> bool:
    """Whether this is an iterable of `(X, y)` tuples, and not an array."""
    if isinstance(data, list | tuple):
        first = data[0] if data and isinstance(data[0], tuple) else ()
        return len(first) == 2 and len(getattr(first[0], "shape", ())) > 1
    is_array = any(hasattr(data, name) for name in ("shape", "__len__", "__array__"))
    return isinstance(data, Iterable) and not is_array


def _with_partitions(table: RawTable, file: InputFile) -> RawTable:
    """Folders such as `year=2020/` stand for columns."""
    new = {k: v for k, v in file.partitions.items() if k not in (table.names or ())}
    if not (new and table.columns):
        return table
    names = table.names or [f"column {k + 1}" for k in range(len(table.columns))]
    cells = [v.replace("__HIVE_DEFAULT_PARTITION__", "") or None for v in new.values()]
    columns = [pa.repeat(pa.scalar(cell, pa.string()), len(table.columns[0])) for cell in cells]
    is_typed = table.is_typed and not {*map(tables.folded, new)} & {*tables.LABEL_NAMES}
    return replace(table, names=[*names, *new], columns=table.columns + columns, is_typed=is_typed)


def _read(data: Any, name: str, request: Request) -> Iterator[Piece]:
    if isinstance(data, InputFile):
        found = (form := format_of(data, request)).read(data, request)
        if form in _ARRAY_FORMATS:
            return found
        found = (_with_partitions(table, data) for table in found)
    elif hasattr(data, "partitions") and hasattr(data, "divisions"):  # Dask's frame, or its series
        found = arrow.read_frames(name, (frame.compute() for frame in data.partitions), None)
    elif hasattr(data, "iloc"):
        found = arrow.read_frames(name, [data], len(data))
    else:
        return arrays.read(name, data, request)
    return tables.pieces_of(name, found, request)


def _read_chunks(chunks: Iterable[Any], name: str, request: Request) -> Iterator[Piece]:
    for number, chunk in enumerate(chunks, 1):
        where = f"chunk {number:,} of the {request.group} data"
        if not (isinstance(chunk, tuple) and len(chunk) == 2 and hasattr(chunk[1], "__len__")):
            raise DospaError(
                f"{where} is a {type(chunk).__name__}, and not a tuple (X, y) of arrays"
            )
        for piece in (
            _labelled(*chunk, where, f"the y of {where}", request) if len(chunk[1]) else ()
        ):
            request = replace(request, schema=request.schema or piece.schema)
            yield replace(piece, total=None)


def _labelled(
    data: Any, labels: Any, name: str, labels_name: str, request: Request
) -> Iterator[Piece]:
    pieces = _read(data, name, replace(request, labels="apart"))
    return with_labels(pieces, read_column(labels, labels_name, request), name, labels_name)


def read_column(values: Any, name: str, request: Request) -> Iterator[Piece]:
    """Labels or weights that are kept apart, as the `labels` of pieces."""
    return _read(values, name, replace(request, labels="only", n_features=None, schema=None))


def read_examples(data: Any, labels: Any, request: Request) -> Iterator[Piece]:
    """Pieces of a file, an array or chunks, each with its `schema` and its `cells`."""
    name = name_of(data, request.group)
    if labels is not None:
        pieces = _labelled(data, labels, name, name_of(labels, f"{request.group} labels"), request)
    else:
        pieces = (_read_chunks if is_chunks(data) else _read)(data, name, request)
    for piece in pieces:
        if not (piece.x.shape[1] or piece.cells):
            raise DospaError(f"{name} holds one value a row, as labels do, and no features")
        if piece.labels is None and request.labels == "inside":
            raise DospaError(
                f"{name} has no labels; give them with --{request.group}-labels, or see `predict`"
            )
        piece = piece if piece.cells else _with_cells(piece, name, request)
        request = replace(request, schema=request.schema or piece.schema)
        yield piece


def _with_cells(piece: Piece, name: str, request: Request) -> Piece:
    """Give an array's piece its cells: one column, or the columns of the training data's table."""
    x, width, expected, schema = piece.x, piece.x.shape[1], request.n_features, request.schema
    if x.dtype.kind not in "biuf":
        raise DospaError(f"{piece.place(0)} holds values of the type {x.dtype}, not real numbers")
    if hasattr(x, "sum_duplicates") and not piece.is_open_ended:  # LIBSVM has no duplicates
        x.sum_duplicates()
    if schema and schema.is_table:
        names, is_new = [column.name for column in schema.used], request.labels == "optional"
        with_left_out = [column.name for column in schema.columns if column.role != "label"]
        if width == len(with_left_out) != len(names) and not piece.is_open_ended:
            if width == schema.n_features:
                raise DospaError(
                    f"{name} may hold the table's columns or its features; give a frame"
                )
            names = with_left_out
        fits = width == len(names) or (piece.is_open_ended and width < len(names))
        if fits and not (is_new and (piece.is_open_ended or width == expected)):
            columns = converted(x, len(names), float, sparse=False).T
            cells = {
                name: Cells(pa.array(values)) for name, values in zip(names, columns, strict=True)
            }
            return replace(piece, schema=schema, cells=cells, is_open_ended=False)
        schema, expected = schema.as_array(), expected if is_new else len(names)
    if expected not in (None, width) and not piece.is_open_ended:
        hint = "; if one is the label, see --label" * (width == (expected or 0) + 1)
        raise DospaError(f"{name} has {width:,} features, but {expected:,} are expected{hint}")
    if expected and width > expected:
        if request.labels != "optional":
            where = piece.place(
                int(x.indptr.searchsorted(x.indices.argmax(), "right")) - 1 if x.nnz else 0
            )
            raise DospaError(f"{where} has feature {width:,}, but {expected:,} are expected")
        request.warn(f"{name} has features past the model's {expected:,}, which are ignored")
    return replace(piece, schema=schema or Schema.of_array(width), cells={ARRAY: Cells(x)})
