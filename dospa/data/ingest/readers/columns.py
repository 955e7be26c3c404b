"""Which column of a table is the label, and which are features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from dospa.data.columns import Columns
from dospa.data.ingest.labels import class_name, is_number
from dospa.data.ingest.readers.base import Request, quoted, require_n_features
from dospa.data.ingest.readers.cells import holds_words, is_text
from dospa.errors import DospaError
from dospa.progress import Event
from dospa.settings import suggest

# The first of these that a header has names the label.
_LABEL_NAMES = ("label", "labels", "class", "target")
_INDEX_NAMES = ("id", "index", "idx", "row", "level_0")
_UNNAMED = ("", "unnamed: 0")
SAMPLE_ROWS = 200
# Fewer rows than this say too little about a column.
TELLING_ROWS = 8


def is_label_name(name: str, request: Request) -> bool:
    named = name == request.layout.label and not is_number(name)
    return named or name.lower() in _LABEL_NAMES


class Roles(NamedTuple):
    label: int | None
    numbers: list[int]
    words: list[int]
    columns: Columns


@dataclass(frozen=True)
class Table:
    """The start of a table, as text."""

    name: str
    header: Sequence[str] | None
    sample: Sequence[Sequence[str]]  # by column; one of lists or images has no cells here
    unused: frozenset[int] = frozenset()  # the columns that are no part of the data

    def title(self, column: int) -> str:
        name = self.header[column] if self.header else ""
        return f"column {column + 1}" + (f" ({quoted(name)})" if name else "")

    def names(self, columns: Sequence[int]) -> tuple[str, ...]:
        return tuple(self.header[column] for column in columns) if self.header else ()

    def roles(self, request: Request) -> Roles:
        """Each column's role: as in the training data if the request has that, or else guessed."""
        kept, known = self._kept(request), request.columns
        if (
            known
            and known.is_numbered
            and {*self.names(kept)} - {known.label_name} != {*known.names}
        ):
            known = known.model_copy(update={"names": (), "label_name": None})
            request = replace(request, columns=known)
        named = self._named_as(known, kept)
        label = self._label(kept, named, request)
        if request.labels == "inside" and label is not None and {*self.sample[label]} == {""}:
            raise DospaError(f"{self.name}: {self.title(label)} is empty, so there are no labels")
        features = [column for column in kept if column != label]
        require_n_features(len(features), self.name)
        if named:
            if (extra := set(features) - set(named)) and request.labels != "optional":
                request.warn(f"{self.name}: {self.title(min(extra))} is new, and is left out")
            features = named
        elif request.layout.ignore_columns is None and features and self._is_index(features[0]):
            raise DospaError(
                f"{self.name}: {self.title(features[0])} looks like row numbers; leave it out with"
                f" --ignore-columns {features[0] + 1}, or keep it with --ignore-columns ''"
            )
        elif known:
            self._require_same_order(features, known, request)
        words = [features[k] for k in known.words] if known else self._words(features, request)
        columns = known or Columns(
            count=len(features),
            names=self.names(features),
            label_name=None if label is None else "".join(self.names([label])) or None,
            label_place=None if label is None else kept.index(label),
            words={features.index(column): () for column in words},
        )
        return Roles(label, [c for c in features if c not in words], words, columns)

    def _named_as(self, known: Columns | None, columns: list[int]) -> list[int]:
        """The columns with the names of the known ones, if each of those is here just once."""
        names, wanted = self.names(columns), known.names if known else ()
        places = dict(zip(names, columns, strict=False))
        is_plain = len(places) == len(names) and len(set(wanted)) == len(wanted)
        return [places[name] for name in wanted] if is_plain and places.keys() >= {*wanted} else []

    def _require_same_order(self, features: list[int], known: Columns, request: Request) -> None:
        names, fits = self.names(features), len(features) == known.count
        absent = [name for name in known.names if name not in names] if names else []
        if known.is_moved_in(names) or (not fits and 0 < len(absent) < known.count):
            problem = f"no column {absent[0]!r}" if absent else "repeated names in another order"
            raise DospaError(f"{self.name} has {problem}, unlike the training data")
        if known.words and not fits:
            raise DospaError(
                f"{self.name} has {len(features):,} feature columns, not {known.count:,}"
            )
        if absent and fits:
            request.warn(f"{self.name} has no column {absent[0]!r}; its columns are taken in order")

    def _words(self, features: list[int], request: Request) -> list[int]:
        if request.labels in ("optional", "only"):
            return []
        given = {self._find(word, features) for word in request.layout.words}
        words = [c for c in features if c in given or holds_words(self.sample[c])]
        for column in words:
            cells = self.sample[column]
            if column not in given and len(set(cells)) == len(cells) >= TELLING_ROWS:
                raise DospaError(
                    f"{self.name}: {self.title(column)} differs in every row, as names do; pass"
                    f" --ignore-columns {column + 1}, or --words {column + 1} to keep it"
                )
        if words:
            titles = ", ".join(map(self.title, words[:5])) + " and more" * (len(words) > 5)
            request.progress(Event(f"Making a feature of each word in {titles}"))
        return words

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
        columns = [column for column in range(len(self.sample)) if column not in self.unused]
        named = () if request.labels == "only" else request.layout.ignore_columns or ()
        ignored = {self._find(word, columns) for word in named}
        # pandas and R leave their index without a name.
        if columns[0] == 0 and self._called(0) in _UNNAMED and len(columns) > 1:
            is_unique = len(set(self.sample[0])) == len(self.sample[0])
            if is_unique or any(is_label_name(name, request) for name in self.header or ()):
                ignored.add(0)
            elif request.layout.label is None and 0 not in ignored:
                raise DospaError(
                    f"{self.name}: column 1 has no name; pass --label 1 or --ignore-columns 1"
                )
        if ignored >= set(columns):
            raise DospaError(f"{self.name} has no columns but the ignored ones")
        return [column for column in columns if column not in ignored]

    def _is_index(self, column: int) -> bool:
        cells = self.sample[column]
        if self._called(column) in _INDEX_NAMES:
            return len(set(cells)) == len(cells) > 0
        counts = ([str(k + first) for k in range(len(cells))] for first in (0, 1))
        return len(cells) >= TELLING_ROWS and list(cells) in counts

    def _label(self, columns: list[int], named: list[int], request: Request) -> int | None:
        known, others = request.columns, sorted(set(columns) - set(named))
        if request.labels == "only" and len(columns) == 1:
            return columns[0]
        has_only_features = known and len(columns) == known.count and (named or not self.header)
        if request.labels == "inside" and has_only_features:
            raise DospaError(
                f"{self.name} has no labels; give them with --{request.group}-labels,"
                " or leave it out and label it later with `dospa predict`"
            )
        if named and request.labels != "inside":
            return None
        if request.layout.label is not None and request.labels != "apart":
            is_known = known and known.label_name == request.layout.label and not self.header
            if not (known and is_known and len(columns) == known.count + 1):
                return self._find(request.layout.label, columns)
            return columns[known.label_place or 0]
        own_name = [known.label_name.lower()] if known and known.label_name else []
        for name in (*own_name, *_LABEL_NAMES):
            if found := [column for column in others if self._called(column) == name]:
                if len(found) > 1:
                    raise DospaError(f"{self.name} has several columns named {name!r}")
                return found[0]
        if request.labels in ("apart", "only"):
            return None
        expected = known.count if known and known.words else request.n_features
        if request.labels == "optional" and len(columns) - 1 != expected:
            return None
        return self._guess([column for column in others if self.sample[column]], request)

    def _guess(self, columns: list[int], request: Request) -> int:
        """The training data's place, or the only column of text, or the first, if plausible."""
        if not columns:
            raise DospaError(f"{self.name} has no labels; give them with --{request.group}-labels")
        texts, known = [c for c in columns if is_text(self.sample[c])], request.columns
        column, doubt = texts[0] if len(texts) == 1 else columns[0], None
        if known and known.label_place is not None and len(columns) == known.count + 1:
            place = columns[known.label_place]
            if request.classes and self._doubt(place, request) is None:
                return place
            if not request.classes and (known.words or len(texts) != 1):
                return place
        if len(texts) > 1:
            column, doubt = texts[0], f"holds words, and so does {self.title(texts[1])}"
        elif not texts and any(self._called(other) == "y" for other in columns[1:]):
            doubt = "comes first, but another is named 'y'"
        elif not (texts or request.classes) and self._looks_more_like_labels(columns[-1], column):
            doubt = f"comes first, but {self.title(columns[-1])} has fewer values"
        if doubt := self._doubt(column, request) or doubt:
            raise DospaError(
                f"{self.name}: the label is unclear, since {self.title(column)}"
                f" {doubt}; say with --label NAME, NUMBER, first or last"
            )
        notice = f"Taking {self.title(column)} of {self.name} as the label; see --label"
        request.progress(Event(notice))
        return column

    def _doubt(self, column: int, request: Request) -> str | None:
        cells = [class_name(cell) for cell in self.sample[column]]
        if fraction := next((cell for cell in cells if is_number(cell) and "." in cell), None):
            return f"holds {quoted(fraction)}"
        if request.classes:
            if len(set(cells)) > 1 and (unknown := set(cells) - set(request.classes)):
                return f"holds {quoted(min(unknown))}, which is not one of the model's classes"
        elif len(set(cells)) == len(cells) >= TELLING_ROWS:
            return "differs in every row, as row numbers do (see --ignore-columns)"
        return None

    def _looks_more_like_labels(self, column: int, other: int) -> bool:
        """Whether a column holds single digits, and fewer different ones than the other."""
        own, others = ({*map(class_name, self.sample[c])} for c in (column, other))
        return 1 < len(own) < len(others) and all(len(cell.lstrip("-")) == 1 for cell in own)
