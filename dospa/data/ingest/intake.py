"""The examples of an import, read once and then offered in the order that the store will have."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

from dospa.data.ingest.labels import Classes
from dospa.data.ingest.permutation import permute
from dospa.data.ingest.readers.base import Piece
from dospa.data.ingest.spool import Spool
from dospa.data.source import BLOCK, Group
from dospa.errors import DospaError
from dospa.progress import Event, Progress

MAX_HELD_OUT = 100_000
_NOTICE_ROWS = 500_000


class Intake:
    """Collects pieces, and sees that they describe the same features."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self.spool, self.classes = Spool(scratch), Classes()
        self.image_shape: tuple[int, int] | None = None
        self._columns: tuple[str, ...] = ()
        self._dense_features: int | None = None

    def add(self, pieces: Iterable[Piece], name: str, progress: Progress) -> int:
        """Take in one file, and return how many examples it had."""
        done = 0
        for piece in pieces:
            assert piece.labels is not None
            self._compare(piece, name)
            self.spool.append(piece.x, self.classes.encode(piece.labels, piece.place))
            done += len(piece.x)
            if piece.total:
                progress(Event("Reading", done, piece.total))
            elif done % _NOTICE_ROWS < len(piece.x):
                progress(Event(f"Read {done:,} examples of {name}"))
        return done

    def _compare(self, piece: Piece, name: str) -> None:
        width, before = piece.x.shape[1], self.spool.n_features
        if width > (self._dense_features or width) or (width < before and not piece.is_sparse):
            raise DospaError(f"{name} has {width:,} features, but {before:,} are expected")
        self._dense_features = self._dense_features if piece.is_sparse else width
        self.image_shape = self.image_shape or piece.image_shape
        if piece.image_shape not in (None, self.image_shape):
            raise DospaError(f"{name} has images of {piece.image_shape}, not {self.image_shape}")
        self._columns = self._columns or piece.columns
        for found, expected in zip(piece.columns, self._columns, strict=False):
            if found != expected and found in self._columns:
                raise DospaError(
                    f"{name} has the column {found!r} where the training data has {expected!r};"
                    " put the columns in the same order"
                )


@dataclass(frozen=True)
class Split:
    """Which rows of the spool make each group, and in what order."""

    n_train: int
    n_test: int
    held: np.ndarray  # rising; empty if the test rows follow the training rows instead
    shuffle_seed: int | None

    @classmethod
    def holding_out(cls, length: int, share: float, seed: int, shuffle: bool) -> "Split":
        count = max(1, min(round(share * length), MAX_HELD_OUT, length - 1))
        held = np.sort(permute(np.arange(count), length, [seed, 0]))
        return cls(length - count, count, held, seed if shuffle else None)

    def blocks(self, group: Group) -> Iterator[np.ndarray]:
        length = self.n_train if group == "train" else self.n_test
        for first in range(0, length, BLOCK):
            places = np.arange(first, min(first + BLOCK, length))
            if group == "test":
                yield self.held[places] if len(self.held) else self.n_train + places
                continue
            if self.shuffle_seed is not None:
                places = permute(places, length, [self.shuffle_seed, 1])
            kept_before = self.held - np.arange(len(self.held))
            yield places + kept_before.searchsorted(places, "right")
