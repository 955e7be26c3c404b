"""What all features offer, and the plainest ones."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from dospa.data.source import DataInfo
from dospa.kernels.rows import Rows
from dospa.learners.protocol import Arrays, Setup
from dospa.learners.rows import SparsePacker
from dospa.settings import Settings

# Makes the rows of `x[chosen]`. Each call may overwrite the rows of the one before.
Packer = Callable[[np.ndarray, np.ndarray], Rows]
Bias = Annotated[float, Field(ge=0, le=1e6)]


class Features(Settings):
    """A row's bits depend on its own example alone, never on the others in a call."""

    needs_sample: ClassVar[bool] = False
    cost: ClassVar[float] = 1.0  # of an example, where a rank 8 step is 1; it guides the scheduling

    kind: str
    normalize: bool = True

    @abstractmethod
    def setup(self, info: DataInfo) -> Setup: ...

    def fit(self, info: DataInfo, x: np.ndarray, chosen: np.ndarray) -> Arrays:
        """Learn what `packer` needs from the training examples `x[chosen]`."""
        return {}

    @abstractmethod
    def packer(self, info: DataInfo, fitted: Arrays) -> Packer: ...


class Pixels(Features):
    """`z = [x/‖x‖; bias]`, kept sparse. Despite the name, it serves any data."""

    kind: str = "pixels"
    # A small bias suits unit rows. Beside raw ones it would take too long to learn.
    bias: Bias = Field(default_factory=lambda given: 0.1 if given.get("normalize") else 1.0)

    def setup(self, info: DataInfo) -> Setup:
        return Setup(info.n_features + 1, self.bias, len(info.classes))

    def packer(self, info: DataInfo, fitted: Arrays) -> Packer:
        return SparsePacker(self.normalize, self.bias)
