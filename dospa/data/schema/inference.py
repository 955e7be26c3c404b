"""From the profiles of the whole training set's columns to its schema."""

import re
from typing import Any, NamedTuple

import numpy as np

from dospa.data.schema.cells import NUMBER_GAPS
from dospa.data.schema.columns import MOST_TABLE_NUMBERS, TIME_FIELDS, Column, Role, Schema
from dospa.data.schema.profile import MAX_CATEGORIES, Profile
from dospa.display import quoted

_CODE_NAMES = ("id", "zip", "zipcode", "postcode")
# These also name quantities, so the values must look like codes too.
_LIKELY_CODE_NAMES = ("code",)
_LIKELY_ID_NAMES = ("index", "idx", "key", "row", "no", "nr", "number")
_FEW = 8  # fewer rows, or fewer different numbers, are too little evidence
_WORDS_SHOWN, _MOST_HASHED = 3000, 2**18


class Options(NamedTuple):
    """What an import's recipe says about the schema."""

    keeps_ids: bool
    day_first: bool | None
    missing: str | None


def _has_name(column: Column, names: tuple[str, ...]) -> bool:
    """Whether the name ends in one of these words, as `PassengerId` does, or starts with `ID`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", column.name) or [""]
    return words[-1].lower() in names or words[0].lower() == "id"


def _are_numbers_with_strays(profile: Profile, present: int) -> bool:
    """Whether the words in a column of numbers are rare or alike enough to be taken for gaps."""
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
    """Make a column of numbers or times, with the values that fill its gaps."""
    key, width, count = "numbers", profile.width, profile.counts
    if is_time := found["role"] == "time":
        shown = None if count["day"] == count["month"] else count["day"] > count["month"]
        found["day_first"] = shown if options.day_first is None else options.day_first
        key, width = "day" if found["day_first"] else "month", len(TIME_FIELDS)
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
    """`first` has the columns of the first rows, and the roles that flags and names give."""
    columns = {column.name: column for column in first.columns}
    for k, (name, profile) in enumerate(profiles.items()):
        column = columns.get(name, Column(name=name))
        role, note = column.role, ""
        if "role" not in column.model_fields_set:
            role, note = _role(column, profile, k == 0, first.has_names)
        if note == "an ID" and options.keeps_ids:
            role, note = "category" if profile.counts["strays"] else "number", ""
        columns[name] = _column(name, role, note, profile, options)
    # All hashed columns together get at most twice the features of one.
    size = 2 * _MOST_HASHED // max(1, sum(c.hashed > 0 for c in columns.values()))
    shared = [c.model_copy(update={"hashed": min(c.hashed, size)}) for c in columns.values()]
    return Schema(columns=tuple(shared), has_names=first.has_names, decimal=first.decimal)


def infer_kind(schema: Schema, shape: tuple[int, int] | None, dtype: str, is_sparse: bool) -> str:
    """The kind of data, which chooses a run's defaults."""
    are_bytes = dtype == "uint8" and schema.n_features == schema.n_numbers >= 256 and not is_sparse
    if are_bytes or (shape and max(shape) <= 2 * min(shape)):
        return "images"
    # Only the columns of a table have categories, or values to fill gaps with.
    has_cells = any(c.role == "category" or (c.fill and c.role != "features") for c in schema.used)
    return "table" if has_cells or 0 < schema.n_numbers <= MOST_TABLE_NUMBERS else "sparse"
