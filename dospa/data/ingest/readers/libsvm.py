"""LIBSVM text: a label and then `index:value` for each feature that is not zero."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from dospa.data.ingest.readers.base import (
    Piece,
    Request,
    quoted,
    require_n_features,
    rows_per_piece,
)
from dospa.data.ingest.readers.input_file import InputFile, Line
from dospa.errors import DospaError

_START = re.compile(r"\s*([^\s:#]+\s+)?(qid|\d+):[^\s:;]+(\s+\d+:|\s*(#|$))")
_ZERO_BASED_NOTE = "# Column indices are zero-based"  # scikit-learn may write this
_LINES_TO_LOOK_AT = 100


def _first_lines(file: InputFile, request: Request) -> list[str]:
    return [text[:200] for _, text in islice(file.lines(request), _LINES_TO_LOOK_AT)]


def recognises(file: InputFile, request: Request) -> bool:
    return not request.layout.delimiter and any(map(_START.match, _first_lines(file, request)))


def _split(text: str) -> tuple[str, str]:
    """A line's label, which may be absent, and its features."""
    text = text.partition("#")[0]
    first, *rest = text.split(None, 1)
    return ("", text.strip()) if ":" in first else (first, "".join(rest).strip())


def _parse(features: list[str], zero_based: bool) -> Any:
    from sklearn.datasets import load_svmlight_file  # slow to import

    # Its labels must be numbers, so it sees none of the real ones.
    content = "".join(f"0 {text}\n" for text in features).encode()
    return load_svmlight_file(io.BytesIO(content), zero_based=zero_based)[0]


def _fault(file: InputFile, batch: list[Line], zero_based: bool) -> DospaError:
    for line in batch:
        features = _split(line[1])[1]
        try:
            _parse([features], zero_based)
        except (ValueError, OverflowError):
            return DospaError(f"{file.at(line)}: {_problem(features.split(), zero_based)}")
    return DospaError(f"{file.name} is not valid LIBSVM text")


def _problem(items: list[str], zero_based: bool) -> str:
    previous = -1
    for item in (item for item in items if not item.startswith("qid:")):
        index, _, value = item.partition(":")
        try:
            number, _ = int(index), float(value)
        except ValueError:
            return f"{quoted(item)} is not index:value; --skip-rows skips a title"
        if number == 0 and not zero_based:
            return f"{quoted(item)} has the index 0; if indices count from 0, pass --zero-based"
        if number <= previous:
            return f"{quoted(item)} is out of order: indices must rise"
        previous = number
    return f"the index {previous:,} is too large"


def read(file: InputFile, request: Request) -> Iterator[Piece]:
    zero_based = request.layout.zero_based or any(
        text.startswith(_ZERO_BASED_NOTE) for text in _first_lines(file, request)
    )
    lines = (line for line in file.lines(request) if not line[1].lstrip().startswith("#"))
    for batch in file.batches(lines, request):
        labels, features = zip(*(_split(text) for _, text in batch), strict=True)
        for line, label in zip(batch, labels, strict=True):
            if "," in label:
                raise DospaError(f"{file.at(line)}: {quoted(label)} is more than one label")
        try:
            x = _parse(list(features), zero_based)
        except (ValueError, OverflowError):
            raise _fault(file, batch, zero_based) from None
        if x.nnz:
            widest = file.at(batch[x.indptr.searchsorted(x.indices.argmax(), "right") - 1])
            require_n_features(x.shape[1], widest)
            if request.n_features and x.shape[1] > request.n_features:
                raise DospaError(
                    f"{widest} has feature {x.shape[1]:,}, but {request.n_features:,} are expected"
                )
        step = rows_per_piece(request.n_features or x.shape[1])
        for first in range(0, len(batch), step):
            own = slice(first, first + step)
            place = file.places(batch[own])
            yield Piece(x[own].toarray(), np.array(labels[own], object), place, is_sparse=True)
