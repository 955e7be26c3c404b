"""CSV, TSV and their relatives: one example a line."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from dospa.data.ingest.labels import is_number
from dospa.data.ingest.readers.base import Piece, Request, quoted, require_n_features
from dospa.data.ingest.readers.columns import SAMPLE_ROWS, Table, is_label_name, is_text
from dospa.data.ingest.readers.input_file import InputFile, Line
from dospa.errors import DospaError
from dospa.progress import warn

# The comma comes late, since files with the others may hold decimal commas.
_DELIMITERS = "\t;|, "
_SWAP_MARKS = str.maketrans(",.", ".,")


def recognises(file: InputFile, request: Request) -> bool:
    return True


def _cells(file: InputFile, line: Line, delimiter: str) -> list[str]:
    text = line[1].strip() if delimiter == " " else line[1]
    try:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise DospaError(f"{file.at(line)}: {error}") from None
    return [cell.strip() for cell in cells]


def _find_delimiter(file: InputFile, sample: list[Line], request: Request) -> str:
    # A file of labels has one column, and a label may hold spaces.
    for mark in _DELIMITERS.strip(" ") if request.labels == "only" else _DELIMITERS:
        split = sum(mark in line[1] and len(_cells(file, line, mark)) > 1 for line in sample)
        if 2 * split > len(sample):
            return mark
    return ","


def _count_columns(file: InputFile, sample: list[Line], rows: list[list[str]]) -> int:
    """The usual length of a row. Whatever stands above the table is refused."""
    lengths = Counter(map(len, rows))
    count = max(lengths, key=lambda length: (lengths[length], length))
    require_n_features(count - 2, file.name)  # less a label and an index
    fits = (len(row) == count and (count < 3 or any(row[1:])) for row in rows)
    if start := next((k for k, fit in enumerate(fits) if fit), 0):
        raise DospaError(
            f"{file.at(sample[0])}: {quoted(sample[0][1].strip())} does not fill the {count:,}"
            f" columns that follow; if it is a title, pass --skip-rows {sample[start][0] - 1}"
        )
    return count


def _has_header(where: str, first: list[str], below: list[list[str]], request: Request) -> bool:
    if request.layout.header is not None and request.labels != "only":
        return request.layout.header
    columns = list(zip(first, below, strict=True))
    if any(is_label_name(top, request) and top not in cells for top, cells in columns):
        return True
    over_numbers = [top for top, cells in columns if not is_text(cells)]
    if over_numbers and all(is_text([top]) for top in over_numbers if top) and any(over_numbers):
        return True
    # pandas numbers the columns that have no name.
    numbers = [top for top in first if is_number(top)]
    if len(numbers) > 1 and numbers == [str(k) for k in range(len(numbers))]:
        if len(numbers) < len(over_numbers):
            return True
        if len(numbers) > 2:
            raise DospaError(
                f"{where} counts 0, 1, 2, as a header might; pass --header or --no-header"
            )
    # A pandas series of labels, under the header of its unnamed index.
    return len(first) == 2 and not first[0] and request.labels == "only"


@dataclass(frozen=True)
class _Parser:
    file: InputFile
    table: Table
    delimiter: str
    decimal: str
    label: int | None
    features: list[int]
    padding: range  # the empty columns that trailing delimiters make

    def parse(self, batch: list[Line]) -> Piece:
        try:
            x, labels = self._convert([text for _, text in batch])
        except ValueError:
            raise self._fault(batch) from None
        return Piece(x, labels, self.file.places(batch), columns=self.table.names(self.features))

    def _swap(self, text: str) -> str:
        """NumPy reads decimal points only. Swapping both marks can be undone for the labels."""
        return text.translate(_SWAP_MARKS) if self.decimal == "," else text

    def _convert(self, lines: list[str]) -> tuple[np.ndarray, np.ndarray | None]:
        labels: list[str] = []

        def keep_label(cell: str) -> int:
            cell = cell.strip()
            if len(cell) > 1 and cell[0] == cell[-1] == '"':  # a space stood before the quote
                cell = cell[1:-1]
            labels.append(cell if is_number(cell) else self._swap(cell))
            return 0

        def require_empty(cell: str) -> int:
            if cell.strip():
                raise ValueError
            return 0

        unread = set(range(len(self.table.sample))) - set(self.features)
        converters: dict[Any, Callable[[str], int]] = dict.fromkeys(unread, len)
        converters |= dict.fromkeys(self.padding, require_empty)
        if self.label is not None:
            converters[self.label] = keep_label
        values = np.loadtxt(
            map(self._swap, lines),
            delimiter=None if self.delimiter == " " else self._swap(self.delimiter),
            converters=converters,
            comments=None,
            quotechar='"',
            ndmin=2,
        )
        if values.shape != (len(lines), self.padding.stop):
            raise ValueError
        return values[:, self.features], None if self.label is None else np.array(labels, object)

    def _fault(self, batch: list[Line]) -> DospaError:
        for line in batch:
            where, cells = self.file.at(line), _cells(self.file, line, self.delimiter)
            if len(cells) != self.padding.stop or any(cells[self.padding.start :]):
                return DospaError(
                    f"{where} has {len(cells):,} columns, not {self.padding.start:,}:"
                    f" {quoted(line[1].strip())}"
                )
            for column in self.features:
                if not is_number(self._swap(cells[column])):
                    return DospaError(
                        f"{where}, {self.table.title(column)}: {self._problem(cells[column])}"
                    )
        return DospaError(f"{self.file.at(batch[0])} or one after it has a misplaced quote")

    def _problem(self, cell: str) -> str:
        if not cell:
            return "the value is missing"
        if is_number(cell.translate(_SWAP_MARKS)) and self.decimal == ".":
            return (
                f"{quoted(cell)} is not a number; for a decimal comma, pass --decimal ,"
                " (separators of thousands must be removed)"
            )
        return f"{quoted(cell)} is not a number; see --label, --ignore-columns and --header"


def read(file: InputFile, request: Request) -> Iterator[Piece]:
    # Spreadsheets save an empty row as a line of delimiters.
    lines: Iterator[Line] = (line for line in file.lines(request) if line[1].strip(',;\t" \n'))
    sample = list(islice(lines, SAMPLE_ROWS))
    if not sample:
        return
    delimiter = request.layout.delimiter or _find_delimiter(file, sample, request)
    rows = [_cells(file, line, delimiter) for line in sample]
    used = count = _count_columns(file, sample, rows)
    rows = [row for row in rows if len(row) == count]
    while used > 1 and not any(row[used - 1] for row in rows):
        used -= 1
    if used < count:
        warn(f"{file.name} has no values after column {used:,} of {count:,}", request.progress)
    columns = [[row[k] for row in rows] for k in range(used)]
    top, below = [cells[0] for cells in columns], [cells[1:] for cells in columns]
    names = [top[0].removeprefix("# "), *top[1:]]  # as numpy.savetxt writes a header
    if _has_header(file.at(sample[0]), names, below, request):
        if len(sample) == 1:
            return
        table, sample = Table(file.name, names, below), sample[1:]
    else:
        table = Table(file.name, None, columns)
    roles = table.roles(request)
    parser = _Parser(file, table, delimiter, request.layout.decimal, *roles, range(used, count))
    yield from map(parser.parse, file.batches(chain(sample, lines), request))
