"""ARFF, the format of Weka, MOA and OpenML."""

import re
from collections.abc import Iterator
from itertools import islice

from dospa.data.ingest.readers.arrow import to_arrow
from dospa.data.ingest.readers.base import RawTable, Request, rows_per_piece
from dospa.data.ingest.readers.input_file import InputFile, Place, numbered_lines, places_of
from dospa.errors import DospaError

_AS_TEXT = re.compile(r"""(?i)^(\s*@attribute\s+('[^']*'|"[^"]*"|\S+)\s+)(date|integer)\b.*""")


def recognises(file: InputFile, request: Request) -> bool:
    return bool(re.match(r"(?i)(\s*+%.*+)*+\s*@relation\s", file.first_text(request)))


def read(file: InputFile, request: Request) -> Iterator[RawTable]:
    import arff

    number = 0

    def lines() -> Iterator[str]:
        nonlocal number
        for block in file.blocks(request):
            for number, text in numbered_lines(block):  # noqa: B007
                # The library lacks dates and truncates integers. MOA ends rows with commas.
                yield _AS_TEXT.sub(r"\1string", text).rstrip(", \t")

    try:
        content = arff.load(lines(), return_type=arff.DENSE_GEN)
        names, kinds = zip(*content["attributes"], strict=True)
        rows = ((number, row) for row in content["data"])
        while taken := list(islice(rows, rows_per_piece(len(names)))):
            columns = list(map(to_arrow, zip(*(row for _, row in taken), strict=True)))
            is_nominal = (isinstance(kind, list) for kind in kinds)
            columns = [c.dictionary_encode() if next(is_nominal) else c for c in columns]
            yield RawTable(
                list(names), columns, places_of(file, [n for n, _ in taken]), is_typed=False
            )
    except (arff.ArffException, ValueError) as error:
        if isinstance(error, DospaError):
            raise
        cause = re.sub(r",? (at|in) line -?\d+", "", str(error))
        raise DospaError(f"{Place(file, number)}: {cause}") from None
