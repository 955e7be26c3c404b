"""Joining features with labels that are in another file or array."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dospa.data.ingest.readers.base import Piece
from dospa.errors import DospaError


def with_labels(
    pieces: Iterator[Piece], labels: Iterator[Piece], name: str, labels_name: str
) -> Iterator[Piece]:
    def unequal(examples: int, count: int) -> DospaError:
        return DospaError(
            f"{name} holds {examples:,} examples, but {labels_name} holds {count:,} labels"
        )

    waiting, done, is_typed = np.empty(0, object), 0, True
    for piece in pieces:
        size = len(piece)
        while len(waiting) < size:
            more = next(labels, None)
            if more is None:
                raise unequal(done + size + sum(map(len, pieces)), done + len(waiting))
            if more.labels is None:
                advice = "say which is the label with --label, as in --label 1"
                advice = (
                    advice if piece.x.shape[1] or piece.cells else f"is it swapped with {name}?"
                )
                raise DospaError(f"{labels_name} holds several values a row; {advice}")
            if piece.total and more.total and piece.total != more.total:
                raise unequal(piece.total, more.total)
            waiting = np.concatenate([waiting, more.labels]) if len(waiting) else more.labels
            is_typed = more.is_typed
        taken, waiting, done = waiting[:size], waiting[size:], done + size
        yield replace(piece, labels=taken, is_typed=is_typed)
    if extra := len(waiting) + sum(map(len, labels)):
        raise unequal(done, done + extra)
