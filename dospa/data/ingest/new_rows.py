"""Turning new examples into features, by the schema of the training data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dospa.data.ingest.readers.base import Piece, ReadOptions, Request
from dospa.data.ingest.readers.formats import name_of, read_examples
from dospa.data.ingest.readers.listing import find_files, is_paths
from dospa.data.matrices import Matrix
from dospa.data.schema.columns import Schema
from dospa.data.schema.encoding import encode, unknown_words
from dospa.data.schema.misfits import Misfit, misfits
from dospa.data.schema.profile import Profile
from dospa.errors import DospaError
from dospa.progress import Event, Progress, relay


def _misfits(piece: Piece, schema: Schema, name: str) -> Iterator[tuple[str, Misfit]]:
    """What does not fit the schema, each with the name of its column."""
    surplus = 0
    for column in schema.used:
        if (cells := piece.cells.get(column.name)) is None:
            text = f"{name} has no column {column.name!r}, unlike the training data"
            yield column.name, Misfit(text, is_fatal=not piece.is_open_ended)
        elif column.role in ("number", "time"):
            (profile := Profile()).add(cells, piece.place)
            yield from ((column.name, misfit) for misfit in misfits(column, profile, False))
            surplus += (profile.width - column.width) * (column.role == "number")
        elif column.indicators and (notice := unknown_words(column, cells.words.words)):
            yield column.name, Misfit(notice, is_fatal=False)
    if surplus and schema.is_table:
        yield "", Misfit(f"{piece.place(0)} has lists of other lengths than the training data")


def features_of(
    data: Any,
    options: ReadOptions,
    schema: Schema,
    classes: tuple[str, ...],
    sparse: bool,
    progress: Progress,
) -> Iterator[Matrix]:
    told: set[object] = set()

    def tell_once(event: Event, about: object = None) -> None:
        if (about or event) not in told:
            told.add(about or event)
            relay(event, progress)

    if options.zero_based is None:
        options = options.model_copy(update={"zero_based": schema.zero_based})
    if options.day_first is not None:
        columns = [c.model_copy(update={"day_first": options.day_first}) for c in schema.columns]
        schema = Schema.parse(schema.model_dump() | {"columns": columns})
    request = Request(options, "optional", "test", schema.n_features, classes, tell_once, schema)
    sources, piece = find_files(data) if is_paths(data) else [data], None
    for source in sources:
        for piece in read_examples(source, None, request):
            found = list(_misfits(piece, piece.schema or schema, name_of(source, "test")))
            if problems := [misfit.text for _, misfit in found if misfit.is_fatal]:
                raise DospaError.of_all(problems)
            for column, misfit in found:
                tell_once(Event(misfit.text, is_warning=True), column)
            dtype = np.uint8 if piece.x.dtype == np.uint8 else np.float32
            yield encode(piece.schema or schema, piece.cells, len(piece), dtype, sparse)
    if piece is None:
        raise DospaError(f"{name_of(sources[0], 'test')} is empty, or holds no examples")
