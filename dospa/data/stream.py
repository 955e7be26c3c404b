"""A source as one run sees it: its passes, its order, and the examples that it holds out."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain

import numpy as np

from dospa.data.alterations import AlteredBlock, Distribution, Purpose, StreamOptions
from dospa.data.holdout import choose_held_out
from dospa.data.source import BLOCK, Append, Examples, Fetched, Part, Source, count_blocks, within
from dospa.learners.problem import of_classes

_DRIFTING_WINDOW = 32


@lru_cache(4)
def _shuffled_blocks(seed: int, pass_number: int, count: int) -> tuple[np.ndarray, int]:
    """The source's blocks in the order of one pass, and the index of its last block among them."""
    order = StreamOptions(seed=seed).random(Purpose.BLOCK_ORDER, pass_number).permutation(count)
    if pass_number == 0 and order[0] == count - 1:  # a short block is too little to fit features on
        order = np.roll(order, -1)
    return order, int(order.argmax())


@dataclass(frozen=True)
class Stream:
    """The first `length` positions of a source, which starts again if it ends before that.

    With `validation`, that many original examples are held out with all their deformations. Their
    positions stay in the stream, empty. `options` alter only the training examples. A label arrives
    `delay` positions after its example.

    Rows that were appended past the source's period come once, after all the `passes`. No block of
    the stream spans two appends, so that a later append changes no earlier block.
    """

    source: Source
    length: int
    validation: int = 0
    options: StreamOptions = field(default_factory=StreamOptions)
    delay: int = 0
    passes: int = 1

    @cached_property
    def stored_length(self) -> int:
        """The source's length, or for an endless source one that no position reaches."""
        return self.source.length("train") or 2**62

    @cached_property
    def appends(self) -> list[Append]:
        return [append for append in self.source.info.appends if append.start >= self.period]

    @cached_property
    def pass_length(self) -> int:
        return self.period if self.appends else self.stored_length

    @property
    def first_pass(self) -> int:
        """Where the first pass ends. If it is the only one, and in order, appends lengthen it."""
        return self.pass_length if self.has_passes else self.stored_length

    @property
    def has_passes(self) -> bool:
        return self.passes > 1 or bool(self.options.reshuffle)

    @property
    def repeated(self) -> int:
        """How many positions the later passes take."""
        return (self.passes - 1) * self.pass_length

    def is_appended(self, position: int) -> bool:
        return bool(self.appends) and position >= self.passes * self.pass_length

    @cached_property
    def _cuts(self) -> list[int]:
        """The source's positions at which the blocks of appended rows start, and two ends."""
        end, starts = self.stored_length, [append.start for append in self.appends]
        blocks = range(count_blocks(starts[0]) * BLOCK, end, BLOCK)
        return sorted({*starts, *blocks, end, end + BLOCK})

    @property
    def period(self) -> int:
        """How many original examples there are."""
        return self.source.info.period or self.stored_length

    @property
    def n_scored(self) -> int:
        return max(self.validation, self.source.length("test") or 0)

    @cached_property
    def held_out(self) -> np.ndarray:
        """The originals for validation, rising. The cached value is pickled with the stream."""
        if not self.validation:
            return np.zeros(0, np.int64)
        return choose_held_out(self.period, self.validation)

    def block_at(self, position: int) -> tuple[int, int, int]:
        """The source's block that holds a stream position, and where it starts and stops."""
        number = self.number_at(position)
        pass_number, index = divmod(number, self._blocks_a_pass)
        block = int(self._order(pass_number)[0][index])
        if self.is_appended(position):
            block = (position - self.repeated) // BLOCK
        return block, self.start_of(number), self.start_of(number + 1)

    @cached_property
    def _blocks_a_pass(self) -> int:
        return count_blocks(self.pass_length)

    def _order(self, pass_number: int) -> tuple[np.ndarray | range, int]:
        """A pass's blocks, and the index among them of the one that may be short."""
        if self._blocks_a_pass > 1 and self.options.reshuffles(pass_number):
            return _shuffled_blocks(self.options.seed, pass_number, self._blocks_a_pass)
        return range(self._blocks_a_pass), self._blocks_a_pass - 1

    @property
    def settled(self) -> int:
        """The last block boundary, up to which every longer run agrees with this one.

        A run that ends inside a block shuffles, and prepares on, only the rows that it reaches. So
        its last checkpoint is at the start of that block, and a longer run goes on from there.
        With a delay, a longer run also tests later examples during this one's last positions.
        """
        end = self.length - self.delay
        if self.source.can_grow and end <= self.stored_length and not self.options.reshuffle:
            return end - end % BLOCK
        return self.block_at(end)[1]

    def number_at(self, position: int) -> int:
        """Which of the stream's blocks holds a position. The count runs on through the passes."""
        if self.is_appended(position):
            index = bisect_right(self._cuts, min(position - self.repeated, self.stored_length)) - 1
            return self.passes * self._blocks_a_pass + index
        pass_number, offset = divmod(position, self.pass_length)
        shortfall = -self.pass_length % BLOCK
        is_past_short = offset + shortfall >= (self._order(pass_number)[1] + 1) * BLOCK
        return pass_number * self._blocks_a_pass + (offset + shortfall * is_past_short) // BLOCK

    def start_of(self, number: int) -> int:
        pass_number, index = divmod(number, self._blocks_a_pass)
        if self.appends and pass_number >= self.passes:
            return self.repeated + self._cuts[number - self.passes * self._blocks_a_pass]
        shortfall = -self.pass_length % BLOCK * (index > self._order(pass_number)[1])
        return pass_number * self.pass_length + index * BLOCK - shortfall

    def ranges(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """The positions from `start` to `stop`, cut where blocks end."""
        while start < stop:
            end = min(stop, self.block_at(start)[2])
            yield start, end
            start = end

    def fetch(self, start: int, stop: int, classes: np.ndarray) -> Fetched:
        """The examples of these classes in a range of one block.

        Their positions are the source's, except that within their block a reshuffle moves them, and
        appended rows move to the start.
        """
        change = self.options.change
        if change is None or stop <= change.at:
            return self._fetch(start, stop, classes, self.options)
        after = self._fetch(max(start, change.at), stop, classes, self.options.after_change)
        if start >= change.at:
            return after
        before = self._fetch(start, change.at, classes, self.options)
        label, position = (np.append(*both) for both in zip(before[:2], after[:2], strict=True))
        weight = None if before.weight is None else np.append(before.weight, after.weight)  # type: ignore[arg-type]
        return Fetched(label, position, chain(before.parts, after.parts), weight).by_rows()

    def repeated_rows(self, start: int, stop: int, classes: np.ndarray) -> str:
        """A key that is equal for whole passes over a source of one block, or else is empty."""
        is_whole = stop - start == self.pass_length < self.length and not self.is_appended(start)
        return f"classes {classes.tobytes().hex()}" if is_whole and not self.options.change else ""

    @cached_property
    def _whole_passes(self) -> dict[str, Fetched]:
        return {}

    def _fetch(self, start: int, stop: int, classes: np.ndarray, now: Distribution) -> Fetched:
        info, (block, first, end) = self.source.info, self.block_at(start)
        altered = AlteredBlock(self.options, now, info, block)
        is_appended, shuffle = self.is_appended(first), None
        skipped = (first - self.repeated) % BLOCK if is_appended else 0
        if self.options.reshuffles(first // self.pass_length) and not is_appended:
            random = self.options.random(Purpose.ROW_ORDER, *divmod(first, 2**32))
            shuffle = block * BLOCK + random.permutation(end - first)

        def moved(position: np.ndarray) -> np.ndarray:
            return position - skipped if shuffle is None else shuffle[position % BLOCK]

        def keep(label: np.ndarray, position: np.ndarray) -> np.ndarray:
            kept = of_classes(altered.labels(label, position), classes)
            kept &= altered.is_kept(label, position)
            if (start, stop) != (first, end):
                in_stream = first + moved(position) % BLOCK
                kept &= (start <= in_stream) & (in_stream < stop)
            return kept & ~self._is_held(position) if self.validation and not is_appended else kept

        def from_source() -> Fetched:
            if not self.appends:
                return self.source.fetch("train", block, keep)
            own = range(block * BLOCK + skipped, block * BLOCK + skipped + end - first)
            return self.source.fetch("train", block, within(own, keep)).by_rows()

        def values() -> Iterator[Part]:
            yield from from_source().parts

        # Those who keep a whole pass's rows need only the labels, and never ask for the values.
        key = self.repeated_rows(start, stop, classes)
        known = self._whole_passes.get(key)
        label, position, chunks, weight = known._replace(parts=values()) if known else from_source()
        if key:
            self._whole_passes[key] = Fetched(label, position, iter(()), weight)
        label = altered.labels(label, position)
        return Fetched(label, moved(position), map(altered.chunk, chunks), weight)

    def read(
        self, start: int, stop: int, classes: np.ndarray
    ) -> Iterator[tuple[int, int, Examples]]:
        """Yield consecutive ranges of positions, each with its examples of these classes."""
        for low, high in self.ranges(start, stop):
            first = self.block_at(low)[1]
            examples = self.fetch(low, high, classes).gather(self.source.info)
            yield low, high, replace(examples, position=first + examples.position % BLOCK)

    @property
    def order_window(self) -> int:
        """How many consecutive examples a learner's `order` option shuffles among each other.

        The window is small for data that may drift, so that the shuffle preserves the drift.
        """
        is_steady = self.source.info.generator or self.options.reshuffles(0)
        return BLOCK if is_steady and not self.options.change else _DRIFTING_WINDOW

    def shuffled_offsets(self, position: int, seed: int, window: int) -> np.ndarray:
        """Where in this position's block a shuffle within windows puts each of its examples."""
        _, first, end = self.block_at(position)
        count = min(end, self.length) - first
        random = np.random.RandomState([seed, *divmod(first, 2**32)])
        if window == BLOCK:
            return random.permutation(count).astype(np.uint16)
        # Sorting by window, then by chance, leaves each example's offset in the lowest 16 bits.
        offset = np.arange(count)
        keys = (offset // window << 47) + (random.randint(2**31, size=count) << 16) + offset
        return np.sort(keys).astype(np.uint16)

    def _is_held(self, position: np.ndarray) -> np.ndarray:
        original = position % self.period
        low, high = self.held_out.searchsorted((original.min(), original.max() + 1))
        return np.isin(original, self.held_out[low:high])

    def evaluation_blocks(self, on_validation: bool) -> list[int]:
        """The blocks with the examples that models are scored on."""
        if on_validation:
            return np.unique(self.held_out // BLOCK).tolist()
        return list(range(count_blocks(self.source.length("test") or 0)))

    def read_evaluation(self, on_validation: bool, classes: np.ndarray, block: int) -> Examples:
        """The test examples of one of those blocks, or its held-out originals."""

        def keep(label: np.ndarray, position: np.ndarray) -> np.ndarray:
            kept = of_classes(label, classes)
            if on_validation:
                kept &= (position < self.period) & self._is_held(position)
            return kept

        return self.source.read("train" if on_validation else "test", block, keep)
