"""From labels as files spell them to the classes of a store."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np

from dospa.data.source import MAX_CLASSES
from dospa.errors import DospaError

_LONGEST_NAME = 200
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?"
_NUMBER = re.compile(NUMBER, re.ASCII)
_NOT_A_LABEL = re.compile(r"|[+-]?(nan|inf)|<na>|#n/a", re.IGNORECASE)
# Among words these may be classes, but not among numbers.
_STAND_INS = ("na", "n/a", "null", "none", "?", "-")
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def clean_text(label: object) -> str:
    """Without padding, and with one spelling for each accent."""
    if isinstance(label, bytes):
        label = label.decode(errors="backslashreplace")
    return "" if label is None else unicodedata.normalize("NFC", str(label).strip())


def class_name(label: object) -> str:
    """One spelling for each label.

    >>> [class_name(label) for label in (3, 3.0, "+3", "3e0", " cat ", "-0.50")]
    ['3', '3', '3', '3', 'cat', '-0.5']
    """
    if not is_number(text := clean_text(label)):
        return text
    number = Decimal(text)
    return str(int(number)) if number == int(number) else f"{number:f}".rstrip("0")


def _too_many(name: str, where: object) -> DospaError:
    return DospaError(
        f"{where}: the label {name!r} makes more than {MAX_CLASSES} classes;"
        " if that is the wrong column, see --label"
    )


class Spellings:
    """The labels of one input as it spells them, numbered as they come."""

    def __init__(self, source: str) -> None:
        self.source = source  # the file's name
        self.codes: dict[str, int] = {}
        self.first_places: list[object] = []
        self.counts: Counter[int] = Counter()
        self._names: set[str] = set()

    def encode(self, labels: np.ndarray, place: Callable[[int], object]) -> np.ndarray:
        texts = [label if isinstance(label, bytes | None) else str(label) for label in labels]
        known = {}
        for text in dict.fromkeys(texts):
            if (spelling := clean_text(text)) not in self.codes:
                self._add(spelling, place(texts.index(text)))
            known[text] = self.codes[spelling]
        codes = np.fromiter(map(known.__getitem__, texts), np.int32, len(texts))
        self.counts.update(dict(enumerate(np.bincount(codes).tolist())))
        return codes

    def _add(self, spelling: str, where: object) -> None:
        if _NOT_A_LABEL.fullmatch(name := class_name(spelling)):
            raise DospaError(f"{where}: the label is missing" + (name and f" ({name!r})"))
        if len(name) > _LONGEST_NAME or re.search(r"[\x00-\x1f\x7f]", name):
            raise DospaError(
                f"{where}: the label {name[:40]!r} holds a control character,"
                f" or more than {_LONGEST_NAME} characters"
            )
        self._names.add(name)
        if len(self._names) > MAX_CLASSES:
            raise _too_many(name, where)
        self.codes[spelling] = len(self.codes)
        self.first_places.append(where)


class Classes:
    """The classes of all inputs: numbers by value, and then words."""

    def __init__(self, inputs: Sequence[Spellings]) -> None:
        # Where one file has both 250.1 and 250.10, they are codes, and not one number.
        decimals = defaultdict(set)
        for own in inputs:
            for text in own.codes:
                if re.fullmatch(r"[+-]?\d*\.\d*[1-9]\d*", text, re.ASCII):
                    decimals[own.source, class_name(text)].add(text.partition(".")[2])
        self._codes = {name for (_, name), found in decimals.items() if len(found) > 1}
        self.first_places: dict[str, object] = {}
        counts: Counter[str] = Counter()
        for own in inputs:
            for text, code in own.codes.items():
                self.first_places.setdefault(name := self._name(text), own.first_places[code])
                counts[name] += own.counts[code]
                if len(counts) > MAX_CLASSES:
                    raise _too_many(name, self.first_places[name])
        numbers = sorted(sorted(filter(is_number, counts)), key=Decimal)
        words = sorted(counts.keys() - numbers)
        self.names = (*numbers, *words)
        self._require_plausible(words, counts)

    def _name(self, spelling: str) -> str:
        return spelling if (name := class_name(spelling)) in self._codes else name

    def _require_plausible(self, words: list[str], counts: Counter[str]) -> None:
        if len(words) == 1 and len(self.names) > 2:
            (word,) = words
            if word.lower() in _STAND_INS or counts[word] == 1:
                raise DospaError(
                    f"{self.first_places[word]}: the label is {word!r}, and all others are"
                    " numbers; remove that row, or see --header and --skip-rows"
                )
        for word in words:
            if word.lower() in _SUMMARIES and counts[word] == 1:
                raise DospaError(
                    f"{self.first_places[word]}: {word!r} looks like a summary of the other rows,"
                    " not a class; remove that row"
                )
        if len(self.names) < 2:
            (name,) = self.names
            raise DospaError(
                f"from {self.first_places[name]} on, every label is {name!r};"
                " learning needs two classes (see --label)"
            )

    def numbers_of(self, spellings: Spellings) -> np.ndarray:
        """The class of each of an input's codes."""
        return np.array([self.names.index(self._name(text)) for text in spellings.codes], np.int16)
