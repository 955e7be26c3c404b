"""Features for tables: each number standardised, and also as hat functions on its quantiles."""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from dospa.data.matrices import Matrix, SparseRows
from dospa.data.source import MAX_FEATURES, DataInfo
from dospa.errors import DospaError
from dospa.features.base import USED, Bias, Features, Packer
from dospa.features.standard import is_indicator
from dospa.kernels.hats import add_hats
from dospa.learners.base import Arrays, Setup
from dospa.learners.rows import UsedFeaturePacker

_MAX_SAMPLE_VALUES = 2**24
_WIDE = 2048  # with more indicators, most are rare, so learners treat the rows as sparse


def _knots(column: np.ndarray, most: int) -> np.ndarray:
    """Quantiles. If several fall on one value, such as zero, the repeats go to the other values."""
    if len(values := np.unique(column)) <= most:
        return values if len(values) > 2 else values[:0]  # two values need no hats
    found = np.zeros(0)
    while spare := most - len(found):
        rest, levels = column[~np.isin(column, found)], (np.arange(spare) + 0.5) / spare
        found = np.union1d(found, np.quantile(rest, levels, method="nearest"))
    return found


class Hats(Features):
    """Only two hats of a number are not zero, so rows stay sparse. Other features stay as they are.

    All are then scaled to a mean squared norm of 1.
    """

    needs_sample: ClassVar = True

    kind: str = "hats"
    normalize: bool = False
    knots: Annotated[int, Field(ge=2, le=256)] | Literal[0] = 6
    bias: Bias = 0.3

    def _count_numbers(self, info: DataInfo) -> int:
        """With no knots, all features stay as they are."""
        schema = info.input_schema
        return (schema.n_numbers if schema else info.n_features) if self.knots else 0

    def setup(self, info: DataInfo) -> Setup:
        if (numbers := self._count_numbers(info)) > MAX_FEATURES:
            raise DospaError(f"hats take at most {MAX_FEATURES:,} numbers; use --features pixels")
        others = info.sparsity.used_features if info.sparsity else info.n_features - numbers
        width = others + numbers * (1 + self.knots) + 1
        is_wide = others > _WIDE
        return Setup(width, self.bias, len(info.classes), centred=not is_wide, sparse=is_wide)

    def row_types(self, info: DataInfo) -> tuple[Any, Any]:
        return np.float32, np.int32

    def most_entries(self, info: DataInfo, rows: int) -> int:
        return super().most_entries(info, rows) + 3 * rows * self._count_numbers(info)

    def fit(self, info: DataInfo, x: Matrix, chosen: np.ndarray) -> Arrays:
        count = self._count_numbers(info)
        chosen = chosen[:: 1 + len(chosen) * count // _MAX_SAMPLE_VALUES]
        sample = x[:, :count][chosen]
        sample = (sample.toarray() if info.sparsity else sample).astype(np.float64)
        stays = is_indicator(sample)
        knots = np.full((count, self.knots), np.inf)
        for row, column in zip(knots, sample.T, strict=True):
            values = _knots(column, self.knots)
            row[: len(values)] = values
        deviation = np.where(stays | (np.ptp(sample, axis=0) == 0), 1, sample.std(axis=0))
        fitted = {"mean": np.where(stays, 0, sample.mean(axis=0)), "gain": 1 / deviation}
        fitted |= {"knots": knots, "scale": np.ones(1)}
        rows = self._expanded(info, fitted, x, chosen)
        squares = np.square(rows.data, dtype=np.float64).sum() / len(chosen)
        return fitted | {"scale": np.array([(squares or 1) ** -0.5])}

    def _expanded(self, info: DataInfo, fitted: Arrays, x: Matrix, chosen: np.ndarray) -> Any:
        if not info.sparsity:
            x, chosen = x.take(chosen, axis=0), np.arange(len(chosen))
            entries = np.flatnonzero(x != 0)
            starts = entries.searchsorted(np.arange(len(chosen) + 1) * x.shape[1])
            columns = np.tile(np.arange(x.shape[1], dtype=np.int32), len(chosen))
            x = SparseRows(x.take(entries), columns.take(entries), starts)
        values = x.data.astype(np.float32, copy=False)
        given = values, x.indices.astype(np.int32, copy=False), x.indptr.astype(np.int64)
        size = int(np.sum(x.indptr[chosen + 1] - x.indptr[chosen]))
        size += 3 * len(chosen) * len(fitted["mean"]) + 1
        data, indices = np.empty(size, np.float32), np.empty(size, np.int32)
        out = data, indices, (indptr := np.empty(len(chosen) + 1, np.int32))
        shape = fitted["mean"], fitted["gain"], fitted["knots"], np.isfinite(fitted["knots"]).sum(1)
        add_hats(given, chosen, *shape, float(fitted["scale"][0]), info.n_features, out)
        return SparseRows(data[: indptr[-1]], indices[: indptr[-1]], indptr)

    def sparse_columns(self, info: DataInfo, fitted: Arrays) -> np.ndarray:
        count = self._count_numbers(info)
        if count != len(fitted["mean"]):
            raise DospaError("hats have no knots for the new features; begin a new run")
        used = fitted[USED] if info.sparsity else np.arange(info.n_features)
        return np.r_[
            :count, used[used >= count], info.n_features : info.n_features + count * self.knots
        ]

    def packer(self, info: DataInfo, fitted: Arrays) -> Packer:
        end = info.n_features + self._count_numbers(info) * self.knots
        columns, width = self.sparse_columns(info, fitted), self.setup(info).width
        pack = UsedFeaturePacker(self.normalize, self.bias, columns, end, width)
        return lambda x, rows: pack(self._expanded(info, fitted, x, rows), np.arange(len(rows)))
