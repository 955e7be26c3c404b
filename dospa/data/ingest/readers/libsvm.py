"""LIBSVM text: a label and then `index:value` for each feature that is not zero."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dospa.data.ingest.readers.base import Piece, Request, require_n_features
from dospa.data.ingest.readers.input_file import InputFile, Place
from dospa.data.matrices import csr
from dospa.data.source import MAX_SPARSE_FEATURES
from dospa.display import quoted
from dospa.errors import DospaError
from dospa.kernels.libsvm import Parsed, parse_lines

_START = re.compile(r"\s*([^\s:#]+\s+)?(qid|\d+): *[^\s:;,|]+(\s+\d+:|\s*(#|$))")
_ZERO_BASED_NOTE = "# Column indices are zero-based"  # scikit-learn may write this
_LINES_TO_LOOK_AT = 100
RANGE_BYTES = 2**26


class ZeroIndexError(DospaError):
    """The text shows that its indices count from 0. The argument says where."""

    def __str__(self) -> str:
        return f"{self.args[0]} has the index 0; if indices count from 0, pass --zero-based"


def _first_lines(file: InputFile, request: Request) -> list[str]:
    lines = file.first_text(request).lstrip().split("\n", _LINES_TO_LOOK_AT)
    return [line[:200] for line in lines]


def recognises(file: InputFile, request: Request) -> bool:
    lines = _first_lines(file, request)
    is_table = "\t" in lines[0] and ":" not in lines[0]  # its later lines may hold times of day
    return not (request.options.delimiter or is_table) and any(map(_START.match, lines))


def ranges(file: InputFile, request: Request) -> list[InputFile]:
    """Cut the file into ranges that can be parsed in parallel, if seeking can find its lines."""
    size, options = file.size or 0, request.options
    if size <= RANGE_BYTES or options.skip_rows or not options.encoding.startswith("utf-8"):
        return [file]
    if b"\r" in file.head.replace(b"\r\n", b"")[:-1]:  # as old Macs end their lines
        return [file]
    starts = range(0, size, RANGE_BYTES)
    return [replace(file, start=start, stop=min(size, start + RANGE_BYTES)) for start in starts]


def _parse_slowly(features: str, first_index: int, where: Place) -> dict[int, float]:
    entries, previous = {}, -1
    for item in re.sub(r":\s+(?=[^\s:]+(\s|$))", ":", features.partition("#")[0]).split():
        index, _, value = item.partition(":")
        if index == "qid":
            continue
        try:
            number = int(index)
            entries[number - first_index] = float(value)
        except ValueError:
            problem = "is not index:value; --skip-rows skips a title"
            raise DospaError(f"{where}: {quoted(item)} {problem}") from None
        if number == 0 and first_index:
            raise ZeroIndexError(f"{where}: {quoted(item)}")
        if number <= previous:
            raise DospaError(f"{where}: {quoted(item)} is out of order: indices must rise")
        require_n_features(number + 1 - first_index, where, sparse=True)
        previous = number
    return entries


def _parse(file: InputFile, first_line: int, text: bytes, first_index: int) -> Piece:
    most = len(text) // 2
    out = Parsed(np.empty((most, 5), np.int32), np.empty(most, np.int32), np.empty(most, "f4"))
    count = parse_lines(np.frombuffer(text, np.uint8), first_index, MAX_SPARSE_FEATURES, out)
    lines, starts, stops, ends, is_doubtful = out.rows[:count].T

    def place(row: int) -> Place:
        return Place(file, first_line + int(lines[row]))

    indptr, shape = np.append(np.int32(0), ends), (count, MAX_SPARSE_FEATURES)
    x = csr((out.data[: indptr[-1]], out.indices[: indptr[-1]], indptr), shape=shape)
    slow = []
    for row in np.flatnonzero(is_doubtful).tolist():
        features = text[stops[row] : text.index(b"\n", stops[row])].decode()
        slow += [
            (row, *entry) for entry in _parse_slowly(features, first_index, place(row)).items()
        ]
    width = 1 + max([int(x.indices.max(initial=0)), *(index for _, index, _ in slow)])
    if slow:
        rows, indices, values = zip(*slow, strict=True)
        x = x + csr((values, np.array([rows, indices], np.int32)), shape=shape)
    labels = [text[a:b].decode() for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]
    for label in dict.fromkeys(labels):
        if "," in label:
            where = place(labels.index(label))
            raise DospaError(f"{where}: {quoted(label)} is more than one label")
    x = csr((x.data, x.indices, x.indptr), shape=(count, width))
    return Piece(x, np.array(labels, object), place, is_open_ended=True, is_typed=False)


def read(file: InputFile, request: Request) -> Iterator[Piece]:
    has_note = any(line.startswith(_ZERO_BASED_NOTE) for line in _first_lines(file, request))
    if has_note and request.options.zero_based is None and request.labels != "optional":
        raise ZeroIndexError(file.name)
    first_index = int(not (request.options.zero_based or has_note))
    pieces = (_parse(file, line, text.encode(), first_index) for line, text in file.blocks(request))
    return filter(len, pieces)
