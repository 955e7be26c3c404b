"""The plainest features: the values themselves."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from dospa.data.source import CHUNK, DataInfo, Part
from dospa.features.base import USED, Bias, Features, Packer
from dospa.kernels.rows import Rows
from dospa.kernels.zero_runs import pack_zero_runs
from dospa.learners.base import Arrays, Setup
from dospa.learners.rows import SparsePacker, UsedFeaturePacker, index_type


class Raw(Features):
    """`z = [x/‖x‖; bias]`, kept sparse, for any data. Specs and files call this kind `pixels`."""

    keeps_columns: ClassVar = True

    kind: str = "pixels"
    # A small bias suits unit rows. Beside raw ones it would take too long to learn.
    bias: Bias = Field(default_factory=lambda given: 0.1 if given.get("normalize") else 1.0)

    def setup(self, info: DataInfo) -> Setup:
        if info.sparsity:
            width = info.sparsity.used_features + 1
            return Setup(width, self.bias, len(info.classes), sparse=True)
        return Setup(info.n_features + 1, self.bias, len(info.classes))

    def row_types(self, info: DataInfo) -> tuple[Any, Any]:
        if info.sparsity:
            return np.float32, np.int32
        return info.dtype, index_type(info.n_features)

    def pack_in_place(self, pack: Packer, chunk: Part, out: Rows, end: int) -> Rows | None:
        make, chosen, lz4 = chunk
        if isinstance(pack, UsedFeaturePacker):
            return pack.pack_into(make(), chosen, out.take(slice(len(chosen))), end)
        if lz4 is None or out.value.dtype != np.uint8 or out.width % 2 == 0:
            return None
        out = out.take(slice(CHUNK))
        if not pack_zero_runs(lz4, self.normalize, out, end, int(chosen[-1]) + 1):
            return None
        return out if len(chosen) == CHUNK else out.take(chosen)

    def packer(self, info: DataInfo, fitted: Arrays) -> Packer:
        if info.sparsity:
            return UsedFeaturePacker(self.normalize, self.bias, fitted[USED], info.n_features)
        return SparsePacker(self.normalize, self.bias)
