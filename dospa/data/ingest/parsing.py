"""The first step of an import: parse an input, profile its columns, and save its cells.

The cells wait in temporary files of a bounded size, until the schema and the classes are known.
"""

import json
import uuid
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from dospa.data.ingest.inputs import Input
from dospa.data.ingest.readers import vectors
from dospa.data.ingest.readers.base import Piece, Request
from dospa.data.ingest.scratch import write_scratch
from dospa.data.schema.cells import Cells
from dospa.data.schema.columns import Schema
from dospa.data.schema.encoding import hash_of_unused
from dospa.data.schema.labels import Spellings
from dospa.data.schema.profile import Profile
from dospa.data.schema.targets import Targets, as_numbers, checked_weights
from dospa.data.source import Group
from dospa.errors import DospaError
from dospa.progress import Event, Progress, ignore
from dospa.storage.folder import Folder

_FILE_BYTES, _BYTES_PER_ROW = 2**25, 32  # sorting takes this much more memory for each row
_NOTICE_ROWS = 500_000


def _as_batch(piece: Piece, numbers: dict[str, np.ndarray], wordy: set[str]) -> pa.RecordBatch:
    """The columns that are `wordy` are saved in the coded form that their profiles have made."""
    cells = piece.cells.values()
    columns = [
        vectors.from_matrix(c.values) if c.is_matrix else c.coded if name in wordy else c.values
        for name, c in piece.cells.items()
    ]
    labels = pa.StructArray.from_arrays(list(numbers.values()), list(numbers))
    about = {"decimal": next(iter(cells)).decimal, "coded": json.dumps(list(wordy))}
    return pa.record_batch([labels, *columns], ["label", *piece.cells], metadata=about)


def read_parsed(content: bytes) -> Iterator[tuple[dict[str, np.ndarray], dict[str, Cells]]]:
    """Each piece in a temporary file: its rows' `code`, `target` and `weight`, and its cells."""
    source = pa.BufferReader(content)
    while source.tell() < len(content):
        (batch,) = pa.ipc.open_stream(source)
        labels, *columns = batch.columns
        columns = [vectors.to_array(c, "", str) if vectors.is_vector(c) else c for c in columns]
        decimal, names = batch.schema.metadata[b"decimal"].decode(), batch.schema.names[1:]
        numbers = {field.name: labels.field(field.name).to_numpy() for field in labels.type}
        forms = dict.fromkeys(json.loads(batch.schema.metadata[b"coded"]), Cells.of_coded)
        named = zip(names, columns, strict=True)
        yield numbers, {name: forms.get(name, Cells)(c, decimal) for name, c in named}


@dataclass
class ParsedInput:
    """What the driver learns about one input. `shapes` and `widths` say where each came first."""

    name: str
    group: Group
    schema: Schema | None = None  # the names of the columns, and the roles that flags give
    profiles: dict[str, Profile] = field(default_factory=lambda: defaultdict(Profile))
    spellings: Spellings = field(default_factory=Spellings)
    targets: Targets = field(default_factory=Targets)
    length: int = 0
    is_weighted: bool = False
    total_weight: float = 0
    digest: int = 0  # of the columns that are left out
    shapes: dict[tuple[int, int], object] = field(default_factory=dict)  # of images
    widths: dict[int, object] = field(default_factory=dict)  # of rows that state theirs
    is_open_ended: bool = False
    files: dict[str, int] = field(default_factory=dict)  # the examples in each temporary file
    problems: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)

    def note(self, piece: Piece) -> pa.RecordBatch:
        """Add the piece to the profiles and the labels, and return it in the form to be saved."""
        assert piece.labels is not None and piece.schema
        self.schema, self.is_open_ended = self.schema or piece.schema, piece.is_open_ended
        self.digest += hash_of_unused(piece.schema, piece.left_out)
        if piece.image_shape:
            self.shapes.setdefault(piece.image_shape, piece.place(0))
        if not piece.is_open_ended and any(cells.is_matrix for cells in piece.cells.values()):
            width = sum(cells.matrix.shape[1] for cells in piece.cells.values())
            self.widths.setdefault(width, piece.place(0))
        texts = {column.name for column in piece.schema.columns if column.role == "text"}
        words, numeric, wordy = np.zeros(len(piece), int), 0, set()
        for name, cells in piece.cells.items():
            is_stray = self.profiles[name].add(cells, piece.place, name in texts)
            if np.mean(is_stray) <= 0.1:
                words, numeric = words + is_stray, numeric + 1
            elif cells.is_a("string"):
                wordy.add(name)
        if (words > max(1, 0.7 * numeric)).any() and not self.problems:
            self.problems.append(
                f"{piece.place(int(words.argmax()))} has words where the other rows have numbers,"
                " as a header or a row of units has; remove it"
            )
        self.spellings.is_text |= piece.is_typed and isinstance(piece.labels[0], str | bytes)
        return _as_batch(piece, self._note_labels(piece, piece.labels), wordy)

    def _note_labels(self, piece: Piece, labels: np.ndarray) -> dict[str, np.ndarray]:
        """Until all inputs are read, it is open whether the labels are classes or numbers."""
        weights = np.ones(len(piece), np.float32)
        if piece.weights is not None and self.group == "train":
            weights = checked_weights(piece.weights, piece.place)
        self.is_weighted |= bool((weights != 1).any() or (piece.schema and piece.schema.weight))
        self.total_weight += weights.sum(dtype=float)
        numbers, codes = as_numbers(labels, piece.decimal), np.zeros(len(piece), np.int32)
        if not self.spellings.are_too_many:
            codes = self.spellings.encode(labels, piece.place, piece.decimal)
        self.targets.add(numbers, labels, piece.place)
        self.length += len(piece)
        return {"code": codes, "target": numbers, "weight": weights}


def _read_ahead(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Another thread reads the next piece, and its numbers, while this one is noted."""

    def read() -> Piece | None:
        piece = next(pieces, None)
        for cells in piece.cells.values() if piece is not None else ():
            _ = cells.matrix  # the cells keep it
        return piece

    thread = ThreadPoolExecutor(1)  # no `with`, which would hold an error up for the next piece
    following = thread.submit(read)
    while (piece := following.result()) is not None:
        following = thread.submit(read)
        yield piece


def parse_input(
    shared: tuple[Request, Folder], source: Input, progress: Progress = ignore
) -> ParsedInput:
    """`progress` is only for an input that the driver reads itself."""
    request, scratch = shared
    parsed = ParsedInput(source.name, source.group)
    sink, size, saved = pa.BufferOutputStream(), 0, 0

    def save() -> None:
        name = uuid.uuid4().hex  # a task may run twice at once
        write_scratch(scratch, name, sink.getvalue().to_pybytes())
        parsed.files[name] = parsed.length - saved

    try:
        pieces = source.pieces(replace(request, progress=parsed.events.append))
        for piece in _read_ahead(pieces) if source.is_files else pieces:
            batch = parsed.note(piece)
            if parsed.spellings.are_too_many and parsed.targets.n_faults > parsed.length / 2:
                return parsed
            codec = None if piece.x.size else "lz4"
            options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False)
            with pa.ipc.new_stream(sink, batch.schema, options=options) as stream:
                stream.write_batch(batch)
            # Sorting expands the coded columns again, so they count at their plain size.
            plain = sum(c.values.nbytes for c in piece.cells.values() if not c.is_matrix)
            size += max(batch.nbytes, plain) + _BYTES_PER_ROW * len(piece)
            if size >= _FILE_BYTES:
                save()
                sink, size, saved = pa.BufferOutputStream(), 0, parsed.length
            if piece.total:
                progress(Event("Reading", parsed.length, piece.total))
            elif parsed.length % _NOTICE_ROWS < len(piece):
                progress(Event(f"Read {parsed.length:,} examples of {source.name}"))
    except DospaError as problem:  # go on, so that the problems of all files are reported at once
        if type(problem) is not DospaError:
            raise
        parsed.problems.append(str(problem))
    if size and not parsed.problems:
        save()
    return parsed
