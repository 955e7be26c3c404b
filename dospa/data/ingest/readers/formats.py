"""The table of formats, and the checks that examples pass whatever their format."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dospa.data.ingest.readers import arrays, delimited, idx, libsvm, npy, npz, parquet
from dospa.data.ingest.readers.base import Piece, Request, quoted
from dospa.data.ingest.readers.input_file import InputFile
from dospa.data.ingest.readers.pairing import with_labels
from dospa.errors import DospaError

# Each has `recognises` and `read`. The first that recognises a file reads it.
FORMATS = (idx, npy, npz, parquet, libsvm, delimited)
# Sums of many such values, times weights, still fit a float32.
LARGEST_VALUE = 1e30


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def name_of(data: Any, role: str) -> str:
    return os.fspath(data) if is_path(data) else f"the {role} array"


def _read(data: Any, name: str, request: Request) -> Iterator[Piece]:
    if is_path(data):
        file = InputFile(data)
        return next(form for form in FORMATS if form.recognises(file, request)).read(file, request)
    if hasattr(data, "columns") and hasattr(data, "iloc") and not hasattr(data, "dask"):
        return parquet.read_frame(name, data, request)
    return arrays.read(name, data, request)


def read_examples(data: Any, labels: Any, request: Request) -> Iterator[Piece]:
    """Pieces of a file or an array, at least one, with sound values as uint8 or float32."""
    name = name_of(data, request.group)
    if labels is None:
        pieces = _read(data, name, request)
    else:
        labels_name = name_of(labels, f"{request.group} labels")
        pieces = with_labels(
            _read(data, name, replace(request, labels="apart")),
            _read(labels, labels_name, replace(request, labels="only", n_features=None)),
            name,
            labels_name,
        )
    piece = None
    for piece in pieces:
        width = piece.x.shape[1]
        if not width:
            raise DospaError(f"{name} holds one value a row, as labels do, and no features")
        if piece.labels is None and request.labels == "inside":
            raise DospaError(f"{name} holds no labels; give them with --{request.group}-labels")
        if request.n_features not in (None, width) and not piece.is_sparse:
            raise DospaError(
                f"{name} has {width:,} features, but {request.n_features:,} are expected"
            )
        yield replace(piece, x=_narrowed(piece))
    if piece is None:
        raise DospaError(f"{name} holds no examples")


def _narrowed(piece: Piece) -> np.ndarray:
    x = piece.x
    if x.dtype.kind not in "biuf":
        raise DospaError(f"{piece.place(0)} holds values of the type {x.dtype}, not real numbers")
    if x.dtype == np.uint8:
        return x
    with np.errstate(over="ignore"):
        floats = x.astype(np.float32)
    is_sound = np.abs(floats) <= np.float32(LARGEST_VALUE)
    if not is_sound.all():
        row, column = np.argwhere(~is_sound)[0]
        feature = quoted(piece.columns[column]) if piece.columns else f"{column + 1:,}"
        problem = "missing or NaN" if np.isnan(x[row, column]) else x[row, column]
        raise DospaError(
            f"{piece.place(row)}: feature {feature} is {problem};"
            f" values must be numbers within ±{LARGEST_VALUE:g}"
        )
    whole = floats.clip(0, 255).astype(np.uint8)
    # Adding zero turns -0.0 into 0.0, which is all that a sparse file can say.
    return whole if np.array_equal(whole, floats) else floats + np.float32(0)
