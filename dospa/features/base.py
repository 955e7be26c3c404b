"""What all features offer."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from dospa.data.matrices import Matrix
from dospa.data.source import MAX_FEATURES, DataInfo, Part
from dospa.errors import DospaError
from dospa.kernels.rows import Rows
from dospa.learners.base import Arrays, Setup
from dospa.settings import Settings

# Makes the rows of `x[chosen]`. Each call may overwrite the rows of the one before.
Packer = Callable[[Matrix, np.ndarray], Rows]
USED = "used_features"  # the key of sparse data's used features among the fitted arrays
CLASS_WEIGHTS = "class_weights"  # and that of the classes' weights
Bias = Annotated[float, Field(ge=0, le=1e6)]


class Features(Settings):
    """Makes rows from examples. A row's bits depend only on its example, never on the others."""

    needs_sample: ClassVar[bool] = False
    keeps_columns: ClassVar[bool] = False  # whether a row has the same columns as its example

    kind: str
    normalize: bool = True

    @abstractmethod
    def setup(self, info: DataInfo) -> Setup: ...

    def require_dense(self, info: DataInfo) -> None:
        if info.sparsity:
            raise DospaError(
                f"{self.kind} features would make sparse data dense; leave out --features, or"
                f" import at most {MAX_FEATURES:,} features with --layout dense"
            )

    def row_types(self, info: DataInfo) -> tuple[Any, Any]:
        """The types of the rows' `value` and `feature` arrays. Dense rows have no `feature`."""
        return np.float32, None

    def most_entries(self, info: DataInfo, rows: int) -> int:
        """The most values that are not zero in a block of so many rows."""
        return info.sparsity.block_entries if info.sparsity else rows * info.n_features

    def sparse_columns(self, info: DataInfo, fitted: Arrays) -> np.ndarray:
        """On a sparse store, a number for each item of a row, rising. Appends do not change it."""
        return fitted[USED]

    def pack_in_place(self, pack: Packer, chunk: Part, out: Rows, end: int) -> Rows | None:
        """Pack a chunk straight into `out`, with its values from `end` on, or return None."""
        return None

    def fit(self, info: DataInfo, x: np.ndarray, chosen: np.ndarray) -> Arrays:
        """Learn what `packer` needs from the training examples `x[chosen]`."""
        return {}

    @abstractmethod
    def packer(self, info: DataInfo, fitted: Arrays) -> Packer: ...
