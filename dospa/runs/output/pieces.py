"""A learner's arrays for some of its parts. Each task writes its own piece of a checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dospa.errors import DospaError
from dospa.learners.base import Arrays
from dospa.runs.partitions import join
from dospa.storage import tensor_file
from dospa.storage.folder import Folder


@dataclass(frozen=True)
class Piece:
    """Its arrays are in memory, or in a file."""

    parts: np.ndarray  # their numbers, rising
    arrays: Arrays = field(default_factory=dict)
    file: tuple[Folder, str] | None = None

    def written(self, folder: Folder, name: str) -> "Piece":
        content = tensor_file.encode("state", {"file": name}, {"state": self.arrays})
        folder.write(name, content, durable=True)
        return Piece(self.parts, file=(Folder(folder.url), name))

    def read(self) -> "Piece":
        if self.file is None:
            return self
        folder, name = self.file
        header, sections = tensor_file.decode("state", folder.read(name), folder.path(name))
        if header["file"] != name:
            raise DospaError(f"{folder.path(name)} is from another checkpoint; remove it")
        return Piece(self.parts, sections.get("state", {}))


def join_pieces(pieces: Sequence[Piece]) -> Piece:
    parts = np.sort(np.concatenate([piece.parts for piece in pieces]))
    keys = pieces[0].arrays
    return Piece(parts, {key: join([(p.parts, p.arrays[key]) for p in pieces]) for key in keys})


def only_parts(pieces: Sequence[Piece], parts: np.ndarray) -> list[Piece]:
    """The pieces that have some of these parts. Those that are at hand are cut down to them."""
    found = []
    for piece in pieces:
        if (is_wanted := np.isin(piece.parts, parts)).any():
            arrays = {key: array[is_wanted] for key, array in piece.arrays.items()}
            found.append(piece if piece.file else Piece(piece.parts[is_wanted], arrays))
    return found
