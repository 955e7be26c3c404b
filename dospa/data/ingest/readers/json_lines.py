"""JSON Lines: a record on each line. A key that a record lacks is a gap."""

import json
import re
from collections.abc import Iterator
from typing import Any

from dospa.data.ingest.readers.arrow import to_arrow
from dospa.data.ingest.readers.base import RawTable, Request
from dospa.data.ingest.readers.input_file import InputFile, Place, numbered_lines, places_of
from dospa.display import quoted
from dospa.errors import DospaError


def recognises(file: InputFile, request: Request) -> bool:
    return bool(re.match(rb'(\xef\xbb\xbf)?\s*((//|```).*\s*)*\{\s*"', file.head))


def _items(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _items(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def read(file: InputFile, request: Request) -> Iterator[RawTable]:
    for lines in map(numbered_lines, file.blocks(request)):
        records = []
        for number, text in lines:
            try:
                records.append(dict(_items(json.loads(text))))
            except (ValueError, AttributeError, RecursionError):
                raise DospaError(
                    f"{Place(file, number)}: {quoted(text)} is not one whole JSON object"
                ) from None
        names = list(dict.fromkeys(key for record in records for key in record))
        columns = [to_arrow([record.get(name) for record in records]) for name in names]
        yield RawTable(names, columns, places_of(file, [n for n, _ in lines]), is_open_ended=True)
