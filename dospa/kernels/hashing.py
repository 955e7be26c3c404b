"""Hashes of the strings in an Arrow array."""

import numpy as np

from dospa.kernels.jit import kernel

_OFFSET_BASIS, _PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


@kernel
def hash_strings(offsets: np.ndarray, data: np.ndarray, out: np.ndarray) -> None:
    """64-bit FNV-1a. String `k` is the bytes from `offsets[k]` to `offsets[k + 1]`."""
    for k in range(len(out)):
        value = _OFFSET_BASIS
        for byte in data[offsets[k] : offsets[k + 1]]:
            value = (value ^ np.uint64(byte)) * _PRIME
        out[k] = value
