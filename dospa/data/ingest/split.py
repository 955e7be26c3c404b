"""Where each example of an import goes: to training or to the test set, and to which position."""

from dataclasses import dataclass

import numpy as np

from dospa.data.ingest.permutation import permute
from dospa.data.source import BLOCK, count_blocks

MAX_HELD_OUT = 100_000


@dataclass(frozen=True)
class Split:
    """Rows are numbered in the order of reading: all training files, and then all test files."""

    n_train: int
    n_test: int
    held: np.ndarray  # the rows held out for testing, rising; may be empty
    shuffle_seed: int | None
    start: int = 0  # of the training rows, in a store that they are appended to

    @classmethod
    def holding_out(cls, length: int, share: float, seed: int, shuffle: bool) -> "Split":
        count = max(share > 0, min(round(share * length), MAX_HELD_OUT, length - 1))
        held = np.sort(permute(np.arange(count), length, [seed, 0]))
        return cls(length - count, count, held, seed if shuffle else None)

    @property
    def test_start(self) -> int:
        return count_blocks(self.start + self.n_train) * BLOCK

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """The rows' positions, where the test set's blocks follow those of the training set."""
        held_before = self.held.searchsorted(rows)
        if len(self.held):
            is_test, in_test = self.held.take(held_before, mode="clip") == rows, held_before
        else:
            is_test, in_test = rows >= self.n_train, rows - self.n_train
        in_train = (rows - held_before)[~is_test]
        if self.shuffle_seed is not None:
            in_train = permute(in_train, self.n_train, [self.shuffle_seed, 1], inverse=True)
        positions = self.test_start + in_test
        positions[~is_test] = self.start + in_train
        return positions
