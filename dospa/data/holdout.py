"""Which original examples a run holds out for validation."""

import numpy as np

_SLOTS_AT_ONCE = 2**20


def choose_held_out(period: int, count: int) -> np.ndarray:
    """`RandomState(0).permutation(period)[:count]`, sorted, without holding `period` numbers.

    That shuffle swaps each slot, from the last down, with a random one at or below it. Undoing the
    swaps shows where the first `count` items came from. That needs the random numbers in reverse,
    so they are drawn twice: once to note the generator's state for each stretch of slots.
    """
    random, stretches = np.random.RandomState(0), []
    for stop in range(period, count, -_SLOTS_AT_ONCE):
        slots = range(max(stop - _SLOTS_AT_ONCE, count), stop)
        stretches.append((slots, random.get_state()))
        _draw_partners(random, slots)
    held = set(range(count))
    for slots, state in reversed(stretches):
        random.set_state(state)
        for slot, partner in zip(slots, _draw_partners(random, slots).tolist(), strict=True):
            if partner in held:
                held.remove(partner)
                held.add(slot)
    return np.sort(np.fromiter(held, np.int64))


def _draw_partners(random: np.random.RandomState, slots: range) -> np.ndarray:
    return random.randint(np.arange(slots.stop, slots.start, -1))[::-1]
