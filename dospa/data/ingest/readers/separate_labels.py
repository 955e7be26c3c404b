"""Joining features with labels or weights that are in another file or array."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dospa.data.ingest.readers.base import Piece
from dospa.data.schema.targets import as_numbers
from dospa.errors import DospaError


def _in_step(
    pieces: Iterator[Piece], labels: Iterator[Piece], name: str, labels_name: str, what: str
) -> Iterator[tuple[Piece, Piece]]:
    """Each piece with one that has as many of the `labels`. Messages call those `what`."""

    def unequal(examples: int, count: int) -> DospaError:
        return DospaError(
            f"{name} holds {examples:,} examples, but {labels_name} holds {count:,} {what}"
        )

    waiting, done = np.empty(0, object), 0
    for piece in pieces:
        size = len(piece)
        while len(waiting) < size:
            if (more := next(labels, None)) is None:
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
            latest = more
        taken, waiting, done = waiting[:size], waiting[size:], done + size
        yield piece, replace(latest, labels=taken)
    if extra := len(waiting) + sum(map(len, labels)):
        raise unequal(done, done + extra)


def with_labels(
    pieces: Iterator[Piece], labels: Iterator[Piece], name: str, labels_name: str
) -> Iterator[Piece]:
    for piece, other in _in_step(pieces, labels, name, labels_name, "labels"):
        yield replace(piece, labels=other.labels, is_typed=other.is_typed, decimal=other.decimal)


def with_weights(
    pieces: Iterator[Piece], weights: Iterator[Piece], name: str, weights_name: str
) -> Iterator[Piece]:
    for piece, other in _in_step(pieces, weights, name, weights_name, "weights"):
        assert other.labels is not None
        yield replace(piece, weights=as_numbers(other.labels, other.decimal))
