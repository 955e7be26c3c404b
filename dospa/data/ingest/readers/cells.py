"""What the cells of a table hold: numbers, words, or nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dospa.data.ingest.labels import NUMBER, is_number

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?")
_TRUTHS = {"false": "0", "true": "1"}


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not is_number(cell)


def is_text(cells: Sequence[str]) -> bool:
    """Whether a column holds mostly text. Numbers in any notation do not count."""
    present = [cell for cell in cells if cell.lower() not in MISSING] or cells
    return 2 * sum(map(_is_word, present)) > len(present)


def holds_words(cells: Sequence[str]) -> bool:
    """Whether a column is plainly of categories, which `12 kg`, `$5m` or `True` are not."""
    present = [cell.lower() for cell in cells if cell.lower() not in MISSING]
    words = sum(cell[0].isalpha() and cell not in _TRUTHS for cell in present)
    return 2 * words > len(present)


class NotANumberError(Exception):
    """Its argument is the place of the cell."""


def parse_numbers(cells: Any, decimal: str) -> np.ndarray:
    """An Arrow array of text as float64, with NaN for a missing value, and 1 for True."""
    import pyarrow
    from pyarrow import compute

    try:
        if decimal == ".":
            return cells.cast("float64").to_numpy(zero_copy_only=False)
    except pyarrow.ArrowInvalid:
        pass
    cells = compute.ascii_lower(compute.utf8_trim_whitespace(cells))
    cells = compute.if_else(compute.is_in(cells, pyarrow.array(MISSING)), None, cells)
    for word, number in _TRUTHS.items():
        cells = compute.if_else(compute.equal(cells, word), number, cells)
    if decimal == ",":  # a point is then no part of a number
        cells = compute.replace_substring(compute.replace_substring(cells, ".", "!"), ",", ".")
    is_sound = compute.match_substring_regex(cells, f"^({NUMBER}|[+-]?inf(inity)?)$")
    if (place := compute.index(is_sound, False).as_py()) >= 0:
        raise NotANumberError(place)
    return compute.utf8_ltrim(cells, "+").cast("float64").to_numpy(zero_copy_only=False)
