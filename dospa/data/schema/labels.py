"""From labels as files spell them to the classes of a store."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any, Self

import numpy as np
import pyarrow as pa

from dospa.data.schema.cells import NUMBER, parse_numbers
from dospa.data.source import MAX_CLASSES

FEW_CLASSES = 256  # a label with more values must give more evidence that they are classes
_LEAST_MEAN_ROWS = 5  # for each class, where there are more than a few
_LONGEST_NAME = 200
_NOT_A_LABEL = re.compile(r"|[+-]?(nan|inf)|<na>|#n/a", re.IGNORECASE)
# Among numeric labels these mean a missing label. Among words they may be classes.
_STAND_INS = ("na", "n/a", "null", "none", "?", "-")
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")
# Data counts as sorted if its label changes this much less often than it would in a shuffle.
SORTED_RATIO = 0.25


def is_number(text: str) -> bool:
    """A whole number with a leading zero, such as a postcode, does not count."""
    return bool(re.fullmatch(rf"(?![+-]?0\d+$){NUMBER}", text, re.ASCII))


def clean_text(label: object) -> str:
    """The label as text, trimmed and in Unicode's normal form."""
    if isinstance(label, bytes):
        label = label.decode(errors="backslashreplace")
    return "" if label is None else unicodedata.normalize("NFC", str(label).strip())


def class_name(label: object) -> str:
    """One spelling for each label.

    >>> [class_name(label) for label in (3, 3.0, "+3", "03", " cat ", "-0.50", "TRUE")]
    ['3', '3', '3', '03', 'cat', '-0.5', 'True']
    """
    if not is_number(text := clean_text(label)):
        return text.capitalize() if text.lower() in ("true", "false") else text
    number = Decimal(text)
    return str(int(number)) if number == int(number) else f"{number:f}".rstrip("0")


class Spellings:
    """The labels of one input as it spells them, numbered as they come."""

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}
        self.first_places: list[object] = []
        self.counts = np.zeros(0, np.int64)  # the rows of each code
        self.changes = 0  # how often the label differs from that of the row before
        self.is_text = False  # whether a typed format, such as Parquet, declares them as text
        self._last = np.zeros(0, np.int32)

    @classmethod
    def of(cls, classes: tuple[str, ...]) -> Self:
        """Those of a store, whose classes are taken to be neither rare nor mistaken."""
        found = cls()
        found.codes = {name: code for code, name in enumerate(classes)}
        found.first_places = ["the store"] * len(classes)
        found.counts = np.full(len(classes), _LEAST_MEAN_ROWS)
        return found

    def encode(
        self, labels: np.ndarray, place: Callable[[int], object], decimal: str
    ) -> np.ndarray:
        kept = str, bytes, type(None)
        texts = [label if isinstance(label, kept) else str(label) for label in labels]
        known, row = {}, 0
        for text in dict.fromkeys(texts):
            spelling = re.sub(rf"^([+-]?\d+)[{decimal}](\d+)$", r"\1.\2", clean_text(text))
            if spelling not in self.codes and not self.are_too_many:
                self.codes[spelling] = len(self.codes)
                row = texts.index(text, row)  # new labels come in the order of their first rows
                self.first_places.append(place(row))
            known[text] = self.codes.get(spelling, 0)
        codes = np.fromiter(map(known.__getitem__, texts), np.int32, len(texts))
        earlier, self.counts = self.counts, np.bincount(codes, minlength=len(self.codes))
        self.counts[: len(earlier)] += earlier
        self.changes += int(np.count_nonzero(np.diff(np.append(self._last, codes))))
        self._last = codes[-1:]
        return codes

    @property
    def are_too_many(self) -> bool:
        return len(self.codes) > 4 * MAX_CLASSES  # a class may have several spellings


def _spelled_twice(spellings: Spellings, usual: dict[str, str]) -> Iterator[str]:
    """The names, in lower case, whose spellings must stay different classes.

    `Cat` and `CAT` are one class, unless one file has both. The same holds for 250.1 and 250.10.
    """
    seen: dict[str, str] = {}
    for text in spellings.codes:
        name = usual[text]
        is_fraction = "." in name and is_number(name) and "e" not in text.lower()
        form = text.partition(".")[2] if is_fraction else name
        if seen.setdefault(name.casefold(), form) != form:
            yield name.casefold()


class Classes:
    """The classes of all inputs: any that a store has `known`, numbers by value, and then words."""

    def __init__(
        self, inputs: Sequence[Spellings], decimal: str, known: tuple[str, ...] = ()
    ) -> None:
        self._is_text = inputs[0].is_text
        inputs = [Spellings.of(known), *inputs]
        usual = {text: class_name(text) for text in set().union(*(i.codes for i in inputs))}
        apart = {key for spellings in inputs for key in _spelled_twice(spellings, usual)}
        self.first_places: dict[str, object] = {}
        self.counts: Counter[str] = Counter()
        names, first = dict[str, str](), dict[str, str]()
        for spellings in inputs:
            for text, code in spellings.codes.items():
                key = usual[text].casefold()
                name = names[text] = text if key in apart else first.setdefault(key, usual[text])
                self.first_places.setdefault(name, spellings.first_places[code])
                self.counts[name] += int(spellings.counts[code])
        self._numbers = sorted(sorted(filter(is_number, self.counts)), key=Decimal)
        self._words = sorted(self.counts.keys() - self._numbers)
        self.names = tuple(dict.fromkeys((*known, *self._numbers, *self._words)))
        indices = {name: index for index, name in enumerate(self.names)}
        self._indices = {text: indices[name] for text, name in names.items()}
        # Prices and percentages count as numbers too, but not codes with a leading zero.
        others = [word for word in self._words if not word.isalnum()]
        parsed = zip(others, parse_numbers(pa.array(others, pa.string()), decimal), strict=True)
        self._values = {name: float(name) for name in self._numbers}
        self._values |= {name: value for name, value in parsed if np.isfinite(value)}

    @property
    def label_type(self) -> Any:
        if self._is_text or self._words:
            return "bool" if self.names == ("False", "True") and not self._is_text else "str"
        if len({*map(Decimal, self.names)}) < len(self.names):
            return "str"
        return "float" if any("." in name for name in self.names) else "int"

    def problems(self, is_table: bool, are_surely_classes: bool) -> Iterator[str]:
        counts, places, numbers = self.counts, self.first_places, self._numbers
        for name in self._words:
            is_stray = len(self._words) == 1 < len(numbers)
            if _NOT_A_LABEL.fullmatch(name) or (is_stray and name.lower() in _STAND_INS):
                more = f", in {counts[name]:,} rows in all" * (counts[name] > 1)
                yield f"{places[name]}: the label is missing{more}; fill it in, or remove the row"
            elif counts[name] == 1 and (is_stray or name.lower() in _SUMMARIES):
                yield f"{places[name]}: {name[:40]!r} is unlike the other labels; remove that row"
            elif len(name) > _LONGEST_NAME or re.search(r"[\x00-\x1f\x7f]", name):
                yield (
                    f"{places[name]}: the label {name[:40]!r} holds a control character, or more"
                    f" than {_LONGEST_NAME} characters; if that is the wrong column, see --label"
                )
                break
        where, size = next(iter(places.values())), len(self.names)
        advice = f"--task classification if they are up to {MAX_CLASSES:,} classes"
        may_be_other = not (are_surely_classes and size <= MAX_CLASSES)
        if may_be_other and self._is_like_quantity(is_table):
            yield (
                f"from {where} on, the label has {size:,} or more different numbers; pass --task"
                f" regression if they are a quantity, or {advice}"
            )
        elif may_be_other and self._is_like_id():
            yield (
                f"from {where} on, the label has {size:,} or more different values with few rows"
                f" each, as an ID has; choose another --label, or pass {advice}"
            )
        elif size > MAX_CLASSES:
            name = list(places)[MAX_CLASSES]
            yield f"{places[name]}: {name[:40]!r} makes over {MAX_CLASSES:,} classes; see --label"
        elif size < 2:
            yield f"from {where} on, every label is {self.names[0]!r}; learning needs two classes"

    def are_plainly_a_quantity(self, is_table: bool) -> bool:
        """A few whole numbers, such as ages, may as well be the codes of classes."""
        are_like_codes = len({len(name) for name in self._values}) == 1  # all of one length
        are_many = len(self.names) > FEW_CLASSES and not are_like_codes
        return self._is_like_quantity(is_table) and (
            self._has_fractions or (are_many and not self._is_numbering)
        )

    @property
    def _has_fractions(self) -> bool:
        return any(value % 1 for value in self._values.values())

    @property
    def _is_numbering(self) -> bool:
        """Class numbers start at 0 or 1 and skip few, where counts thin out at the top."""
        values = self._values.values()
        return min(values) in (0, 1) and len(values) >= 0.9 * max(values)

    def _is_like_quantity(self, is_table: bool) -> bool:
        """Arrays and LIBSVM text number their classes, so they may have more numbers."""
        values, size = self._values.values(), len(self._values)
        if len(self.names) > FEW_CLASSES:
            are_numbers = size >= len(self.names) / 2
            return are_numbers and (is_table or self._has_fractions or not self._is_numbering)
        rare = sum(self.counts[name] == 1 for name in self._values)
        if size <= 20:
            return self._has_fractions and rare > max(3, size / 2)
        is_spread = max(values) - min(values) > 2 * size or self._has_fractions
        return is_spread or rare >= size / 10 or (is_table and size >= 100)

    def _is_like_id(self) -> bool:
        counts = np.array(list(self.counts.values()))
        are_rare = counts.mean() < _LEAST_MEAN_ROWS or np.mean(counts == 1) >= 0.9
        return bool(len(counts) > FEW_CLASSES and are_rare)

    def numbers_of(self, spellings: Spellings) -> np.ndarray:
        """The class of each of an input's codes."""
        return np.array([self._indices[text] for text in spellings.codes], np.int16)

    def are_grouped(self, inputs: Sequence[Spellings]) -> bool:
        """Whether these inputs are sorted by class, or nearly so."""
        counts = np.zeros(len(self.names))
        for spellings in inputs:
            np.add.at(counts, self.numbers_of(spellings), spellings.counts)
        if_shuffled = counts.sum() * (1 - np.square(counts / counts.sum()).sum())
        changes = sum(spellings.changes for spellings in inputs)
        fewest = np.count_nonzero(counts) - 1
        return bool(changes < SORTED_RATIO * if_shuffled or changes <= fewest < if_shuffled / 2)
