"""From labels as files spell them to the classes of a store."""

import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal

import numpy as np

from dospa.data.source import MAX_CLASSES
from dospa.errors import DospaError

_LONGEST_NAME = 200
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_NOT_A_LABEL = re.compile(r"|[+-]?(nan|inf)|<na>|#n/a", re.IGNORECASE)
# Among words these may be classes, but not among numbers.
_STAND_INS = ("na", "n/a", "null", "none", "?", "-")
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def class_name(label: object) -> str:
    """One spelling for each label.

    >>> [class_name(label) for label in (3, 3.0, "+3", "3e0", " cat ", "-0.50")]
    ['3', '3', '3', '3', 'cat', '-0.5']
    """
    if isinstance(label, bytes):
        label = label.decode(errors="backslashreplace")
    text = "" if label is None else unicodedata.normalize("NFC", str(label).strip())
    if not is_number(text):
        return text
    number = Decimal(text)
    return str(int(number)) if number == int(number) else f"{number:f}".rstrip("0")


class Classes:
    """The classes met so far, numbered as they come."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self._first_places: dict[str, str] = {}
        self._counts = np.zeros(MAX_CLASSES, np.int64)

    def encode(self, labels: np.ndarray, place: Callable[[int], str]) -> np.ndarray:
        spellings = [label if isinstance(label, bytes | None) else str(label) for label in labels]
        known: dict[object, int] = {}
        for row, label in enumerate(spellings):
            if label not in known:
                known[label] = self._code(class_name(label), place(row))
        codes = np.array([known[label] for label in spellings], np.int16)
        self._counts += np.bincount(codes, minlength=MAX_CLASSES)
        return codes

    def _code(self, name: str, where: str) -> int:
        if name not in self._codes:
            if _NOT_A_LABEL.fullmatch(name):
                raise DospaError(f"{where}: the label is missing" + (name and f" ({name!r})"))
            if len(name) > _LONGEST_NAME or re.search(r"[\x00-\x1f\x7f]", name):
                raise DospaError(
                    f"{where}: the label {name[:40]!r} holds a control character,"
                    f" or more than {_LONGEST_NAME} characters"
                )
            if len(self._codes) == MAX_CLASSES:
                raise DospaError(
                    f"{where}: the label {name!r} makes more than {MAX_CLASSES} classes;"
                    " if that is the wrong column, see --label"
                )
            self._codes[name], self._first_places[name] = len(self._codes), where
        return self._codes[name]

    def settle(self) -> tuple[tuple[str, ...], np.ndarray]:
        """The names in order, numbers by value and then words, and each code's place among them."""
        numbers = sorted(filter(is_number, self._codes), key=Decimal)
        words = sorted(self._codes.keys() - numbers)
        if len(words) == 1 and len(numbers) > 1:
            (word,) = words
            if word.lower() in _STAND_INS or self._counts[self._codes[word]] == 1:
                raise DospaError(
                    f"{self._first_places[word]}: the label is {word!r}, and all others are"
                    " numbers; remove that row, or see --header and --skip-rows"
                )
        for word in words:
            if word.lower() in _SUMMARIES and self._counts[self._codes[word]] == 1:
                raise DospaError(
                    f"{self._first_places[word]}: {word!r} looks like a summary of the other rows,"
                    " not a class; remove that row"
                )
        names = (*numbers, *words)
        if len(names) < 2:
            raise DospaError(
                f"from {self._first_places[names[0]]} on, every label is {names[0]!r};"
                " learning needs two classes (see --label)"
            )
        return names, np.array([names.index(name) for name in self._codes], np.int16)

    def first_place(self, name: str) -> str:
        return self._first_places[name]
