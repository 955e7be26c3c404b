"""Where a table of text starts, and whether a row names its columns."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from dospa.data.ingest.readers.base import Request
from dospa.data.ingest.readers.tables import LABEL_NAMES, folded
from dospa.data.schema.cells import NUMBER_GAPS, Cells
from dospa.data.schema.labels import is_number
from dospa.display import quoted
from dospa.errors import DospaError
from dospa.progress import Event

SAMPLE_ROWS, _MOST_TITLES = 200, 20


def _has_header(rows: list[list[str]]) -> bool | None:
    """Whether the first row is unlike the others. None if the cells leave that open."""
    if len(rows[0]) > 2 and rows[0] == list(map(str, range(len(rows[0])))):
        return True  # pandas numbers the columns that have no name
    is_new, has_numbers = [], False
    for top, *rest in zip(*rows, strict=True):
        rest = [cell for cell in rest if cell.lower() not in NUMBER_GAPS]
        digits = [any(map(str.isdigit, cell)) for cell in rest]
        if rest and top.lower() not in NUMBER_GAPS:
            numbers = ~np.isnan(Cells(pa.array([top, *rest]), ",").numbers)
            if numbers[1:].mean() >= 0.9 or (all(digits) and not any(map(str.isdigit, top))):
                if not numbers[0] and top not in rest:
                    return True
                has_numbers = True
            elif 2 * len(set(rest)) <= len(rest):
                is_new.append(top not in rest)
    if has_numbers:
        return None if is_new and all(is_new) else False
    return None if len(set(is_new)) == 2 else any(is_new)


def find_header(
    rows: list[list[str]], width: int, place: Callable[[int], object], request: Request
) -> tuple[list[str] | None, int]:
    """From a table's first rows, the names of its columns and how many rows precede the data."""
    options, schema = request.options, request.schema
    rows = [[cell.strip() for cell in row] for row in rows]
    rows[0][0] = rows[0][0].removeprefix("# ")  # as numpy.savetxt writes a header
    wanted = (
        set(LABEL_NAMES) if options.label in (None, "first", "last") else {folded(options.label)}
    )
    wanted |= {folded(column.name) for column in schema.columns} if schema else set()
    wanted = {name for name in wanted if name and not name.isdecimal()}
    named = [k for k, row in enumerate(rows) if len(row) == width and wanted & {*map(folded, row)}]
    # Past the first row, a column's name in a row with numbers is more likely a cell than a header.
    named = [k for k in named if k == 0 or not any(map(is_number, rows[k]))]
    has_header = None if request.labels == "only" else options.header
    if (
        has_header is not False
        and len({tuple(rows[k]) for k in named}) == 1
        and named[0] < _MOST_TITLES
    ):
        top, has_header = named[0], True
    else:
        full = [k for k, row in enumerate(rows) if len(row) == width]
        top = next((k for k in full if width < 3 or any(rows[k][1:])), full[0])
        if has_header is None:
            has_header = _has_header([rows[k] for k in full if k >= top])
        if has_header is None:
            raise DospaError(
                f"{place(top)} may be a header or an example; pass --header or --no-header"
            )
        if top and not (has_header and all(not any(row[1:]) for row in rows[:top])):
            raise DospaError(
                f"{place(0)}: {quoted(rows[0][0])} does not fill the {width:,} columns that follow;"
                f" if the table starts at {place(top)}, pass --skip-rows for the lines above it"
            )
    if top:
        request.progress(Event(f"Taking what stands above {place(top)} for a title"))
    return rows[top] if has_header else None, top + has_header
