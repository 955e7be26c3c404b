"""Principal components of pooled gradient directions, for images of any size."""

from typing import Annotated

import numpy as np
from pydantic import Field

from dospa.data.source import DataInfo
from dospa.errors import DospaError
from dospa.features.base import Packer
from dospa.features.pca import PCA
from dospa.kernels.gradient import DIRECTIONS, Pooling, Scratch, pool_gradients
from dospa.kernels.rows import Rows, aligned_zeros, padded
from dospa.kernels.simd.llvm import LANES
from dospa.learners.rows import dense_rows, into_safe_range

_DIGIT_SIDE = 28
_FAINTEST_WEIGHT = 0.005  # about 3.25 σ out


class Gradient(PCA):
    kind: str = "gradient"
    components: Annotated[int, Field(ge=1, le=4096)] = 127
    whitening: Annotated[float, Field(ge=0, le=0.5)] = 0.15
    grid: Annotated[int, Field(ge=2, le=LANES)] = 7
    # σ of the pooling, in pixels of a 28 × 28 image. It scales with the image.
    pooling: Annotated[float, Field(ge=0.5, le=_DIGIT_SIDE)] = 1.6

    def _n_inputs(self, info: DataInfo) -> int:
        if info.image_shape is None:
            raise DospaError("gradient features need images; import the data with --image-shape")
        return DIRECTIONS * self.grid**2

    def _weights(self, side: int) -> np.ndarray:
        """(grid point, pixel). On a digit the grid runs from pixel 3.5 to 23.5."""
        zoom = side / _DIGIT_SIDE
        centres = np.linspace(4, _DIGIT_SIDE - 4, self.grid) * zoom - 0.5
        sigma = max(self.pooling * zoom, 0.5)
        weights = np.exp(-0.5 * ((np.arange(side) - centres[:, None]) / sigma) ** 2)
        return np.where(weights >= _FAINTEST_WEIGHT, weights, 0).astype(np.float32)

    def _inputs(self, info: DataInfo) -> Packer:
        count = self._n_inputs(info)
        assert info.image_shape
        height, width = info.image_shape
        down, across = self._weights(height), aligned_zeros((width, LANES))
        across[:, : self.grid] = self._weights(width).T
        reach = np.array([np.flatnonzero(weights)[[0, -1]] + (0, 1) for weights in down])
        scratch = Scratch(
            aligned_zeros((height + 2, padded(width) + LANES)),
            aligned_zeros((height, DIRECTIONS, padded(width))),
            aligned_zeros((DIRECTIONS, padded(width))),
        )

        def pack(x: np.ndarray, chosen: np.ndarray) -> Rows:
            if self.normalize and x.dtype != np.uint8:
                x, chosen = x[chosen], np.arange(len(chosen))
                into_safe_range(x)
            out = aligned_zeros((len(chosen) + 1, padded(count)))
            pool_gradients(x, chosen, Pooling(down, reach, across), scratch, padded(count), out)
            return dense_rows(out[:-1], count, self.normalize, bias=1.0)

        return pack
