"""A seeded permutation that is computed index by index, so that its length costs no memory."""

import numpy as np

from dospa.data.hashes import mix

_ROUNDS = 8


def permute(indices: np.ndarray, length: int, seed: list[int], inverse: bool = False) -> np.ndarray:
    """Where a permutation of `range(length)` sends these indices, or takes them from.

    A Feistel network permutes the next power of four, and is applied again to what lands outside.
    """
    bits = max(1, ((length - 1).bit_length() + 1) // 2)
    half, mask = np.uint64(bits), np.uint64(2**bits - 1)
    # RandomState, because NumPy promises never to change its stream.
    keys = np.random.RandomState(seed).randint(0, 2**64, _ROUNDS, np.uint64)
    result, pending = indices.astype(np.uint64), np.arange(len(indices))
    while len(pending):
        left, right = result[pending] >> half, result[pending] & mask
        for key in keys[::-1] if inverse else keys:
            if inverse:
                left, right = right ^ (mix(left + key) & mask), left
            else:
                left, right = right, left ^ (mix(right + key) & mask)
        result[pending] = left << half | right
        pending = pending[result[pending] >= length]
    return result.astype(np.int64)
