"""Which column of a table is the label, and which are features."""

from collections.abc import Sequence
from dataclasses import dataclass

from dospa.data.ingest.labels import class_name, is_number
from dospa.data.ingest.readers.base import Request, quoted, require_n_features
from dospa.errors import DospaError
from dospa.progress import Event
from dospa.settings import suggest

# The first of these that a header has names the label.
_LABEL_NAMES = ("label", "labels", "class", "target")
_INDEX_NAMES = ("id", "index", "idx", "row", "level_0")
_UNNAMED = ("", "unnamed: 0")
SAMPLE_ROWS = 200
# Fewer rows than this say too little about a column.
_TELLING_ROWS = 8


def is_label_name(name: str, request: Request) -> bool:
    named = name == request.layout.label and not is_number(name)
    return named or name.lower() in _LABEL_NAMES


def is_text(cells: Sequence[str]) -> bool:
    """Whether a column holds mostly words. Numbers in any notation do not count."""
    words = sum(any(map(str.isalpha, cell)) and not is_number(cell) for cell in cells)
    return 2 * words > len(cells)


@dataclass(frozen=True)
class Table:
    """The start of a table, as text."""

    name: str
    header: Sequence[str] | None
    sample: Sequence[Sequence[str]]  # by column

    def title(self, column: int) -> str:
        name = self.header[column] if self.header else ""
        return f"column {column + 1}" + (f" ({quoted(name)})" if name else "")

    def names(self, columns: Sequence[int]) -> tuple[str, ...]:
        return tuple(self.header[column] for column in columns) if self.header else ()

    def roles(self, request: Request) -> tuple[int | None, list[int]]:
        """The label's column, if there is one, and those of the features."""
        columns = self._kept(request)
        label = self._label(columns, request)
        features = [column for column in columns if column != label]
        require_n_features(len(features), self.name)
        if request.layout.ignore_columns is None and features and self._is_index(features[0]):
            raise DospaError(
                f"{self.name}: {self.title(features[0])} looks like row numbers; leave it out with"
                f" --ignore-columns {features[0] + 1}, or keep it with --ignore-columns ''"
            )
        return label, features

    def _called(self, column: int) -> str | None:
        return self.header[column].lower() if self.header else None

    def _find(self, word: str, columns: Sequence[int]) -> int:
        names = list(self.header or ())
        if names.count(word) > 1:
            raise DospaError(f"{self.name} has several columns named {word!r}")
        if word in names:
            return names.index(word)
        if word in ("first", "last"):
            return columns[0 if word == "first" else -1]
        if word.isdecimal() and 1 <= int(word) <= len(self.sample):
            return int(word) - 1
        hint = suggest(word, names[:30]) if names else f"; give a number, 1 to {len(self.sample)}"
        raise DospaError(f"{self.name} has no column {word!r}{hint}")

    def _kept(self, request: Request) -> list[int]:
        columns = range(len(self.sample))
        named = () if request.labels == "only" else request.layout.ignore_columns or ()
        ignored = {self._find(word, columns) for word in named}
        # pandas and R leave their index without a name.
        if self._called(0) in _UNNAMED and len(columns) > 1:
            is_unique = len(set(self.sample[0])) == len(self.sample[0])
            if is_unique or any(is_label_name(name, request) for name in self.header or ()):
                ignored.add(0)
            elif request.layout.label is None and 0 not in ignored:
                raise DospaError(
                    f"{self.name}: column 1 has no name; pass --label 1 or --ignore-columns 1"
                )
        if len(ignored) == len(columns):
            raise DospaError(f"{self.name} has no columns but the ignored ones")
        return [column for column in columns if column not in ignored]

    def _is_index(self, column: int) -> bool:
        cells = self.sample[column]
        if self._called(column) in _INDEX_NAMES:
            return len(set(cells)) == len(cells)
        counts = ([str(k + first) for k in range(len(cells))] for first in (0, 1))
        return len(cells) >= _TELLING_ROWS and list(cells) in counts

    def _label(self, columns: list[int], request: Request) -> int | None:
        if request.labels == "only" and len(columns) == 1:
            return columns[0]
        if request.layout.label is not None and request.labels != "apart":
            return self._find(request.layout.label, columns)
        for name in _LABEL_NAMES:
            if named := [column for column in columns if self._called(column) == name]:
                if len(named) > 1:
                    raise DospaError(f"{self.name} has several columns named {name!r}")
                return named[0]
        if request.labels in ("apart", "only"):
            return None
        if request.labels == "optional" and len(columns) - 1 != request.n_features:
            return None
        return self._guess(columns, request)

    def _guess(self, columns: list[int], request: Request) -> int:
        """The only column of words, or else the first, unless that is implausible."""
        words = [column for column in columns if is_text(self.sample[column])]
        column = words[0] if len(words) == 1 else columns[0]
        cells = [class_name(cell) for cell in self.sample[column]]
        doubt = None
        if fraction := next((cell for cell in cells if is_number(cell) and "." in cell), None):
            doubt = f"holds {quoted(fraction)}"
        elif not words and any(self._called(other) == "y" for other in columns[1:]):
            doubt = "comes first, but another is named 'y'"
        elif request.classes:
            if len(set(cells)) > 1 and (unknown := set(cells) - set(request.classes)):
                doubt = f"holds {quoted(min(unknown))}, which is not one of the model's classes"
        elif len(set(cells)) == len(cells) >= _TELLING_ROWS:
            doubt = "differs in every row, as row numbers do (see --ignore-columns)"
        if doubt:
            raise DospaError(
                f"{self.name}: the label is unclear, since {self.title(column)}"
                f" {doubt}; say with --label NAME, NUMBER, first or last"
            )
        notice = f"Taking {self.title(column)} of {self.name} as the label; see --label"
        request.progress(Event(notice))
        return column
