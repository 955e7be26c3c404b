"""Columns on one scale, for tables whose columns have different units."""

from typing import ClassVar

import numpy as np

from dospa.data.source import DataInfo
from dospa.features.base import Bias, Features, Packer
from dospa.kernels.packing import standardize
from dospa.kernels.rows import Rows, aligned_zeros, padded
from dospa.learners.base import Arrays, Setup
from dospa.learners.rows import dense_rows

_MAX_SAMPLE_VALUES = 2**26


def is_indicator(sample: np.ndarray) -> np.ndarray:
    """Which columns hold only 0 and 1."""
    return ((sample == 0) | (sample == 1)).all(axis=0)


class Standard(Features):
    """Each column minus its mean, over its standard deviation, with a mean squared norm of 1.

    Columns of 0 and 1 stay as they are, since scaling would let a rare word outweigh all others.
    """

    needs_sample: ClassVar = True

    kind: str = "standard"
    normalize: bool = False  # this and the bias were chosen on validation: see docs/tables.md
    bias: Bias = 0.3

    def setup(self, info: DataInfo) -> Setup:
        self.require_dense(info)
        return Setup(info.n_features + 1, self.bias, len(info.classes), centred=True)

    def fit(self, info: DataInfo, x: np.ndarray, chosen: np.ndarray) -> Arrays:
        sample = x[chosen[:: 1 + len(chosen) * x.shape[1] // _MAX_SAMPLE_VALUES]].astype(np.float64)
        mean, deviation, stays = sample.mean(axis=0), sample.std(axis=0), is_indicator(sample)
        # A column that is constant here may vary later, presumably in proportion to its size.
        deviation = np.where(np.ptp(sample, axis=0) > 0, deviation, np.abs(mean))
        mean, deviation = np.where(stays, 0, mean), np.where(stays, 1, deviation)
        mean_square = np.square((sample - mean) / deviation).sum(axis=1).mean()
        return {"mean": mean, "gain": 1 / (deviation * np.sqrt(mean_square or 1))}

    def packer(self, info: DataInfo, fitted: Arrays) -> Packer:
        count, mean, gain = info.n_features, fitted["mean"], fitted["gain"]

        def pack(x: np.ndarray, chosen: np.ndarray) -> Rows:
            z = aligned_zeros((len(chosen), padded(count)))
            standardize(x, chosen, mean, gain, z)
            return dense_rows(z, count, self.normalize, self.bias)

        return pack
