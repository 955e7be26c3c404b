"""Hashes of numbers and of words. Stores and models depend on them, so they never change."""

from typing import Any

import numpy as np

from dospa.data.matrices import Matrix, is_sparse


def mix(words: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)


def hashes(words: Any) -> np.ndarray:
    """A 64-bit hash of each string in an Arrow array."""
    from dospa.kernels.hashing import hash_strings  # numba is slow to import

    _, offsets, data = words.buffers()
    out = np.empty(len(words), np.uint64)
    if len(words):
        starts = np.frombuffer(offsets, np.int32)[words.offset :]
        hash_strings(starts, np.frombuffer(data, np.uint8), out)
    return mix(out)


def sum_of_row_hashes(x: Matrix, label: np.ndarray, weight: np.ndarray) -> int:
    """It is the same for the same examples in any order and layout, and adds up over files."""
    from dospa.kernels.hashing import hash_dense_rows, hash_sparse_rows

    out = mix(mix(label.astype(np.float64).view(np.uint64)) + weight.view(np.uint32))
    values = x.data if is_sparse(x) else x
    bits = values.view(np.uint32) if values.dtype == np.float32 else values
    if is_sparse(x):
        hash_sparse_rows(bits, x.indices, x.indptr, out)
    else:
        hash_dense_rows(bits, out)
    return int(mix(out).sum())
