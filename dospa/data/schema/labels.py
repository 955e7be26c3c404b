"""From labels as files spell them to the classes of a store."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from dospa.data.schema.cells import NUMBER
from dospa.data.source import MAX_CLASSES

_LONGEST_NAME = 200
_NOT_A_LABEL = re.compile(r"|[+-]?(nan|inf)|<na>|#n/a", re.IGNORECASE)
# Among words these may be classes, but not among numbers.
_STAND_INS = ("na", "n/a", "null", "none", "?", "-")
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")
# Data counts as sorted if its label changes this much less often than it would in a shuffle.
_SORTED_RATIO = 0.25


def is_number(text: str) -> bool:
    """A whole number with a leading zero is a code."""
    return bool(re.fullmatch(rf"(?![+-]?0\d+$){NUMBER}", text, re.ASCII))


def clean_text(label: object) -> str:
    """Without padding, and with one spelling for each accent."""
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
        self.counts: Counter[int] = Counter()
        self.changes = 0  # from one row to the next
        self.is_text = False  # whether a format with types says so
        self._last = np.zeros(0, np.int32)

    def encode(self, labels: np.ndarray, place: Callable[[int], object]) -> np.ndarray:
        texts = [label if isinstance(label, bytes | None) else str(label) for label in labels]
        known = {}
        for text in dict.fromkeys(texts):
            if (spelling := clean_text(text)) not in self.codes and not self.are_too_many:
                self.codes[spelling] = len(self.codes)
                self.first_places.append(place(texts.index(text)))
            known[text] = self.codes.get(spelling, 0)
        codes = np.fromiter(map(known.__getitem__, texts), np.int32, len(texts))
        self.counts.update(dict(enumerate(np.bincount(codes).tolist())))
        self.changes += int(np.count_nonzero(np.diff(np.append(self._last, codes))))
        self._last = codes[-1:]
        return codes

    @property
    def are_too_many(self) -> bool:
        return len(self.codes) > 4 * MAX_CLASSES  # a class may have several spellings


class Classes:
    """The classes of all inputs: numbers by value, and then words."""

    def __init__(self, inputs: Sequence[Spellings]) -> None:
        # Spellings such as `Cat` and `CAT` are one class, unless one file has both. So are 250.1
        # and 250.10, which are then codes.
        found, apart = defaultdict[tuple[int, str], set[str]](set), set()
        for number, own in enumerate(inputs):
            for text in own.codes:
                name = class_name(text)
                is_fraction = is_number(name) and "." in name and "e" not in text.lower()
                both = found[number, name.casefold()]
                both.add(text.partition(".")[2] if is_fraction else name)
                apart |= {name.casefold()} if len(both) > 1 else set()
        self._names: dict[str, str] = {}
        self.first_places: dict[str, object] = {}
        self.counts: Counter[str] = Counter()
        first: dict[str, str] = {}
        for own in inputs:
            for text, code in own.codes.items():
                key = class_name(text).casefold()
                name = text if key in apart else first.setdefault(key, class_name(text))
                self._names[text] = name
                self.first_places.setdefault(name, own.first_places[code])
                self.counts[name] += own.counts[code]
        self._numbers = sorted(sorted(filter(is_number, self.counts)), key=Decimal)
        self._words = sorted(self.counts.keys() - self._numbers)
        self.names = (*self._numbers, *self._words)
        self._is_text = inputs[0].is_text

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
        where, size = next(iter(places.values())), len(numbers)
        if size > 20 and not (are_surely_classes and size <= MAX_CLASSES):
            is_spread = float(numbers[-1]) - float(numbers[0]) > 2 * size or "." in "".join(numbers)
            rare = sum(counts[name] == 1 for name in numbers)
            if is_spread or rare >= size / 10 or size >= (100 if is_table else MAX_CLASSES + 1):
                yield (
                    f"from {where} on, the label has {size:,} or more different numbers, as a"
                    " quantity has, and dospa learns classes; put them in groups, choose another"
                    " --label, or pass --task classification if they are up to 256 classes"
                )
                return
        if len(self.names) > MAX_CLASSES:
            name = list(places)[MAX_CLASSES]
            yield f"{places[name]}: {name[:40]!r} makes over {MAX_CLASSES} classes; see --label"
        elif len(self.names) < 2:
            yield f"from {where} on, every label is {self.names[0]!r}; learning needs two classes"

    def numbers_of(self, spellings: Spellings) -> np.ndarray:
        """The class of each of an input's codes."""
        return np.array([self.names.index(self._names[text]) for text in spellings.codes], np.int16)

    def are_grouped(self, inputs: Sequence[Spellings]) -> bool:
        """Whether these inputs are sorted by class, or nearly so."""
        counts = np.zeros(len(self.names))
        for own in inputs:
            np.add.at(counts, self.numbers_of(own), [own.counts[k] for k in own.codes.values()])
        if_shuffled = counts.sum() * (1 - np.square(counts / counts.sum()).sum())
        changes, fewest = sum(own.changes for own in inputs), np.count_nonzero(counts) - 1
        return bool(changes < _SORTED_RATIO * if_shuffled or changes <= fewest < if_shuffled / 2)
