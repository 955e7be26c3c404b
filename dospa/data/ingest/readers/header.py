"""Whether the first row of a text table names its columns."""

from collections.abc import Sequence

from dospa.data.ingest.labels import is_number
from dospa.data.ingest.readers.base import Request
from dospa.data.ingest.readers.cells import MISSING, is_text
from dospa.data.ingest.readers.columns import TELLING_ROWS, is_label_name
from dospa.errors import DospaError

Column = tuple[str, Sequence[str]]  # its first cell, and some of the rest


def has_header(where: object, columns: Sequence[Column], request: Request) -> bool:
    if request.layout.header is not None and request.labels != "only":
        return request.layout.header
    if (evident := looks_like_header(columns, request)) is None:
        raise DospaError(f"{where} may be a header or an example; pass --header or --no-header")
    return evident


def looks_like_header(columns: Sequence[Column], request: Request) -> bool | None:
    """None if the cells leave it open."""
    first, known = [top for top, _ in columns], request.columns
    if any(is_label_name(top, request) and top not in cells for top, cells in columns):
        return True
    if known and known.names and set(first) >= set(known.names) and not known.is_numbered:
        return True
    if (
        known
        and known.words
        and not is_text([top for top, c in columns if not is_text(c)] or ["0"])
    ):
        return False
    over_numbers = [top for top, cells in columns if top and not is_text(cells)]
    are_new = [top not in cells for top, cells in columns if is_text(cells)]  # words come again
    if over_numbers and all(is_text([top]) for top in over_numbers):
        # `Na` may be sodium, or a missing value.
        return any(top.lower() not in MISSING for top in over_numbers) or any(are_new)
    if len(are_new) == len(columns) > 1 and request.labels != "only" and any(are_new):
        return True if all(are_new) and len(columns[0][1]) >= TELLING_ROWS else None
    # pandas numbers the columns that have no name.
    numbers = [top for top in first if is_number(top)]
    if len(numbers) > 1 and numbers == [str(k) for k in range(len(numbers))]:
        if len(numbers) < len(columns) - len(are_new):
            return True
        if len(numbers) > 2:
            return None
    # A pandas series of labels, under the header of its unnamed index.
    return len(first) == 2 and not first[0] and request.labels == "only"
