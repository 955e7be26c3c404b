"""The schema: what an import took each column for. All new data goes through it.

The features are the numbers in the order of their columns, then an indicator for each category,
then one for each column with gaps, and last those of each hashed column.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from typing import Literal, Self

import numpy as np

from dospa.settings import Settings

ARRAY = ""  # the name of the one column of data that is not a table
TIME_FIELDS = ("date", "month", "weekday", "hour")
MOST_TABLE_NUMBERS = 200  # rows with more numbers are mostly embeddings or spectra
# A column of "features" holds named values, as a line of Vowpal Wabbit's text does.
Role = Literal["label", "weight", "number", "time", "category", "text", "features", "ignored"]
_TITLES = {
    "weight": "weight",
    "number": "numbers",
    "time": "times",
    "category": "categories",
    "text": "texts",
}
_TITLES |= {"features": "named_features", "ignored": "left_out"}


class Column(Settings):
    name: str
    role: Role = "number"
    width: int = 1  # the numbers that it gives: several for a time, a list or an image
    # What fills a gap: one value, one for each of the column's numbers, or one for each of the
    # whole table's. If this is empty, gaps are refused.
    fill: tuple[float, ...] = ()
    flagged: tuple[int, ...] = ()  # which of its numbers have an indicator for gaps
    # Its categories or the names of its features. If hashed, the commonest words, for reports.
    values: tuple[str, ...] = ()
    hashed: int = 0  # how many features its categories or words are hashed to
    day_first: bool | None = None  # None if training had no dates that show it
    gaps: tuple[str, ...] = ()  # the commonest words that were taken for gaps
    note: str = ""  # why it is left out, or how many gaps it has

    @property
    def indicators(self) -> tuple[str, ...]:
        return self.values if self.role == "category" else ()

    def number_name(self, k: int) -> str:
        names = {"time": TIME_FIELDS, "features": self.values}.get(self.role)
        suffix = names[k] if names else k + 1 if self.width > 1 else ""
        return f"{self.name} {suffix}".strip()


class Schema(Settings):
    columns: tuple[Column, ...]
    has_names: bool = False  # without, columns are called "column 1" and so on
    label_type: Literal["str", "int", "float", "bool"] | None = None
    decimal: str | None = None  # the mark that training showed, for new files that show none
    zero_based: bool = False  # whether LIBSVM's indices count from 0
    # This chooses a run's defaults. With None, they are those of the published experiment.
    kind: Literal["table", "images", "sparse"] | None = None

    @property
    def is_table(self) -> bool:
        return self.columns[0].name != ARRAY

    @property
    def label(self) -> str | None:
        return next((column.name for column in self.columns if column.role == "label"), None)

    @property
    def weight(self) -> str | None:
        return next((column.name for column in self.columns if column.role == "weight"), None)

    @cached_property
    def used(self) -> tuple[Column, ...]:
        return tuple(
            column for column in self.columns if column.role not in ("label", "weight", "ignored")
        )

    @property
    def n_numbers(self) -> int:
        return sum(column.width for column in self.used)

    @cached_property
    def first_hashed(self) -> int:
        return self.n_numbers + sum(len(c.indicators) + len(c.flagged) for c in self.used)

    @property
    def n_features(self) -> int:
        return self.first_hashed + sum(c.hashed for c in self.used)

    def first_hash_of(self, column: Column) -> int:
        before = takewhile(lambda other: other.name != column.name, self.used)
        return self.first_hashed + sum(c.hashed for c in before)

    def features(self) -> Iterator[tuple[Column, str]]:
        """The column and the name of each feature that is not hashed."""
        yield from ((c, c.number_name(k)) for c in self.used for k in range(c.width))
        yield from ((c, f"{c.name}={word}") for c in self.used for word in c.indicators)
        for column in self.used:
            yield from ((column, f"{column.number_name(k)} is missing") for k in column.flagged)

    @classmethod
    def of_array(cls, width: int, fill: tuple[float, ...] = ()) -> Self:
        return cls(columns=(Column(name=ARRAY, width=width, fill=fill),))

    def as_array(self) -> Self:
        """The schema of a matrix that holds this schema's features, already encoded."""
        if any(c.hashed or (c.width and not c.fill) for c in self.used):
            return self.of_array(self.n_features)
        fill = np.concatenate([np.resize(c.fill, c.width) for c in self.used])
        return self.of_array(self.n_features, tuple(np.pad(fill, (0, self.n_features - len(fill)))))

    def difference(self, other: "Schema") -> str | None:
        """Why the features of a store with the `other` schema mean something else."""
        if not (self.is_table and other.is_table):
            return None
        ours, theirs = ([column.name for column in schema.used] for schema in (self, other))
        if any(name != our and name in ours for name, our in zip(theirs, ours, strict=False)):
            return "columns in another order"
        ours_kinds, theirs_kinds = (
            [(c.indicators, c.flagged, c.hashed, c.width and c.values) for c in schema.used]
            for schema in (self, other)
        )
        if len(ours) == len(theirs) and ours_kinds != theirs_kinds:
            return "other categories or gaps in its columns"
        return None

    def notices(self) -> Iterator[str]:
        """What was done to the data that its owner may not expect."""
        left_out = [c for c in self.columns if c.role == "ignored" and c.note]
        gaps = [c for c in self.used if c.note]
        for what, columns in (("Leaving out", left_out), ("Filling gaps in", gaps)):
            if named := [f"{c.name or 'the array'} ({c.note})" for c in columns]:
                more = f" and {len(named) - 30:,} more" * (len(named) > 30)
                yield f"{what} {', '.join(named[:30])}{more}"

    def describe(self) -> dict[str, list[str]]:
        """The columns by what they were taken for."""
        found: dict[str, list[str]] = {title: [] for title in ("label", *_TITLES.values())}
        for c in self.columns:
            size = "hashed" if c.hashed else len(c.indicators) or (c.width > 1 and c.width)
            notes = "; ".join(str(note) for note in (c.role != "time" and size, c.note) if note)
            text = (c.name or "values") + f" ({notes})" * bool(notes)
            found[_TITLES.get(c.role, "label")].append(text)
        return {title: names for title, names in found.items() if names}
