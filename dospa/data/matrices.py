"""Examples as a matrix (example, feature), which is a NumPy array or a SciPy CSR array."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Matrix = Any


class SparseRows(NamedTuple):
    """The arrays of a CSR matrix. With these, training avoids importing SciPy and its checks."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray

    def matrix(self, width: int) -> Matrix:
        return csr(tuple(self), shape=(len(self.indptr) - 1, width))


def is_sparse(x: Matrix) -> bool:
    return not isinstance(x, np.ndarray)


def csr(*arguments: Any, **options: Any) -> Matrix:
    from scipy.sparse import csr_array  # slow to import, and training never needs it

    return csr_array(*arguments, **options)


def converted(x: Matrix, width: int, dtype: Any, sparse: bool) -> Matrix:
    """The same rows, cut or padded with zeros to `width`. The result may share `x`'s memory."""
    x = x[:, :width] if x.shape[1] > width else x
    if sparse or is_sparse(x):
        x = x if is_sparse(x) else csr(x)
        x = csr((x.data.astype(dtype, copy=False), x.indices, x.indptr), shape=(x.shape[0], width))
        return x if sparse else x.toarray()
    x = x.astype(dtype, order="C", copy=False)
    return np.pad(x, ((0, 0), (0, width - x.shape[1]))) if x.shape[1] < width else x


def stack(matrices: Sequence[Matrix]) -> Matrix:
    """Join the rows of matrices that are equally wide, and all dense or all sparse."""
    if not is_sparse(matrices[0]):
        return np.concatenate(matrices)
    from scipy.sparse import vstack

    return vstack(matrices, format="csr")
