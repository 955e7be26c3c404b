"""A seeded permutation that is computed where it is needed, so that its length costs no memory."""

import numpy as np

_ROUNDS = 8


def permute(places: np.ndarray, length: int, seed: list[int], inverse: bool = False) -> np.ndarray:
    """Where a permutation of `range(length)` sends these places, or takes them from.

    A Feistel network permutes the next power of four, and is applied again to what lands outside.
    """
    bits = max(1, ((length - 1).bit_length() + 1) // 2)
    half, mask = np.uint64(bits), np.uint64(2**bits - 1)
    # RandomState, because NumPy promises never to change its stream.
    keys = np.random.RandomState(seed).randint(0, 2**64, _ROUNDS, np.uint64)
    result, pending = places.astype(np.uint64), np.arange(len(places))
    while len(pending):
        left, right = result[pending] >> half, result[pending] & mask
        for key in keys[::-1] if inverse else keys:
            if inverse:
                left, right = right ^ (_mix(left + key) & mask), left
            else:
                left, right = right, left ^ (_mix(right + key) & mask)
        result[pending] = left << half | right
        pending = pending[result[pending] >= length]
    return result.astype(np.int64)


def _mix(words: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)
