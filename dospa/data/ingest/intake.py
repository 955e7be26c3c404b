"""The first step of an import: parse an input, profile its columns, and park its cells.

They wait in *bundles*, files of a bounded size, until the schema and the classes are known.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from dospa.data.ingest.inputs import Input
from dospa.data.ingest.readers import vectors
from dospa.data.ingest.readers.base import Piece, Request
from dospa.data.ingest.scratch import write_scratch
from dospa.data.schema.cells import Cells
from dospa.data.schema.columns import Schema
from dospa.data.schema.labels import Spellings
from dospa.data.schema.profile import Profile
from dospa.data.source import Group
from dospa.errors import DospaError
from dospa.progress import Event, Progress, ignore
from dospa.storage.folder import Folder

_BUNDLE_BYTES, _BYTES_PER_ROW = 2**25, 32  # a row costs this much even if it is narrow
_NOTICE_ROWS = 500_000


def _as_batch(piece: Piece, labels: np.ndarray) -> pa.RecordBatch:
    cells = piece.cells.values()
    columns = [vectors.from_matrix(own.values) if own.is_matrix else own.values for own in cells]
    about = {"decimal": next(iter(cells)).decimal}
    return pa.record_batch([labels, *columns], ["label", *piece.cells], metadata=about)


def read_bundle(content: bytes) -> Iterator[tuple[np.ndarray, dict[str, Cells]]]:
    """The label codes and the cells of each piece."""
    source = pa.BufferReader(content)
    while source.tell() < len(content):
        (batch,) = pa.ipc.open_stream(source)
        labels, *columns = batch.columns
        columns = [vectors.to_array(c, "", str) if vectors.is_vector(c) else c for c in columns]
        decimal, names = batch.schema.metadata[b"decimal"].decode(), batch.schema.names[1:]
        yield labels.to_numpy(), {n: Cells(c, decimal) for n, c in zip(names, columns, strict=True)}


@dataclass
class Intake:
    """All that the driver learns of one input."""

    name: str
    group: Group
    schema: Schema | None = None  # the names of the columns, and the roles that are settled
    profiles: dict[str, Profile] = field(default_factory=lambda: defaultdict(Profile))
    spellings: Spellings = field(default_factory=Spellings)
    shapes: dict[tuple[int, int], object] = field(default_factory=dict)  # of images, with a place
    widths: dict[int, object] = field(default_factory=dict)  # of rows that state theirs
    is_open_ended: bool = False
    bundles: dict[str, int] = field(default_factory=dict)  # the examples in each file
    problems: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)

    @property
    def length(self) -> int:
        return int(self.spellings.counts.sum())

    def note(self, piece: Piece) -> pa.RecordBatch:
        assert piece.labels is not None and piece.schema
        self.schema, self.is_open_ended = self.schema or piece.schema, piece.is_open_ended
        if piece.image_shape:
            self.shapes.setdefault(piece.image_shape, piece.place(0))
        if not piece.is_open_ended and any(cells.is_matrix for cells in piece.cells.values()):
            width = sum(cells.matrix.shape[1] for cells in piece.cells.values())
            self.widths.setdefault(width, piece.place(0))
        texts = {column.name for column in piece.schema.columns if column.role == "text"}
        words, numeric = np.zeros(len(piece), int), 0
        for name, cells in piece.cells.items():
            is_stray = self.profiles[name].add(cells, piece.place, name in texts)
            if np.mean(is_stray) <= 0.1:
                words, numeric = words + is_stray, numeric + 1
        if (words > max(1, 0.7 * numeric)).any() and not self.problems:
            self.problems.append(
                f"{piece.place(int(words.argmax()))} has words where the other rows have numbers,"
                " as a header or a row of units has; remove it"
            )
        self.spellings.is_text |= piece.is_typed and isinstance(piece.labels[0], str | bytes)
        return _as_batch(piece, self.spellings.encode(piece.labels, piece.place))


def take_in(shared: tuple[Request, Folder], source: Input, progress: Progress = ignore) -> Intake:
    """`progress` is only for an input that the driver reads itself."""
    request, scratch = shared
    intake, sink, size, parked = Intake(source.name, source.group), pa.BufferOutputStream(), 0, 0

    def park() -> None:
        name = uuid.uuid4().hex  # a task may run twice at once
        write_scratch(scratch, name, sink.getvalue().to_pybytes())
        intake.bundles[name] = intake.length - parked

    try:
        for piece in source.pieces(replace(request, progress=intake.events.append)):
            batch = intake.note(piece)
            if intake.spellings.are_too_many:
                return intake
            codec = pa.ipc.IpcWriteOptions(
                compression=None if piece.x.size else "lz4", use_threads=False
            )
            with pa.ipc.new_stream(sink, batch.schema, options=codec) as stream:
                stream.write_batch(batch)
            if (size := size + batch.nbytes + _BYTES_PER_ROW * len(piece)) >= _BUNDLE_BYTES:
                park()
                sink, size, parked = pa.BufferOutputStream(), 0, intake.length
            if piece.total:
                progress(Event("Reading", intake.length, piece.total))
            elif intake.length % _NOTICE_ROWS < len(piece):
                progress(Event(f"Read {intake.length:,} examples of {source.name}"))
    except DospaError as problem:  # the other files may have more to mend
        if type(problem) is not DospaError:
            raise
        intake.problems.append(str(problem))
    if size and not intake.problems:
        park()
    return intake
