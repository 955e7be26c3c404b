"""Hashes of the strings in an Arrow array, and of the rows of a matrix."""

import numpy as np

from dospa.kernels.jit import inline, kernel

_OFFSET_BASIS, _PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_ODD, _HALF = np.uint64(0xBF58476D1CE4E5B9), np.uint64(32)


@kernel
def hash_strings(offsets: np.ndarray, data: np.ndarray, out: np.ndarray) -> None:
    """64-bit FNV-1a. String `k` is the bytes from `offsets[k]` to `offsets[k + 1]`."""
    for k in range(len(out)):
        value = _OFFSET_BASIS
        for byte in data[offsets[k] : offsets[k + 1]]:
            value = (value ^ np.uint64(byte)) * _PRIME
        out[k] = value


@inline
def _hash_entry(feature: int, bits: int) -> np.uint64:
    word = (np.uint64(feature) << _HALF | np.uint64(bits)) * _ODD
    return (word ^ word >> _HALF) * _ODD if bits else np.uint64(0)


@kernel
def hash_dense_rows(bits: np.ndarray, out: np.ndarray) -> None:
    """Add the hashes of each row's values that are not zero to its item of `out`."""
    for row in range(len(out)):
        total = out[row]
        for feature in range(bits.shape[1]):
            total += _hash_entry(feature, bits[row, feature])
        out[row] = total


@kernel
def hash_sparse_rows(
    bits: np.ndarray, indices: np.ndarray, indptr: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        for k in range(indptr[row], indptr[row + 1]):
            out[row] += _hash_entry(indices[k], bits[k])
