"""CSV, TSV and their relatives: one example a line. Arrow splits them, once the layout is known."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from dospa.data.ingest.labels import is_number
from dospa.data.ingest.readers import header
from dospa.data.ingest.readers.base import PIECE_VALUES, Piece, Request, quoted, require_n_features
from dospa.data.ingest.readers.columns import SAMPLE_ROWS, Table, is_label_name
from dospa.data.ingest.readers.header import looks_like_header
from dospa.data.ingest.readers.input_file import LONGEST_LINE, InputFile, Place
from dospa.data.ingest.readers.tables import Converter
from dospa.errors import DospaError
from dospa.progress import Event

# The comma comes late, since files with the others may hold decimal commas.
_DELIMITERS = "\t;|, "
_OPEN_QUOTE = re.compile(r'(^|[\t;|,]) *"([^"]|"")*+$')
_MAX_BATCH_LINES, _MAX_SAMPLE_SIZE = 2**14, 2**24
Line = tuple[int, str]  # its number and its text


def recognises(file: InputFile, request: Request) -> bool:
    return True


def _lines(file: InputFile, request: Request) -> Iterator[Line]:
    """The rows that hold something. One with a quoted line break takes in the next line."""
    lines = chain.from_iterable(
        enumerate(block.split("\n")[:-1], first) for first, block in file.blocks(request)
    )
    # Spreadsheets save an empty row as a line of delimiters, and so does pandas a row of gaps.
    filler = ',;\t" ' if request.fill is None or request.labels in ("inside", "only") else ""
    for number, text in lines:
        if text.count('"') % 2 and not text.startswith("#") and _OPEN_QUOTE.search(text):
            parts, size = [text], 0
            while len(parts) == 1 or parts[-1].count('"') % 2 == 0:
                if (following := next(lines, None)) is None or size > LONGEST_LINE:
                    raise DospaError(f"{Place(file, number)} opens a quote that is never closed")
                parts.append(following[1])
                size += len(following[1]) + 1
            text = "\n".join(parts)
        if text.strip(filler).strip():
            yield number, text


def _take(lines: Iterable[Line], count: int, size: int) -> list[Line]:
    """So many lines, or fewer once they have that size."""
    taken = []
    for line in islice(lines, count):
        taken.append(line)
        if (size := size - len(line[1])) < 0:
            break
    return taken


def _cells(file: InputFile, line: Line, delimiter: str) -> list[str]:
    text = " ".join(line[1].split()) if delimiter == " " else line[1]
    try:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise DospaError(f"{Place(file, line[0])}: {error}") from None
    require_n_features(len(cells) - 2, file.name)  # less a label and an index
    return [cell.strip() for cell in cells]


def _find_delimiter(file: InputFile, sample: list[Line], request: Request) -> str:
    # A file of labels has one column, and a label may hold spaces.
    for mark in _DELIMITERS.strip(" ") if request.labels == "only" else _DELIMITERS:
        split = sum(mark in line[1] and len(_cells(file, line, mark)) > 1 for line in sample)
        if 2 * split > len(sample):
            return mark
    return ","


def _split(
    file: InputFile, batch: list[Line], delimiter: str, count: int, blank: frozenset[int]
) -> list[Any]:
    """The lines as Arrow's columns of text."""
    import pyarrow.csv

    texts = (" ".join(text.split()) if delimiter == " " else text for _, text in batch)
    mark, names = delimiter if delimiter.isascii() else "\x1f", list(map(str, range(count)))
    joined = "\n".join(texts).replace(delimiter, mark)
    if ' "' in joined:  # Arrow sees a quote only at the very start of a cell
        joined = re.sub(f'(?m)(^|{re.escape(mark)}) +"', r'\1"', joined)
    for number, own in (line for line in batch if "\n" in line[1]):
        if all(part.count(delimiter) >= count - 1 > 0 for part in own.split("\n")):
            raise DospaError(f"{Place(file, number)} opens a quote that takes in whole rows")
    text = joined.encode()
    with contextlib.suppress(pyarrow.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pyarrow.py_buffer(text + b"\n"),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(text) + 2
            ),
            pyarrow.csv.ParseOptions(delimiter=mark, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, "string")),
        )
        strays = (cell.strip() for k in blank for cell in table[k].unique().to_pylist())
        if len(table) == len(batch) and not any(strays):
            return [column.combine_chunks() for column in table.columns]
    for line in batch:
        where, cells = Place(file, line[0]), _cells(file, line, delimiter)
        if len(cells) != count or any(cells[k] for k in blank):
            found = len(cells) - sum(k < len(cells) and not cells[k] for k in blank)
            raise DospaError(
                f"{where} has {found:,} columns, not {count - len(blank):,}:"
                f" {quoted(line[1].strip())}"
            )
    raise DospaError(f"{Place(file, batch[0][0])} or one after it has a misplaced quote")


def _find_table(
    file: InputFile,
    rows: dict[Line, list[str]],
    count: int,
    comment: list[str] | None,
    request: Request,
) -> tuple[Table, list[Line]]:
    """From the cells of the first lines, the table and those of the lines that are its examples.

    The `comment` just above them may be the header.
    """
    fits = (len(row) == count and (count < 3 or any(row[1:])) for row in rows.values())
    start = next((k for k, fit in enumerate(fits) if fit), 0)
    titles, lines = list(rows)[:start], list(rows)[start:]
    columns = list(zip(*(rows[line] for line in lines if len(rows[line]) == count), strict=True))
    used = [k for k, cells in enumerate(columns) if any(cells)]
    blank = frozenset(range(count)) - set(used)
    if not used:
        raise DospaError(f"{file.name} holds no values")
    if blank:
        request.warn(f"{file.name} has no values in column {min(blank) + 1:,} of {count:,}")
    names = [cells[0] for cells in columns]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    tops = [(names[k], columns[k][1:]) for k in used]
    if (
        comment
        and len(comment) == count
        and not (titles or lines[0][1][0] == "#" or looks_like_header(tops, request))
    ):
        under = [(comment[k], columns[k]) for k in used]
        if (
            looks_like_header(under, request)
            if request.layout.header is None
            else request.layout.header
        ):
            return Table(file.name, comment, columns, blank), lines
    has_header = header.has_header(Place(file, lines[0][0]), tops, request)
    if titles and not (has_header and all(sum(map(bool, rows[t])) == 1 for t in titles)):
        raise DospaError(
            f"{Place(file, titles[0][0])}: {quoted(titles[0][1].strip())} does not fill the"
            f" {count:,} columns that follow; if it is a title, pass --skip-rows {lines[0][0] - 1}"
        )
    if titles:
        request.progress(Event(f"Taking {quoted(titles[0][1])} in {file.name} as a title"))
    sample = [cells[has_header:] for cells in columns]
    return Table(file.name, names if has_header else None, sample, blank), lines[has_header:]


def read(file: InputFile, request: Request) -> Iterator[Piece]:
    lines, delimiter = _lines(file, request), request.layout.delimiter
    sample = _take(lines, SAMPLE_ROWS, _MAX_SAMPLE_SIZE)
    if sample and (stated := re.fullmatch(r'"?sep=(.)"?\s*', sample[0][1])):  # as Excel has it
        delimiter, sample = delimiter or stated[1], sample[1:]
    if not (plain := [line for line in sample if line[1][0] != "#"] or sample):
        return
    mark = delimiter or _find_delimiter(file, plain, request)
    lengths = Counter(len(_cells(file, line, mark)) for line in plain)
    count = max(lengths, key=lambda length: (lengths[length], length))

    def is_row(line: Line) -> bool:
        """A `#` begins a comment, unless it is part of a full row, as in `#ff0000,1,2`."""
        if line[1][0] != "#":
            return True
        if len(cells := _cells(file, line, mark)) != count:
            return False
        if line[1][1:2] != " " or mark == " ":
            return True
        if line > plain[0] and any(map(is_number, cells)):
            request.warn(f"{file.name} has full rows that begin with '# ', which are read as data")
        return any(map(is_number, cells))

    rows = {line: _cells(file, line, mark) for line in sample if is_row(line)}
    if not rows:
        raise DospaError(
            f"{file.name} begins with {len(sample):,} lines of comments; see --skip-rows"
        )
    above = [(number, text.lstrip("# ")) for number, text in sample if number < min(rows)[0]]
    comment = _cells(file, above[-1], mark) if above else None
    table, examples = _find_table(file, rows, count, comment, request)
    if any(is_label_name(name, request) for name in file.partitions):
        raise DospaError(f"{file.name} has its label in a folder's name, as only Parquet may")
    if not examples:
        return
    for name in file.partitions:
        request.warn(f"the column {name!r} in the names of folders is read only for Parquet")
    converter, lines = Converter(table, request), chain(examples, filter(is_row, lines))
    while batch := _take(lines, _MAX_BATCH_LINES, 2 * PIECE_VALUES):
        columns = _split(file, batch, mark, count, table.unused)
        yield converter.piece(columns, _places(file, [number for number, _ in batch]))


def _places(file: InputFile, numbers: list[int]) -> Callable[[int], Place]:
    return lambda row: Place(file, numbers[row])
