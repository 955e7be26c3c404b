"""The first step of an import: parse an input, note what it holds, and park its examples.

They wait in *bundles*, files of a bounded size, until their width, type and classes are known.
"""

import uuid
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from dospa.data.columns import Columns
from dospa.data.ingest.inputs import Input
from dospa.data.ingest.labels import Spellings
from dospa.data.ingest.readers.base import Piece, Request
from dospa.data.ingest.scratch import write_scratch
from dospa.data.ingest.words import number_words
from dospa.data.matrices import Matrix, converted, csr, is_sparse, size_in_bytes, stack
from dospa.data.source import Group
from dospa.errors import DospaError
from dospa.progress import Event, Progress, ignore
from dospa.storage.folder import Folder

_BUNDLE_BYTES, _BYTES_PER_ROW = 2**25, 32  # a row costs this much even if it is narrow
_NOTICE_ROWS = 500_000


class Bundle(NamedTuple):
    x: Matrix
    codes: np.ndarray  # (example, 1 + column of words): the input's own, for its label and words

    @classmethod
    def join(cls, parts: list["Bundle"]) -> "Bundle":
        matrices = [part.x for part in parts]
        width, sparse = max(x.shape[1] for x in matrices), any(map(is_sparse, matrices))
        dtype = np.result_type(*{x.dtype for x in matrices})
        x = stack([converted(x, width, dtype, sparse) for x in matrices])
        return cls(x, np.concatenate([part.codes for part in parts]))

    def encode(self) -> bytes:
        x, arrays = self.x, {"codes": self.codes, "x": self.x}
        if is_sparse(x):
            arrays |= {
                "x": x.data,
                "indices": x.indices,
                "indptr": x.indptr,
                "shape": np.array(x.shape),
            }
        return safetensors.numpy.save(arrays)

    @classmethod
    def decode(cls, content: bytes) -> "Bundle":
        own = safetensors.numpy.load(content)
        if "indptr" in own:
            own["x"] = csr((own["x"], own["indices"], own["indptr"]), shape=tuple(own["shape"]))
        return cls(own["x"], own["codes"])


@dataclass
class Form:
    """What the examples so far have in common. Absorbing one that does not fit is an error."""

    width: int = 0  # of the numbers
    is_open_ended: bool = True
    image_shape: tuple[int, int] | None = None
    columns: Columns | None = None
    n_word_columns: int | None = None
    holds_floats: bool = False
    is_sparse: bool = False

    @classmethod
    def of(cls, piece: Piece) -> "Form":
        shape = piece.x.shape[1], piece.is_open_ended, piece.image_shape
        kind = piece.x.dtype != np.uint8, is_sparse(piece.x)
        return cls(*shape, piece.columns, len(piece.words), *kind)

    def absorb(self, other: "Form", name: object) -> None:
        if self.n_word_columns not in (None, other.n_word_columns):
            raise DospaError(
                f"{name} has {other.n_word_columns} columns of words, not {self.n_word_columns}"
            )
        narrower = min(self, other, key=lambda form: form.width)
        if self.width != other.width and not narrower.is_open_ended:
            raise DospaError(
                f"{name} has {other.width:,} features, but {self.width:,} are expected"
            )
        self.image_shape = self.image_shape or other.image_shape
        if other.image_shape not in (None, self.image_shape):
            raise DospaError(f"{name} has images of {other.image_shape}, not {self.image_shape}")
        self.width, self.n_word_columns = max(self.width, other.width), other.n_word_columns
        self.columns = self.columns or other.columns
        self.is_open_ended &= other.is_open_ended
        self.holds_floats |= other.holds_floats
        self.is_sparse |= other.is_sparse


@dataclass
class Intake:
    """All that the driver learns of one input."""

    name: str
    group: Group
    spellings: Spellings
    form: Form = field(default_factory=Form)
    words: dict[int, dict[str, int]] = field(default_factory=dict)  # codes, by column
    bundles: dict[str, int] = field(default_factory=dict)  # the examples in each file
    totals: Any = 0  # for `--missing mean`: each column's sum, and how many values that is
    events: list[Event] = field(default_factory=list)

    @property
    def length(self) -> int:
        return sum(self.bundles.values())

    def note(self, piece: Piece, takes_means: bool) -> Bundle:
        assert piece.labels is not None
        self.form.absorb(Form.of(piece), piece.place(0))
        codes = [self.spellings.encode(piece.labels, piece.place)]
        for place, cells in zip(
            piece.columns.words if piece.columns else (), piece.words, strict=True
        ):
            title = piece.columns.title(place) if piece.columns else ""
            codes.append(number_words(cells, self.words.setdefault(place, {}), title, self.name))
        if takes_means and not is_sparse(piece.x):
            own = np.nansum(piece.x, axis=0, dtype=np.float64), np.sum(piece.x == piece.x, axis=0)
            self.totals = self.totals + np.array(own)
        return Bundle(piece.x, np.column_stack(codes))


def take_in(shared: tuple[Request, Folder], source: Input, progress: Progress = ignore) -> Intake:
    """`progress` is only for an input that the driver reads itself."""
    request, scratch = shared
    intake = Intake(source.name, source.group, Spellings(source.name))
    takes_means = request.fill is not None and bool(np.isnan(request.fill))
    waiting: list[Bundle] = []
    size = done = 0

    def park() -> None:
        bundle, name = Bundle.join(waiting), uuid.uuid4().hex  # a task may run twice at once
        waiting.clear()
        write_scratch(scratch, name, bundle.encode())
        intake.bundles[name] = len(bundle.codes)

    for piece in source.pieces(replace(request, progress=intake.events.append)):
        waiting.append(intake.note(piece, takes_means))
        size, done = size + size_in_bytes(piece.x) + _BYTES_PER_ROW * len(piece), done + len(piece)
        if size >= _BUNDLE_BYTES:
            park()
            size = 0
        if piece.total:
            progress(Event("Reading", done, piece.total))
        elif done % _NOTICE_ROWS < len(piece):
            progress(Event(f"Read {done:,} examples of {source.name}"))
    if waiting:
        park()
    return intake
