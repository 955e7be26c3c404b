"""From the profiles of the whole training set's columns to its schema."""

import re
from typing import Any, Protocol

import numpy as np

from dospa.data.schema.cells import NUMBER_GAPS
from dospa.data.schema.columns import TIME_PARTS, Column, Role, Schema
from dospa.data.schema.profile import MAX_CATEGORIES, Profile
from dospa.display import quoted

_CODE_NAMES = ("id", "zip", "zipcode", "postcode")
# These also name quantities, so the values must look like codes too.
_LIKELY_CODE_NAMES, _LIKELY_ID_NAMES = (
    ("code",),
    ("index", "idx", "key", "row", "no", "nr", "number"),
)
_FEW = 8  # fewer rows than this say little, and so do fewer different numbers
_WORDS_SHOWN, _MOST_HASHED = 3000, 2**18


class Options(Protocol):
    """The keys of an import's recipe that have a say."""

    @property
    def ignore_columns(self) -> tuple[str, ...] | None: ...
    @property
    def day_first(self) -> bool | None: ...
    @property
    def missing(self) -> str | None: ...


def _has_name(column: Column, names: tuple[str, ...]) -> bool:
    """By its first or last word, as in `PassengerId` or `ID_customer`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", column.name) or [""]
    return words[-1].lower() in names or words[0].lower() == "id"


def _are_numbers_with_strays(profile: Profile, present: int) -> bool:
    """One word may stand for any gap. Several, in many cells, are categories beside the numbers."""
    words = sum(word.lower() not in NUMBER_GAPS for word in profile.unread)
    numbers, is_rare = profile.distinct - words, profile.counts["strays"] <= 0.02 * present
    return numbers >= _FEW and (is_rare or words == 1 or (words <= 5 and numbers > 100))


def _role(column: Column, profile: Profile, is_first: bool, has_names: bool) -> tuple[Role, str]:
    """The role, and for a column that is left out the reason."""
    count, distinct = profile.counts, profile.distinct
    present = count["rows"] - count["gaps"]
    if count["matrices"] or count["named"]:
        return "features" if count["named"] else "number", ""
    if not present:
        return ("category", "") if profile.unread else ("ignored", "empty")
    if max(count["month"], count["day"]) >= 0.95 * present:
        return "time", ""
    differs = present >= _FEW and distinct >= 0.9 * present
    if count["strays"] and not _are_numbers_with_strays(profile, present):
        is_long = count["tokens"] >= 3 * present and distinct > 30
        is_varied = is_long or distinct > min(MAX_CATEGORIES, max(_FEW, present / 2))
        if is_varied and count["spaced"] >= 0.3 * present:
            return "text", ""
        return ("ignored", "an ID") if differs else ("category", "")
    if count["fractions"]:
        return "number", ""
    span, digits = profile.high - profile.low + 1, len(f"{profile.high:.0f}")
    has_one_length = len(f"{profile.low:.0f}") == digits
    is_code = count["codes"] or count["declared"] or _has_name(column, _CODE_NAMES)
    is_code = is_code or (has_one_length and _has_name(column, _LIKELY_CODE_NAMES))
    is_id = is_first and (span == present or (not has_names and profile.low >= 10_000))
    is_id |= (has_one_length or span <= 2 * present) and _has_name(column, _LIKELY_ID_NAMES)
    if differs and (is_id or is_code or (has_one_length and digits > 18)):
        return "ignored", "an ID"
    return "category" if is_code else "number", ""


def _with_fill(found: dict[str, Any], profile: Profile, options: Options) -> Column:
    """A column of numbers or times."""
    key, width, count = "numbers", profile.width, profile.counts
    if is_time := found["role"] == "time":
        shown = None if count["day"] == count["month"] else count["day"] > count["month"]
        found["day_first"] = shown if options.day_first is None else options.day_first
        key, width = "day" if found["day_first"] else "month", len(TIME_PARTS)
    if count["sparse"] or key not in profile.sums:
        return Column(**found, width=width)
    total, known = profile.sums[key]
    means = (total / np.maximum(known, 1)).astype(np.float32)
    found["fill"] = [0] if options.missing == "zero" else [float(str(mean)) for mean in means]
    if (gaps := (count["rows"] - known)[: 1 if is_time else None]).any():
        spelled = [profile.first[key].value] if is_time and key in profile.first else []
        found["gaps"] = spelled if is_time else sorted(profile.unread)
        found["note"] = f"{gaps.sum():,.0f} gap{'s' * int(gaps.sum() > 1)}"
        found["note"] += f", such as {quoted(found['gaps'][0])}" if found["gaps"] else ""
        found["flagged"] = np.flatnonzero(gaps).tolist() if options.missing is None else ()
    return Column(**found, width=width)


def _column(name: str, role: Role, note: str, profile: Profile, options: Options) -> Column:
    found: dict[str, Any] = {"name": name, "role": role, "note": note}
    common = sorted(filter(None, profile.words), key=lambda word: (-profile.words[word], word))
    if role == "category":
        hashed = _MOST_HASHED * (profile.values is None)
        return Column(**found, width=0, values=(*sorted(profile.values or ()),), hashed=hashed)
    if role == "text" or (role == "features" and len(common) > MAX_CATEGORIES):
        return Column(**found, width=0, values=tuple(common[:_WORDS_SHOWN]), hashed=_MOST_HASHED)
    if role == "features":
        return Column(**found, width=len(common), values=tuple(sorted(common)), fill=(0,))
    return Column(**found) if role == "ignored" else _with_fill(found, profile, options)


def infer_schema(first: Schema, profiles: dict[str, Profile], options: Options) -> Schema:
    """`first` has the columns of the first rows, and the roles that flags and names settle."""
    columns = {column.name: column for column in first.columns}
    for k, (name, profile) in enumerate(profiles.items()):
        column = columns.get(name, Column(name=name))
        role, note = column.role, ""
        if "role" not in column.model_fields_set:
            role, note = _role(column, profile, k == 0, first.has_names)
        if note == "an ID" and options.ignore_columns == ():
            role, note = "category" if profile.counts["strays"] else "number", ""
        columns[name] = _column(name, role, note, profile, options)
    # Three or more hashed columns share as many features as two have.
    size = 2 * _MOST_HASHED // max(1, sum(own.hashed > 0 for own in columns.values()))
    shared = [own.model_copy(update={"hashed": min(own.hashed, size)}) for own in columns.values()]
    return Schema(columns=tuple(shared), has_names=first.has_names, decimal=first.decimal)


def infer_kind(schema: Schema, shape: tuple[int, int] | None, dtype: str, is_sparse: bool) -> str:
    """What a run's defaults take the data for."""
    are_bytes = dtype == "uint8" and schema.n_features == schema.n_numbers >= 256 and not is_sparse
    if are_bytes or (shape and max(shape) <= 2 * min(shape)):
        return "images"
    # Sparse rows have no value for gaps.
    has_cells = any(c.role == "category" or (c.fill and c.role != "features") for c in schema.used)
    return "table" if has_cells or 0 < schema.n_numbers <= 200 else "sparse"
