"""Finding a table's label, and matching its other columns to those of the training data."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from dospa.data.ingest.readers import vectors
from dospa.data.ingest.readers.base import Piece, RawTable, Request, require_n_features
from dospa.data.matrices import is_sparse
from dospa.data.schema.cells import NUMBER_GAPS, Cells, decimal_mark, is_among
from dospa.data.schema.columns import Column, Schema
from dospa.data.schema.labels import FEW_CLASSES, class_name
from dospa.display import quoted
from dospa.errors import DospaError
from dospa.progress import Event
from dospa.settings import suggest

LABEL_NAMES = ("label", "labels", "class", "target")  # the first of these that a header has
_UNNAMED = ("", "unnamed: 0", "__index_level_0__", "__null_dask_index__")


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def _flat(name: str, values: Any) -> Iterator[tuple[str, Any]]:
    """A record gives a column for each field. A list of words, and any odd type, gives text."""
    kind, types = values.type, pa.types
    inner = kind.item_type if types.is_map(kind) else getattr(kind, "value_type", kind)
    is_words = inner in ("string", "large_string", "string_view", "null")
    is_plain = types.is_primitive(inner) or types.is_decimal(inner) or inner == "binary"
    if vectors.is_vector(values):
        yield name, pc.binary_join(values.cast(pa.list_(pa.string())), " ") if is_words else values
    elif types.is_struct(kind):
        for field, inner_values in zip(kind, values.flatten(), strict=True):
            yield from _flat(f"{name}.{field.name}", inner_values)
    elif types.is_duration(kind):
        yield name, pa.array(values.to_numpy(False) / np.timedelta64(1, "s"))
    elif kind.key_type == "string" and is_plain if types.is_map(kind) else is_plain or is_words:
        yield name, values.cast("string") if is_words and kind == inner else values
    else:
        yield name, pa.array([None if v is None else str(v) for v in values.to_pylist()])


def _numbered(table: RawTable) -> list[str]:
    """What pandas calls columns that have no name."""
    return list(map(str, range(len(table.columns))))


class _Columns:
    """A table's columns, each under a unique name."""

    def __init__(self, file: str, table: RawTable) -> None:
        self.file, given = file, table.names or [""] * len(table.columns)
        self.is_numbered = given == _numbered(table)
        self.has_names = any(given) and not self.is_numbered
        self.values: dict[str, Any] = {}
        self.unnamed: list[str] = []
        repeats: Counter[str] = Counter()
        for k, (name, values) in enumerate(zip(given, table.columns, strict=True), 1):
            name = unicodedata.normalize("NFC", name.strip()) if self.has_names else ""
            if name.lower() in _UNNAMED:
                self.unnamed.append(name := f"column {k}")
            repeats[name] += 1
            self.values.update(_flat(name + f".{repeats[name] - 1}" * (repeats[name] > 1), values))

    def is_blank(self, name: str) -> bool:
        """Whether a column has no name and no values, as when a delimiter ends each line."""
        return name in self.unnamed and self.values[name].null_count == len(self.values[name])

    @property
    def filled(self) -> list[str]:
        return [name for name in self.values if not self.is_blank(name)]

    def find(self, word: str) -> str:
        names = list(self.values)
        alike = [name for name in names if folded(name) == folded(word)]
        if word in names or len(alike) == 1:
            return word if word in names else alike[0]
        if word in ("first", "last") and self.filled:
            return self.filled[0 if word == "first" else -1]
        if word.isdecimal() and self.is_numbered and int(word) < len(names):
            return names[int(word)]
        if word.isdecimal() and 1 <= int(word) <= len(names):
            return names[int(word) - 1]
        hint = suggest(word, names[:30]) if self.has_names else f"; give 1 to {len(names)}"
        raise DospaError(f"{self.file} has no column {word!r}{hint}")

    def holds_numbers(self, name: str) -> bool:
        values = self.values[name]
        return not vectors.is_vector(values) and bool(np.isfinite(Cells(values).numbers).all())

    def may_be_label(self, name: str) -> int:
        """How many classes the column would give in these rows, or 0 if it is no likely label."""
        cells = Cells(self.values[name])
        if vectors.is_vector(cells.values) or cells.is_a("map") or np.any(cells.numbers % 1 > 0):
            return 0
        count, rows = len(cells.words.words), len(cells.values)
        if count <= FEW_CLASSES:
            return count * (2 <= count <= rows / 2)
        # These rows may be too few for most names to repeat. `Classes` judges them all later.
        is_time = cells.may_be_times and np.isfinite(cells.times(None)).mean() > 0.5
        return count * bool(count < rows and np.isnan(cells.numbers).mean() > 0.5 and not is_time)

    def label(self, request: Request) -> str | None:
        given, by_name = request.options.label, {folded(name): name for name in self.values}
        rest = [name for name in self.filled if not (self.has_names and name in self.unnamed)]
        if request.options.weight and request.labels == "inside":
            rest = [name for name in rest if name != self.find(request.options.weight)]
        if request.labels == "apart":
            return None
        if request.labels == "only" and len(rest) == 1:
            return rest[0]
        if given is not None:
            return self.find(given)
        named = next((by_name[name] for name in LABEL_NAMES if name in by_name), None)
        if named or request.labels != "inside":
            return named
        likely = {name: count for name in rest if (count := self.may_be_label(name))}
        with_few = [name for name, count in likely.items() if count <= FEW_CLASSES]
        if (with_few or list(likely)) == rest[-1:] != []:
            request.progress(Event(f"Taking the last column, {rest[-1]!r}, as the label"))
            return rest[-1]
        ends = sorted(likely, key=lambda name: (name not in rest[-1:] + rest[:1], likely[name]))
        listed = ", ".join(f"{quoted(name)} ({likely[name]} values)" for name in ends[:8])
        if rest and rest[-1] not in likely and self.holds_numbers(rest[-1]):
            listed += ", or " * bool(listed) + f"{quoted(rest[-1])} (numbers, to regress on)"
        raise DospaError(
            f"{self.file}: say which column is the label, with --label NAME, NUMBER, first or last"
            + f". Likely are {listed}" * bool(listed)
        )

    def first_schema(self, request: Request, decimal: str | None) -> Schema:
        """The roles that flags and names give. The others are inferred from all training rows."""
        options, roles, problems = request.options, dict[str, dict[str, str]](), []
        if self.has_names and options.ignore_columns != ():
            roles |= {name: {"role": "ignored", "note": "no name"} for name in self.unnamed}
        flags = {"ignored": options.ignore_columns or (), "category": options.words}
        flags |= {"number": options.numbers, "text": options.text}
        flags |= {"weight": (options.weight,) if options.weight else (), "label": ("",)}
        for role, words in flags.items():
            for word in words if role == "label" or request.labels != "only" else ():
                try:
                    name = self.label(request) if role == "label" else self.find(word)
                    if role == "label" and roles.get(name or "") == {"role": "weight"}:
                        raise DospaError(f"{quoted(name)} cannot be both the label and the weight")
                    roles[name or ""] = {"role": role}
                except DospaError as problem:
                    problems.append(str(problem))
        if problems:
            raise DospaError.of_all(problems)
        columns = [Column.parse({"name": name} | roles.get(name, {})) for name in self.values]
        return Schema(columns=tuple(columns), has_names=self.has_names, decimal=decimal)

    def match(self, schema: Schema, request: Request, may_omit: bool) -> dict[str, str]:
        """Map the names of the schema's columns to the names that they have in this table."""
        names = [column.name for column in schema.columns]
        if self.has_names and schema.has_names:
            by_name = {folded(name): name for name in self.values if name not in names}
            found = {
                name: name if name in self.values else by_name.get(folded(name)) for name in names
            }
            if may_omit or any(found[column.name] for column in schema.used):
                return {name: here for name, here in found.items() if here}
            request.warn(f"{self.file} has other names, so its columns are taken in order")
        ignored = {self.find(word) for word in request.options.ignore_columns or ()}
        if (
            schema.label is None
            and request.labels == "optional"
            and (label := self.label(_with_label_first(self, request)))
        ):
            ignored.add(label)
        no_label = [name for name in names if name != schema.label]
        used = [column.name for column in schema.used]
        with_label = [name for name in names if name in used or name == schema.label]
        # By position, a table may have every column, or lack those that are left out or the label.
        for here, wanted in (
            (list(self.values), names),
            *(
                ([n for n in self.filled if n not in ignored], subset)
                for subset in (with_label, used)
                if ignored
            ),
            *((given, no_label) for given in (list(self.values), self.filled)),
            *((self.filled, subset) for subset in (names, with_label, used)),
        ):
            if len(here) == len(wanted):
                return dict(zip(wanted, here, strict=True))
        raise DospaError(f"{self.file} has {len(self.filled):,} columns, not {len(names):,}")


def pieces_of(file: str, tables: Iterable[RawTable], request: Request) -> Iterator[Piece]:
    """Turn consecutive slices of one table into pieces with the request's schema."""
    known, decimal = request.schema, ""
    schema = known if known and known.is_table else None
    for table in (table for table in tables if table.columns and len(table.columns[0])):
        if known and not known.has_names and {*(table.names or ())} == {*_numbered(table)}:
            by_number = dict(zip(table.names or (), table.columns, strict=True))
            table = replace(table, names=None, columns=[*map(by_number.get, _numbered(table))])
        columns, length = _Columns(file, table), len(table.columns[0])
        require_n_features(len(columns.values) - 2, file)  # less a label and an index
        if not decimal:
            marks = request.options.decimal, known and known.decimal, table.decimal
            decimal, shown = decimal_mark(list(columns.values.values()), *marks)
        schema = schema or columns.first_schema(_with_label_first(columns, request), shown)
        names = columns.match(schema, request, table.is_open_ended)
        if table.is_open_ended and request.labels != "optional":
            names |= {name: name for name in columns.values if name not in names.values()}
        elif request.group == "train" and (
            new := [n for n in columns.filled if n not in {*names.values(), *columns.unnamed}]
        ):
            request.warn(f"{file}: the column {quoted(new[0])} is new, and is left out")
        labels, label = None, names.pop(schema.label or "", None)
        if request.labels in ("inside", "only") and (label or table.is_open_ended):
            labels = Cells(columns.values[label] if label else pa.nulls(length), decimal).labels
        cells, shape, weights = {}, None, table.weights
        if weight := names.pop(schema.weight or "", None):
            weights = Cells(columns.values[weight], decimal).numbers
        elif schema.weight and request.group == "train":
            raise DospaError(f"{file} has no column {quoted(schema.weight)} with the weights")
        ignored = names.keys() & {c.name for c in schema.columns if c.role == "ignored"}
        left_out = {name: Cells(columns.values[names[name]]) for name in ignored}
        left_out = {
            name: c for name, c in left_out.items() if c.is_a("primitive") or c.is_a("string")
        }
        for name in names.keys() - ignored:
            values = columns.values[names[name]]
            if vectors.is_vector(values):
                values = vectors.to_array(values, f"{file}, column {quoted(name)}", table.place)
                shape = values.shape[1:] if values.ndim == 3 and len(schema.used) == 1 else None
                values = values if is_sparse(values) else values.reshape(length, -1)
            elif pa.types.is_binary(values.type) or pa.types.is_large_binary(values.type):
                raise DospaError(f"{file}, column {quoted(name)} holds bytes; see --ignore-columns")
            cells[name] = Cells(values, decimal)
        cells = {name: cells[name] for name in names if name in cells and request.labels != "only"}
        about = table.place, table.total, shape, table.is_open_ended, table.is_typed
        piece = Piece(
            np.empty((length, 0)), labels, *about, schema, cells, weights, decimal, left_out
        )
        yield _as_array(piece) if known and not known.is_table else piece


def _with_label_first(columns: _Columns, request: Request) -> Request:
    """With one column more than in training, the first is the label if it holds classes."""
    schema = request.schema
    width = schema and (len(schema.columns) if schema.is_table else schema.n_features)
    if width and len(columns.filled) == width + 1 and request.options.label is None:
        first = {
            class_name(word)
            for word in Cells(columns.values[columns.filled[0]]).words.words.to_pylist()
        }
        if first <= set(request.classes) and not any(
            folded(n) in LABEL_NAMES for n in columns.values
        ):
            return replace(request, options=request.options.model_copy(update={"label": "first"}))
    return request


def _as_array(piece: Piece) -> Piece:
    """A table of numbers, where the training data was an array."""
    for name, cells in piece.cells.items():
        if cells.is_a("string") and (unread := np.flatnonzero(np.isnan(cells.numbers))).size:
            words = cells.values.take(unread).fill_null("")
            if (wrong := ~is_among(words, NUMBER_GAPS)).any():
                where, word = piece.place(unread[wrong.argmax()]), words[wrong.argmax()]
                raise DospaError(f"{where}, column {quoted(name)}: {quoted(word)} is not a number")
    matrices = [cells.matrix for cells in piece.cells.values()]
    x = matrices[0] if len(matrices) == 1 else np.hstack([piece.x, *matrices])
    return replace(piece, x=x, cells={}, is_open_ended=False)
