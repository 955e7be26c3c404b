"""The stage between a source and a learner: from examples `x` to rows `z`."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from dospa.data.source import DataInfo, Examples
from dospa.errors import DospaError
from dospa.kernels.rows import Rows
from dospa.learners.protocol import Arrays, Setup
from dospa.learners.rows import SparsePacker
from dospa.settings import Settings, suggest

# Makes the rows of `x[chosen]`. Each call may overwrite the rows of the one before.
Packer = Callable[[np.ndarray, np.ndarray], Rows]


class Pixels(Settings):
    """`z = [x/‖x‖; bias]`, kept sparse. Despite the name, it serves any data."""

    needs_sample: ClassVar[bool] = False

    kind: Literal["pixels"] = "pixels"
    normalize: bool = True
    bias: Annotated[float, Field(ge=0, le=1e6)] = 0.1

    def setup(self, info: DataInfo) -> Setup:
        return Setup(info.n_features + 1, self.bias, len(info.classes))

    def fit(self, info: DataInfo, sample: Examples) -> Arrays:
        return {}

    def packer(self, info: DataInfo, fitted: Arrays) -> Packer:
        return SparsePacker(self.normalize, self.bias)


Features = Pixels
KINDS: dict[str, type[Features]] = {"pixels": Pixels}


def parse_features(value: Any) -> Features:
    """Features from their kind, or from a table with a kind and options."""
    if isinstance(value, Settings):
        value = value.model_dump()
    table = value if isinstance(value, dict) else {"kind": value}
    kind = str(table.get("kind", "pixels"))
    if kind not in KINDS:
        raise DospaError(f"unknown features {kind!r}{suggest(kind, list(KINDS))}")
    return KINDS[kind].parse(table)
