"""Vowpal Wabbit's text: `label [weight] ['tag]|namespace[:scale] name[:value] ...`."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from dospa.data.ingest.readers.base import RawTable, Request
from dospa.data.ingest.readers.input_file import InputFile, Place, numbered_lines, places_of
from dospa.data.schema.labels import is_number
from dospa.display import quoted
from dospa.errors import DospaError

# A table could begin like this, unless a space stands before the bar or a feature has a value.
_START = re.compile(
    r"\s*([-+]?[\d.]+ [^|\n,;\t#]*|'\S* ?)\|(\S+| [^|\s]+) [^|\s]"
    r"|\s*[-+]?[\d.]+[^|\n,;\t#]*\|[^|\n]*[^|\s\d]\d*:[-\d.]+\s"
)


def recognises(file: InputFile, request: Request) -> bool:
    is_named = re.search(r"\.vw(\.\w+)?$", file.name.lower()) or (
        file.head.lstrip().startswith(b"|")
        and request.schema
        and request.schema.used[0].role == "features"
    )
    return not request.options.delimiter and bool(
        is_named or _START.match(file.first_text(request))
    )


def _named(item: str) -> tuple[str, float]:
    name, _, value = item.rpartition(":")
    return (name, float(value)) if name and is_number(value) else (item, 1.0)


def read(file: InputFile, request: Request) -> Iterator[RawTable]:
    for lines in map(numbered_lines, file.blocks(request)):
        labels, weights, rows = [], [], []
        for number, text in lines:
            head, *spaces = text.split("|")
            label, *more = re.sub(r"(?<=\s)\S+$|'\S*", "", head).split() or [""]
            if not spaces or re.search("[:,]", label):
                raise DospaError(
                    f"{Place(file, number)}: {quoted(text)} is not one label, a bar and features"
                )
            weights.append(_named(f"weight:{more[0]}")[1] if more else 1.0)
            features = []
            for space in spaces:
                items = space.split()
                prefix, scale = _named(items.pop(0)) if space[:1].strip() else ("", 1.0)
                prefix += "^" * bool(prefix)
                features += [(prefix + name, scale * value) for name, value in map(_named, items)]
            labels.append(label)
            rows.append(features)
        columns = [
            pa.array(labels, pa.string()),
            pa.array(rows, pa.map_(pa.string(), pa.float64())),
        ]
        table = ["label", "features"], columns, places_of(file, [n for n, _ in lines])
        yield RawTable(*table, is_typed=False, weights=np.array(weights))
