"""Geometric grids of stream positions. They never depend on the length of a run."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Grid:
    """`per_doubling` even steps from each power of two to the next, within bounds on the step.

    All three numbers are powers of two, so a finer grid holds every point of a coarser one.

    >>> list(Grid(per_doubling=2, shortest=4).between(0, 50))
    [4, 8, 12, 16, 24, 32, 48]
    """

    per_doubling: int
    shortest: int = 1
    longest: int = 2**62

    def step_at(self, position: int) -> int:
        octave = 1 << max(position.bit_length() - 1, 0)
        return min(max(octave // self.per_doubling, self.shortest), self.longest)

    def after(self, position: int) -> int:
        """The first point past `position`."""
        step = self.step_at(position)
        return (position // step + 1) * step

    def before(self, position: int) -> int:
        """The last point short of `position`, or 0."""
        previous = max(position - 1, 0)
        return previous - previous % self.step_at(previous)

    def between(self, start: int, stop: int) -> Iterator[int]:
        """The points strictly between the two."""
        while (start := self.after(start)) < stop:
            yield start

    def __contains__(self, position: int) -> bool:
        return position > 0 and position % self.step_at(position) == 0


SHORTEST_STEP = 16
_MOST_COUNTS_PER_DOUBLING = 4096


def count_grid(n_parts: int) -> Grid:
    """Where a run counts mistakes. With more parts it has fewer points, to bound its history.

    >>> [count_grid(n_parts).per_doubling for n_parts in (45, 325, 10_000)]
    [16, 8, 1]
    """
    fitting = max(1, _MOST_COUNTS_PER_DOUBLING // n_parts)
    per_doubling = min(16, 1 << fitting.bit_length() - 1)
    return Grid(per_doubling, SHORTEST_STEP * 16 // per_doubling)
