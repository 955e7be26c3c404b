"""The schema: what an import took each column for. All new data goes through it.

The features are the numbers in the order of their columns, then an indicator for each category,
then one for each column with gaps, and last those of each hashed column.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, Self

import numpy as np

from dospa.settings import Settings

ARRAY = ""  # the name of the one column of data that is not a table
TIME_PARTS = ("date", "month", "weekday", "hour")
# A column of "features" holds named values, as a line of Vowpal Wabbit's text does.
Role = Literal["label", "number", "time", "category", "text", "features", "ignored"]
_TITLES = {"number": "numbers", "time": "times", "category": "categories", "text": "texts"}
_TITLES |= {"features": "named_features", "ignored": "left_out"}


class Column(Settings):
    name: str
    role: Role = "number"
    width: int = 1  # the numbers that it gives: several for a time, a list or an image
    # For a gap in each of those, in all, or in each of the whole table's. None refuses gaps.
    fill: tuple[float, ...] = ()
    flagged: tuple[int, ...] = ()  # those of the numbers whose gaps have an indicator
    # Its categories or the names of its features. Of hashed words, the commonest, for reports.
    values: tuple[str, ...] = ()
    hashed: int = 0  # how many features its categories or words are hashed to
    day_first: bool | None = None  # None if training had no dates that show it
    gaps: tuple[str, ...] = ()  # the commonest words that were taken for gaps
    note: str = ""  # why it is left out, or how many gaps it has

    @property
    def indicators(self) -> tuple[str, ...]:
        return self.values if self.role == "category" else ()

    def number_name(self, k: int) -> str:
        parts = {"time": TIME_PARTS, "features": self.values}.get(self.role)
        part = parts[k] if parts else k + 1 if self.width > 1 else ""
        return f"{self.name} {part}".strip()


class Schema(Settings):
    columns: tuple[Column, ...]
    has_names: bool = False  # without, columns are called "column 1" and so on
    label_type: Literal["str", "int", "float", "bool"] | None = None
    decimal: str | None = None  # the mark that training showed, for new files that show none
    zero_based: bool = False  # whether LIBSVM's indices count from 0
    # What a run's defaults are made for. With None, they are those of the published experiment.
    kind: Literal["table", "images", "sparse"] | None = None

    @property
    def is_table(self) -> bool:
        return self.columns[0].name != ARRAY

    @property
    def label(self) -> str | None:
        return next((column.name for column in self.columns if column.role == "label"), None)

    @cached_property
    def used(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.role not in ("label", "ignored"))

    @property
    def n_numbers(self) -> int:
        return sum(column.width for column in self.used)

    @cached_property
    def first_hashed(self) -> int:
        return self.n_numbers + sum(len(own.indicators) + len(own.flagged) for own in self.used)

    @property
    def n_features(self) -> int:
        return self.first_hashed + sum(own.hashed for own in self.used)

    def first_hash_of(self, column: Column) -> int:
        return self.first_hashed + sum(own.hashed for own in self.used[: self.used.index(column)])

    def features(self) -> Iterator[tuple[Column, str]]:
        """The column and the name of each feature that is not hashed."""
        yield from ((own, own.number_name(k)) for own in self.used for k in range(own.width))
        yield from ((own, f"{own.name}={word}") for own in self.used for word in own.indicators)
        for own in self.used:
            yield from ((own, f"{own.number_name(k)} is missing") for k in own.flagged)

    @classmethod
    def of_array(cls, width: int, fill: tuple[float, ...] = ()) -> Self:
        return cls(columns=(Column(name=ARRAY, width=width, fill=fill),))

    def as_array(self) -> Self:
        """For a matrix that holds the features themselves."""
        if any(own.hashed or (own.width and not own.fill) for own in self.used):
            return self.of_array(self.n_features)
        fill = np.concatenate([np.resize(own.fill, own.width) for own in self.used])
        return self.of_array(self.n_features, tuple(np.pad(fill, (0, self.n_features - len(fill)))))

    def difference(self, other: "Schema") -> str | None:
        """Why the features of a store with the `other` schema mean something else."""
        if not (self.is_table and other.is_table):
            return None
        ours, theirs = ([column.name for column in own.used] for own in (self, other))
        if any(name != own and name in ours for name, own in zip(theirs, ours, strict=False)):
            return "columns in another order"
        ours_kinds, theirs_kinds = (
            [(c.indicators, c.flagged, c.hashed, c.width and c.values) for c in own.used]
            for own in (self, other)
        )
        if len(ours) == len(theirs) and ours_kinds != theirs_kinds:
            return "other categories or gaps in its columns"
        return None

    def notices(self) -> Iterator[str]:
        """What was done to the data that its owner may not expect."""
        left_out = [own for own in self.columns if own.role == "ignored" and own.note]
        gaps = [own for own in self.used if own.note]
        for what, columns in (("Leaving out", left_out), ("Filling gaps in", gaps)):
            if named := [f"{own.name or 'the array'} ({own.note})" for own in columns]:
                more = f" and {len(named) - 30:,} more" * (len(named) > 30)
                yield f"{what} {', '.join(named[:30])}{more}"

    def describe(self) -> dict[str, list[str]]:
        """The columns by what they were taken for."""
        found: dict[str, list[str]] = {title: [] for title in ("label", *_TITLES.values())}
        for own in self.columns:
            size = "hashed" if own.hashed else len(own.indicators) or (own.width > 1 and own.width)
            notes = [f"{size}"] * bool(size and own.role != "time") + [own.note] * bool(own.note)
            text = (own.name or "values") + f" ({'; '.join(notes)})" * bool(notes)
            found[_TITLES.get(own.role, "label")].append(text)
        return {title: names for title, names in found.items() if names}
