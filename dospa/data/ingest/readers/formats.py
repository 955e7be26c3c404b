"""The table of formats, and the checks that examples pass whatever their format."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dospa.data.ingest.readers import arrays, delimited, idx, libsvm, npy, npz, parquet
from dospa.data.ingest.readers.base import Piece, Request, quoted
from dospa.data.ingest.readers.foreign import refuse_foreign
from dospa.data.ingest.readers.input_file import InputFile
from dospa.data.ingest.readers.pairing import with_labels
from dospa.data.matrices import Matrix, csr, is_sparse
from dospa.errors import DospaError

# Each has `recognises` and `read`. The first that recognises a file reads it.
_BINARY_FORMATS, _TEXT_FORMATS = (idx, npy, npz, parquet), (libsvm, delimited)
# Sums of many such values, times weights, still fit a float32.
LARGEST_VALUE = 1e30


def name_of(data: Any, role: str) -> str:
    return data.name if isinstance(data, InputFile) else f"the {role} array"


def format_of(file: InputFile, request: Request) -> Any:
    if binary := next((form for form in _BINARY_FORMATS if form.recognises(file, request)), None):
        return binary
    refuse_foreign(file, request)
    return next(form for form in _TEXT_FORMATS if form.recognises(file, request))


def is_chunks(data: Any) -> bool:
    """Whether this yields `(X, y)` again and again, and is not itself an array."""
    if isinstance(data, list | tuple):
        first = data[0] if data else ()
        return (
            isinstance(first, tuple) and len(first) == 2 and len(getattr(first[0], "shape", ())) > 1
        )
    return isinstance(data, Iterable) and not any(
        hasattr(data, a) for a in ("shape", "__len__", "__array__")
    )


def _read(data: Any, name: str, request: Request) -> Iterator[Piece]:
    if isinstance(data, InputFile):
        return format_of(data, request).read(data, request)
    if hasattr(data, "partitions") and hasattr(data, "divisions"):  # Dask's frame, or its series
        parts = (part.compute() for part in data.partitions)
        frames = (part if part.ndim == 2 else part.to_frame() for part in parts)
        return parquet.read_frames(name, frames, None, request)
    if hasattr(data, "columns") and hasattr(data, "iloc"):
        return parquet.read_frames(name, [data], len(data), request)
    return arrays.read(name, data, request)


def _read_chunks(chunks: Iterable[Any], name: str, request: Request) -> Iterator[Piece]:
    for number, chunk in enumerate(chunks, 1):
        own = f"chunk {number:,} of the {request.group} data"
        if not (isinstance(chunk, tuple) and len(chunk) == 2 and hasattr(chunk[1], "__len__")):
            raise DospaError(f"{own} is a {type(chunk).__name__}, and not a tuple (X, y) of arrays")
        for piece in _labelled(*chunk, own, f"the y of {own}", request) if len(chunk[1]) else ():
            request = replace(request, columns=request.columns or piece.columns)
            yield replace(piece, total=None)


def _labelled(
    data: Any, labels: Any, name: str, labels_name: str, request: Request
) -> Iterator[Piece]:
    only = replace(request, labels="only", n_features=None, columns=None)
    pieces = _read(data, name, replace(request, labels="apart"))
    return with_labels(pieces, _read(labels, labels_name, only), name, labels_name)


def read_examples(data: Any, labels: Any, request: Request) -> Iterator[Piece]:
    """Pieces of a file, an array or chunks, with sound values as uint8 or float32."""
    name = name_of(data, request.group)
    if labels is not None:
        pieces = _labelled(data, labels, name, name_of(labels, f"{request.group} labels"), request)
    else:
        pieces = (_read_chunks if is_chunks(data) else _read)(data, name, request)
    for piece in pieces:
        width, expected = piece.x.shape[1], request.n_features
        if not (width or piece.words):
            raise DospaError(f"{name} holds one value a row, as labels do, and no features")
        if piece.labels is None and request.labels == "inside":
            raise DospaError(f"{name} holds no labels; give them with --{request.group}-labels")
        if expected not in (None, width) and not (piece.is_open_ended or piece.words):
            raise DospaError(f"{name} has {width:,} features, but {expected:,} are expected")
        if piece.is_open_ended and width > (expected or width) and request.labels != "optional":
            where = piece.place(
                _locate(piece.x, int(piece.x.indices.argmax()))[0] if piece.x.nnz else 0
            )
            raise DospaError(f"{where} has feature {width:,}, but {expected:,} are expected")
        yield replace(piece, x=_narrowed(piece, request.fill))


def _locate(x: Matrix, entry: int) -> tuple[int, int]:
    """The row and the column of a stored value."""
    if is_sparse(x):
        return int(x.indptr.searchsorted(entry, "right")) - 1, int(x.indices[entry])
    return divmod(entry, x.shape[1])


def _narrowed(piece: Piece, fill: Any) -> Matrix:
    x = piece.x
    if x.dtype.kind not in "biuf":
        raise DospaError(f"{piece.place(0)} holds values of the type {x.dtype}, not real numbers")
    if not is_sparse(x):
        if fill is None or x.dtype.kind != "f":
            return _narrowed_values(piece, x, False)
        if np.ndim(fill):  # an array may hold a table's indicators after its numbers
            fill = np.pad(fill, (0, x.shape[1]))[: x.shape[1]]
        return _narrowed_values(piece, np.where(np.isnan(x), fill, x), True)
    if not piece.is_open_ended:  # LIBSVM text is read into this form already
        x.sum_duplicates()
    x = csr((_narrowed_values(piece, x.data, False), x.indices, x.indptr), shape=x.shape)
    if not x.data.all():
        x.eliminate_zeros()
    return x


def _narrowed_values(piece: Piece, values: np.ndarray, may_be_missing: bool) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    with np.errstate(over="ignore"):
        floats = values.astype(np.float32, order="C", copy=False)
    is_sound = np.abs(floats) <= np.float32(LARGEST_VALUE)
    if may_be_missing:
        is_sound |= np.isnan(floats)
    if not is_sound.all():
        entry = int(is_sound.argmin())
        (row, column), value = _locate(piece.x, entry), values.flat[entry]
        names = piece.columns.number_names if piece.columns else ()
        feature = quoted(names[column]) if len(names) == piece.x.shape[1] else f"{column + 1:,}"
        problem = f"{value}; values must be numbers within ±{LARGEST_VALUE:g}"
        if np.isnan(value):
            remedy = "import it with --missing mean or zero, or see --ignore-columns"
            problem = "missing or NaN" + f"; {remedy}" * (not is_sparse(piece.x))
        raise DospaError(f"{piece.place(row)}: feature {feature} is {problem}")
    with np.errstate(invalid="ignore"):
        whole = floats.astype(np.uint8)
    # Adding zero turns -0.0 into 0.0, which is all that a sparse file can say.
    return whole if np.array_equal(whole, floats) else floats + np.float32(0)
