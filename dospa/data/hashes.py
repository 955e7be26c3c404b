"""Hashes of numbers and of words. Stores and models depend on them, so they never change."""

from typing import Any

import numpy as np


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
