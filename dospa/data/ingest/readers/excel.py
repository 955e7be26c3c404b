"""Workbooks of Excel and OpenDocument. A sheet has at most a million rows, and is read whole."""

import re
from collections.abc import Iterator

import pyarrow as pa

from dospa.data.ingest.readers.base import RawTable, Request
from dospa.data.ingest.readers.delimited import table_of
from dospa.data.ingest.readers.header import SAMPLE_ROWS, find_header
from dospa.data.ingest.readers.input_file import InputFile, Place
from dospa.errors import DospaError
from dospa.progress import Event
from dospa.settings import suggest

_START = rb"(?s)\xd0\xcf\x11\xe0|PK\x03\x04.{26}(\[Content_Types|_rels/|docProps/|xl/|mimetype)"


def recognises(file: InputFile, request: Request) -> bool:
    return bool(re.match(_START, file.head))


def read(file: InputFile, request: Request) -> Iterator[RawTable]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.open(seekable=True) as stream:
            book = CalamineWorkbook.from_filelike(stream)
        sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    except CalamineError as error:
        raise DospaError(f"{file.name} is no workbook, or is damaged: {error}") from None
    name = request.options.sheet or max(sheets, key=lambda title: sheets[title].height)
    if name not in sheets:
        raise DospaError(f"{file.name} has no sheet {name!r}{suggest(name, list(sheets))}")
    if not request.options.sheet and sum(sheet.height > 0 for sheet in sheets.values()) > 1:
        request.progress(Event(f"Reading {name!r}, the longest sheet of {file.name}; see --sheet"))
    cells = sheets[name].to_python(skip_empty_area=False)
    numbered = list(enumerate(cells, 1))[request.options.skip_rows :]
    found = {
        k: [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]
        for k, row in numbered
        if set(row) - {""}
    }
    lines, rows = list(found), list(found.values())
    if rows:
        left = sheets[name].start[1]  # type: ignore[index]
        rows = [row[left:] for row in rows]
        names, skipped = find_header(
            rows[:SAMPLE_ROWS], len(rows[0]), lambda k: Place(file, lines[k]), request
        )
        if columns := [pa.array(column) for column in zip(*rows[skipped:], strict=True)]:
            yield table_of(names, columns, lines[skipped:], file, request)
