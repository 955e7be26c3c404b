"""What every source of examples offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dospa.errors import DospaError
from dospa.settings import Settings

BLOCK = 65_536
Group = Literal["train", "test"]
GROUPS: tuple[Group, ...] = ("train", "test")
# Given the labels and positions of a block's rows, say which rows to keep.
Wanted = Callable[[np.ndarray, np.ndarray], np.ndarray]


class DataInfo(Settings):
    """What a data set is, apart from where it is kept and how much of it there is."""

    identity: str  # equal for two sources exactly when they hold the same examples
    description: str  # for people
    classes: tuple[str, ...]  # a label is an index into these names
    n_features: int
    dtype: Literal["uint8", "float32"]
    image_shape: tuple[int, int] | None = None
    # Training positions that are equal modulo the period come from the same original example.
    period: int
    generator: dict[str, Any] | None = None  # the options of INFIMNIST, if that made the data


@dataclass(frozen=True)
class Examples:
    """Examples in stream order. The k-th is `x[row[k]]`: putting `x` in order would cost a copy."""

    x: np.ndarray
    row: np.ndarray  # int64
    label: np.ndarray  # int16
    position: np.ndarray  # int64, rising

    def __len__(self) -> int:
        return len(self.row)

    def in_order(self) -> np.ndarray:
        return self.x[self.row]


# Makes the examples of a block. It may put them in the `block_room` that it is given, which saves
# clearing fresh memory.
Fetched = Callable[[np.ndarray | None], Examples]


class Source(ABC):
    """Blocks of `BLOCK` consecutive examples. A source is small, hashable and can be pickled."""

    info: DataInfo

    @abstractmethod
    def length(self, group: Group) -> int | None:
        """The number of examples, or None if they never end."""

    @abstractmethod
    def fetch(self, group: Group, block: int, wanted: Wanted | None = None) -> Fetched:
        """Do the waiting that it takes to read a block, and leave the computing for later."""

    def read(self, group: Group, block: int, wanted: Wanted | None = None) -> Examples:
        """One block, or the part of it that is wanted."""
        return self.fetch(group, block, wanted)(None)


def block_room(info: DataInfo, rows: int = BLOCK, room: np.ndarray | None = None) -> np.ndarray:
    """Memory for so many examples: the start of `room`, if there is one."""
    return np.empty((rows, info.n_features), info.dtype) if room is None else room[:rows]


def require_group(group: str) -> None:
    if group not in GROUPS:
        raise DospaError(f"the groups are train and test, not {group!r}")


def count_blocks(length: int) -> int:
    return -(-length // BLOCK)


def read_range(source: Source, group: Group, start: int, stop: int) -> Iterator[Examples]:
    """The examples at positions `start` to `stop`, a block at a time."""
    for block in range(start // BLOCK, count_blocks(stop)):
        yield source.read(group, block, lambda _, position: (start <= position) & (position < stop))
