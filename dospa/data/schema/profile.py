"""What is known of a column after any number of rows, in bounded memory."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from pyarrow import compute as pc

from dospa.data.hashes import hashes, mix
from dospa.data.matrices import is_sparse
from dospa.data.schema.cells import GAPS, NUMBER_GAPS, Cells, is_among

MAX_CATEGORIES = 1000  # more are hashed
LARGEST_VALUE = 1e30  # sums of many such values, times weights, still fit a float32
_SKETCH, _UNREAD_KEPT, _WORDS_KEPT = 1024, 30, 30_000


class Cell(NamedTuple):
    place: object  # of its row
    number: int  # which one, in a column of several numbers
    value: Any


@dataclass
class Profile:
    # Counts of cells: all "rows", "numbers", "gaps", "strays" (the rest), and so on.
    counts: Counter[str] = field(default_factory=Counter)
    sums: dict[str, Any] = field(default_factory=dict)  # the totals and the counts behind means
    low: float = np.inf
    high: float = -np.inf
    width: int = 1
    values: set[str] | None = field(default_factory=set)  # None once there are too many
    sketch: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # for `distinct`
    unread: Counter[str] = field(default_factory=Counter)  # the commonest non-numbers
    words: Counter[str] = field(default_factory=Counter)  # the commonest words of its texts
    first: dict[str, Cell] = field(default_factory=dict)  # the first cell with each kind of fault

    @property
    def distinct(self) -> int:
        """Estimate the different cells from the least hashes: exact to 1,024, then within 10%."""
        size = len(self.sketch)
        return size if size < _SKETCH else int((size - 1) * 2**64 / self.sketch[-1])

    @property
    def holds_bytes(self) -> bool:
        is_whole = not self.counts["fractions"] and self.counts["numbers"] == self.counts["cells"]
        return is_whole and self.low >= 0 and self.high <= 255

    def absorb(self, other: "Profile") -> None:
        self.counts.update(other.counts)
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.width, self.first = max(self.width, other.width), other.first | self.first
        for key, totals in other.sums.items():
            self._add_totals(key, totals)
        self._add_values(other.values)
        self._add_hashes(other.sketch)
        self.unread = _commonest(self.unread + other.unread, _UNREAD_KEPT)
        self.words = _commonest(self.words + other.words, _WORDS_KEPT)

    def _add_values(self, values: set[str] | None) -> None:
        both = None if values is None or self.values is None else self.values | values
        self.values = both if both is None or len(both) <= MAX_CATEGORIES else None

    def _add_hashes(self, new: np.ndarray) -> None:
        new = new[new < self.sketch[-1]] if len(self.sketch) == _SKETCH else new
        both = np.sort(np.append(self.sketch, new))  # `np.unique` is far slower on many repeats
        self.sketch = np.append(both[:1], both[1:][both[1:] != both[:-1]])[:_SKETCH]

    def _add_sums(self, key: str, x: np.ndarray) -> None:
        is_known = np.isfinite(x)
        total = np.where(is_known, x, 0).sum(axis=0, dtype=np.float64)
        self._add_totals(key, np.array([total, is_known.sum(axis=0)]))

    def _add_totals(self, key: str, new: np.ndarray) -> None:
        old = self.sums.get(key, 0 * new)
        self.sums[key] = old + new if old.shape == new.shape else old  # else the import will fail

    def add(self, cells: Cells, place: Callable[[int], object], is_text: bool = False) -> Any:
        """Note the cells, and return which of them are words where a number could be."""
        x = cells.matrix
        self.counts["rows"] += x.shape[0]
        self.width = max(self.width, x.shape[1])
        if cells.is_a("map"):
            self.counts["named"] += x.shape[0]
            self._add_tokens(cells)
            return True
        self._add_numbers(x, place)
        if cells.is_matrix:
            self.counts.update({"matrices": 1, "sparse": is_sparse(x)})
            return False
        is_number = ~np.isnan(cells.numbers)
        self._add_hashes(mix((cells.numbers[is_number] + 0.0).view(np.uint64)))
        self.counts["declared"] += cells.is_a("dictionary")
        if cells.is_a("string") and is_number.any():
            has_zero = cells.first_bytes == ord("0")
            self.counts["codes"] += int(np.count_nonzero(has_zero & (cells.numbers >= 1)))
        if self.values is not None and len(self.sketch) <= MAX_CATEGORIES:
            words = cells.words.words[: 2 * MAX_CATEGORIES]
            self._add_values(set(pc.if_else(is_among(words, GAPS), "", words).to_pylist()))
        else:
            self.values = None
        if is_number.sum() + cells.values.null_count == len(is_number):
            self.counts["gaps"] += cells.values.null_count
            return False
        return self._add_words(cells, is_number, place, is_text)

    def _add_numbers(self, x: Any, place: Callable[[int], object]) -> None:
        values = x.data if is_sparse(x) else x

        def note(fault: str, is_faulty: np.ndarray) -> None:
            if fault not in self.first and is_faulty.any():
                k = int(is_faulty.argmax())
                row, at = divmod(k, x.shape[1])
                if is_sparse(x):
                    row, at = int(x.indptr.searchsorted(k, "right")) - 1, int(x.indices[k])
                self.first[fault] = Cell(place(row), at, values.flat[k])

        known = values
        if values.dtype.kind == "f":
            note("gap", ~(is_finite := np.isfinite(values)))
            known = values[is_finite]
            self.counts["fractions"] += int(np.count_nonzero(known != np.floor(known)))
        self.low = min(self.low, float(known.min()) if known.size else np.inf)
        self.high = max(self.high, float(known.max()) if known.size else -np.inf)
        self.counts.update(
            cells=values.size, numbers=known.size, entries=int(np.count_nonzero(values))
        )
        if max(self.high, -self.low) > LARGEST_VALUE:
            note("huge", np.isfinite(values) & (np.abs(values) > LARGEST_VALUE))
        elif not is_sparse(x):
            self._add_sums("numbers", x.astype(np.float32) if x.dtype.kind == "f" else x)

    def _add_words(self, cells: Cells, is_number: Any, place: Any, is_text: bool) -> np.ndarray:
        _, codes, words, _ = cells.words
        counts = np.bincount(codes[~is_number], minlength=len(words))
        is_gap = is_among(words, NUMBER_GAPS)
        self._add_hashes(hashes(words)[(counts > 0) & ~is_gap])
        common = np.argsort(-counts, kind="stable")[: min(_UNREAD_KEPT, np.count_nonzero(counts))]
        found = zip(words.take(common).to_pylist(), counts[common].tolist(), strict=True)
        unread = Counter({word[:100]: count for word, count in found if word.lower() not in GAPS})
        self.unread = _commonest(self.unread + unread, _UNREAD_KEPT)
        faults = {"stray": ~is_number & ~is_gap[codes]}
        self.counts.update(gaps=int(counts[is_gap].sum()), strays=int(faults["stray"].sum()))
        if cells.may_be_times:
            orders = {order: cells.times(order == "day") for order in ("month", "day")}
            for order, fields in orders.items():
                self._add_sums(order, fields)
                self.counts[order] += int(np.isfinite(fields[:, 0]).sum())
                faults[order] = np.isnan(fields[:, 0]) & ~is_gap[codes]
            if faults["month"].sum() == faults["day"].sum():
                faults["order"] = np.abs(orders["month"] - orders["day"])[:, 0] > 0
        for fault, is_faulty in faults.items():
            if is_faulty.any() and fault not in self.first:
                row = int(is_faulty.argmax())
                self.first[fault] = Cell(place(row), 0, words[codes[row]].as_py())
        self.counts["spaced"] += (spaced := int(cells.is_spaced.sum()))
        if is_text or spaced > self.counts["day"]:
            self._add_tokens(cells)
        return faults["stray"]

    def _add_tokens(self, cells: Cells) -> None:
        _, codes, words, _ = cells.tokens()
        counts = np.bincount(codes, minlength=len(words))
        common = np.argsort(-counts, kind="stable")[:_WORDS_KEPT]
        self.words.update(dict(zip(words.take(common).to_pylist(), counts[common], strict=True)))
        self.words = _commonest(self.words, _WORDS_KEPT)
        self.counts["tokens"] += len(codes)


def merged(inputs: Iterable[dict[str, Profile]], rows: int) -> dict[str, Profile]:
    """Join the profiles of inputs with `rows` in all. A column that one lacks counts as gaps."""
    profiles: dict[str, Profile] = {}
    for by_column in inputs:
        for name, profile in by_column.items():
            profiles.setdefault(name, Profile()).absorb(profile)
    for profile in profiles.values():
        absent = rows - profile.counts["rows"]
        profile.counts.update(rows=absent, gaps=absent, cells=absent)
    return profiles


def _commonest(counts: Counter[str], most: int) -> Counter[str]:
    return counts if len(counts) <= most else Counter(dict(counts.most_common(most)))
