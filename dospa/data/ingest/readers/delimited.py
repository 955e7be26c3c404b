"""CSV, TSV and their relatives. DuckDB finds the dialect, and Arrow splits the plain lines."""

import contextlib
import csv
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from pyarrow import compute as pc

from dospa.data.ingest.readers.base import RawTable, Request, require_n_features
from dospa.data.ingest.readers.header import SAMPLE_ROWS, find_header
from dospa.data.ingest.readers.input_file import LONGEST_LINE, InputFile, Place, places_of
from dospa.data.schema.cells import trimmed
from dospa.display import quoted
from dospa.errors import DospaError

Dialect = dict[str, Any]  # the options of `csv.reader`
_SNIFF = "select Delimiter, Quote, Escape, len(Columns) from sniff_csv(?, null_padding = true{})"
_ZERO, _GAP = pa.scalar(0, pa.int32()), pa.scalar(None, pa.string())
_BLOCKS_AT_ONCE, _ENOUGH_ROWS = 6, 2**16
_NO_QUOTE = "\x1f"  # turns quoting off, as this character never occurs in text


def _sniff(text: str, delimiter: str | None, may_be_spaced: bool) -> Dialect:
    import duckdb

    lines = [line for line in text[: 2**18].split("\n")[:-1] if line.strip() and line[0] != "#"]
    sample = "\n".join(lines[: 5 * SAMPLE_ROWS]) + "\n"
    if not delimiter and all(re.search("[;\t]", line) for line in lines):
        sample = re.sub(r"(?<=\d),(?=\d)", ".", sample)  # DuckDB would split at decimal commas
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    mark, quote, escape, width = delimiter or ",", '"', '"', 2
    with (
        tempfile.TemporaryDirectory() as folder,
        duckdb.connect(config={**offline, "threads": 1}) as connection,
        contextlib.suppress(duckdb.Error),  # the rows that do not fit are named later
    ):
        (path := Path(folder, "sample")).write_text(sample, "utf-8")
        query, given = _SNIFF.format(", delim = ?" * bool(delimiter)), [delimiter] * bool(delimiter)
        mark, quote, escape, width = connection.execute(query, [str(path), *given]).fetchall()[0]
    if width == 1 and may_be_spaced and not delimiter:
        return _sniff(text, " ", False)
    if len(quote) != 1:  # the sample has no quoted cell, though later lines may
        quote = '"' if mark != "\t" or '"' not in sample else _NO_QUOTE
    dialect = {"delimiter": mark, "quotechar": quote, "skipinitialspace": True}
    return dialect | {"escapechar": escape if escape == "\\" else None}


def _are_whole_rows(lines: list[str], dialect: Dialect) -> bool:
    """Whether all lines have equally many delimiters. Then no quoted cell should span lines."""
    counts = {line.count(dialect["delimiter"]) for line in lines if line.strip() and line[0] != "#"}
    return (len(counts) == 1 and counts != {0}) or dialect["quotechar"] == "'"


def _records(text: str, dialect: Dialect) -> Iterator[tuple[int, int, list[str] | None]]:
    """Each row that is not blank, after its range of lines. None stands for an unclosed quote."""
    lines, start = text.split("\n")[:-1], 0
    lines = [line.strip() + "\n" if dialect["delimiter"] == " " else line + "\n" for line in lines]
    are_whole = _are_whole_rows(lines, dialect)
    # A quoted text of a few lines may, by chance, have as many commas in each line as a row has.
    most = 4 if (dialect["delimiter"], dialect["quotechar"]) == (",", '"') else 1
    csv.field_size_limit(max(csv.field_size_limit(), 4 * LONGEST_LINE))
    for row in (reader := csv.reader([*lines, ""], **dialect)):  # "" shows an unclosed quote
        stop, spanned = reader.line_num, lines[start : reader.line_num]
        if are_whole and len(spanned) > most:
            plain = enumerate(csv.reader(spanned, **dialect, quoting=csv.QUOTE_NONE), start)
            yield from ((k, k + 1, cells) for k, cells in plain if cells)
        elif spanned and spanned[0].strip() and not spanned[0].startswith("```"):
            try:  # a stray quote is never closed, or is closed in the middle of a later cell
                list(csv.reader(spanned * (stop > start + 1), **dialect, strict=True))
            except csv.Error:
                yield start, stop, None
                return
            yield start, stop, row
        start = stop


def _split(text: str, dialect: Dialect, width: int, n_lines: int) -> list[Any] | None:
    """The columns, if each line is one plain row."""
    mark, quote, names = dialect["delimiter"], dialect["quotechar"], list(map(str, range(width)))
    has_odd_quotes = quote in text and (text.count(quote) % 2 or f"{mark} {quote}" in text)
    if mark == " " or has_odd_quotes or not mark.isascii():
        return None
    content, escape = text.encode(), dialect["escapechar"] or False
    with contextlib.suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(content) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=mark, quote_char=quote, escape_char=escape),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, "string"),
                check_utf8=False,
                strings_can_be_null=True,
                null_values=[""],
            ),
        )
        if len(table) == n_lines and width > 1:
            return [column.chunk(0) for column in table.columns]
    return None


def _with_gaps(column: Any) -> Any:
    is_empty = pc.equal(pc.binary_length(column), _ZERO)
    return pc.if_else(is_empty, _GAP, column) if is_empty.true_count else column


def table_of(
    names: list[str] | None, columns: list[Any], lines: Any, file: InputFile, request: Request
) -> RawTable:
    """Trim columns of text and drop empty rows, unless they may be examples with only gaps."""
    columns = [_with_gaps(trimmed(column)) for column in columns]
    had_gaps = request.schema and any(c.flagged or "" in c.values for c in request.schema.used)
    keeps_gaps = request.labels == "apart" or (request.labels == "optional" and had_gaps)
    is_empty = np.full(len(lines), not keeps_gaps)
    for column in columns:
        if is_empty.any():
            is_empty &= pc.equal(column, "-").fill_null(True).to_numpy(False)
    if is_empty.any():
        if request.labels == "optional":
            request.warn(f"{Place(file, lines[is_empty.argmax()])} is empty, and gets no answer")
        columns, lines = [c.filter(~is_empty) for c in columns], np.array(lines)[~is_empty]
    return RawTable(names, columns, places_of(file, lines), is_typed=False)


def _start(
    file: InputFile, first: int, text: str, request: Request
) -> tuple[Dialect, int, Any, int]:
    """The dialect, the width, the names, and how many lines come before the first example."""
    stated = re.match(r'"?sep=(.)"?\s*\n', text)  # Excel may name the delimiter in a first line
    if stated:
        text = "\n" + text[stated.end() :]
    delimiter = request.options.delimiter or (stated[1] if stated else None)
    roles = [column.role for column in request.schema.used] if request.schema else []
    dialect = _sniff(text, delimiter, may_be_spaced=request.labels != "only" and roles != ["text"])
    rows = [record for record in islice(_records(text, dialect), 5 * SAMPLE_ROWS) if record[2]]
    plain = [row for *_, row in rows if row and not row[0].startswith("#")] or [[""]]
    widths = Counter(map(len, plain))
    width = max(widths, key=lambda length: (widths[length], length))
    require_n_features(width - 2, file.name)
    top = (rows and rows[0][2]) or [""]
    if top[0] == "#" and len(top) == width + 1:
        del top[0]  # numpy.savetxt's header, where spaces split the cells
    if len(top) == width - 1 and re.match('".*"\n"', text):
        top.insert(0, "")  # R's write.table gives its row names no title
    rows = [(a, b, row) for a, b, row in rows if row and any(row) and not _is_comment(row, width)]
    if not rows:
        return dialect, width, None, 0
    sample = [row or [] for *_, row in rows[:SAMPLE_ROWS]]
    names, skipped = find_header(sample, width, lambda k: Place(file, first + rows[k][0]), request)
    return dialect, width, names, rows[skipped - 1][1] if skipped else int(bool(stated))


def _is_comment(row: list[str], width: int) -> bool:
    """A `#` begins a comment, unless the line is a full row, as in `#ff0000,1,2`."""
    return row[0].startswith("#") and len(row) != width


def read(file: InputFile, request: Request) -> Iterator[RawTable]:
    blocks = file.blocks(request)
    first, text = next(blocks, (1, ""))
    dialect, width, names, skipped = _start(file, first, text, request)
    rest = text.split("\n", skipped)[-1]
    first, waiting, held = first + skipped, "", list[tuple[list[Any], Any]]()

    def joined() -> RawTable:
        """Each column of a table costs time in Python, so a table takes several blocks."""
        parts, lines = zip(*held, strict=True)
        held.clear()
        columns = [pa.concat_arrays(column) for column in zip(*parts, strict=True)]
        table = table_of(names, columns, np.concatenate(lines), file, request)
        return replace(table, decimal="," if dialect["delimiter"] == ";" else ".")

    for number, text in enumerate(chain([rest], (text for _, text in blocks))):
        text, waiting = waiting + text, ""
        lines: Any = range(first, first + text.count("\n"))
        columns, following = _split(text, dialect, width, len(lines)), lines.stop
        if not (is_plain := columns is not None):
            rows, lines = [], []
            for start, _, row in _records(text, dialect):
                if row is None:
                    waiting, following = text.split("\n", start)[-1], first + start
                elif len(row) == width or (len(row) > width > 1 and not any(row[width:])):
                    rows.append(row[:width])
                    lines.append(first + start)
                elif any(map(str.strip, row)) and not _is_comment(row, width):
                    raise DospaError(
                        f"{Place(file, first + start)} has {len(row):,} columns, not {width:,}:"
                        f" {quoted(dialect['delimiter'].join(row))}"
                    )
            columns = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
        if columns:
            held.append((columns, np.arange(first, following) if is_plain else lines))
        is_full = sum(len(lines) for _, lines in held) >= _ENOUGH_ROWS
        if is_full or (held and number % _BLOCKS_AT_ONCE == 0):
            yield joined()
        first = following
        if len(waiting) > LONGEST_LINE:
            break
    if held:
        yield joined()
    if waiting:
        raise DospaError(f"{Place(file, first)} opens a quote that no cell ends with; close it")
