"""Centred principal components. The mean example dominates raw pixels, and slows PA down."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from dospa.cluster.blas import one_blas_thread
from dospa.data.source import DataInfo
from dospa.errors import DospaError
from dospa.features.base import Bias, Features, Packer
from dospa.kernels.rows import Rows, aligned_empty, padded
from dospa.learners.base import Arrays, Setup
from dospa.learners.rows import SparsePacker, as_tiles, dense_rows, numbered, products, to_dense

_MAX_SAMPLE_VALUES = 2**26
# Wide inputs are made and projected in slices that stay in the second-level cache.
_ROWS_AT_ONCE = 256


class PCA(Features):
    """Unit length, minus the mean, on the top components, each scaled by `λ^−whitening`, and
    rescaled to a mean squared norm of 1."""

    needs_sample: ClassVar = True

    kind: str = "pca"
    components: Annotated[int, Field(ge=1, le=4096)] = 63  # with the bias, 4 vectors of 16
    whitening: Annotated[float, Field(ge=0, le=0.5)] = 0.3
    bias: Bias = 0.1

    def _n_inputs(self, info: DataInfo) -> int:
        return info.n_features

    def _inputs(self, info: DataInfo) -> Packer:
        """The rows to project. Their bias of 1 lets the same product subtract the mean."""
        return SparsePacker(self.normalize, 1.0)

    def setup(self, info: DataInfo) -> Setup:
        self.require_dense(info)
        width = min(self.components, self._n_inputs(info)) + 1
        return Setup(width, self.bias, len(info.classes), centred=True)

    def fit(self, info: DataInfo, x: np.ndarray, chosen: np.ndarray) -> Arrays:
        from sklearn import decomposition  # slow to import, and only this task needs it

        if len(chosen) < 2:
            raise DospaError(f"{self.kind} features cannot be fitted on {len(chosen)} sample")
        n_inputs, pack = self._n_inputs(info), self._inputs(info)
        latest = np.arange(len(chosen))[-(_MAX_SAMPLE_VALUES // n_inputs) :]
        sample = np.empty((len(latest), n_inputs), np.float32)
        for first in range(0, len(latest), _ROWS_AT_ONCE):
            span = slice(first, first + _ROWS_AT_ONCE)
            with numbered(latest[span]):
                sample[span] = to_dense(pack(x, chosen[latest[span]]))[:, :-1]
        mean = sample.mean(axis=0, dtype=np.float64)
        sample -= mean

        projection = np.zeros((self.setup(info).width - 1, n_inputs))
        count = min(len(projection), len(sample))
        # The import above may have loaded a BLAS after the task set its limit of one thread.
        # On constant data, scikit-learn divides by a total variance of zero.
        with one_blas_thread(), np.errstate(invalid="ignore"):
            found = decomposition.PCA(count, copy=False, random_state=0).fit(sample)
        variance = found.explained_variance_.astype(np.float64)
        real = np.flatnonzero(variance > 1e-7 * variance[0])
        gain = variance[real] ** -self.whitening
        projection[real] = found.components_[real] * gain[:, None]
        projection /= np.sqrt(np.sum(variance[real] * gain**2)) or 1
        return {"projection": np.column_stack([projection, -projection @ mean]).astype(np.float32)}

    def packer(self, info: DataInfo, fitted: Arrays) -> Packer:
        inputs, tiles = self._inputs(info), as_tiles(fitted["projection"])
        count = len(fitted["projection"])

        def pack(x: np.ndarray, chosen: np.ndarray) -> Rows:
            z = aligned_empty((len(chosen), padded(count)))
            for first in range(0, len(chosen), _ROWS_AT_ONCE):
                with numbered(range(first, len(chosen))):
                    rows = inputs(x, chosen[first : first + _ROWS_AT_ONCE])
                for span, product in products(tiles, rows):
                    z[first:][span] = product
            return dense_rows(z, count, normalize=False, bias=self.bias)

        return pack
