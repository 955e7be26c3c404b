"""Validated settings: the base of specs, recipes, profiles and learner options."""

import difflib
import os
import tomllib
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from dospa.errors import DospaError

PathLike = str | os.PathLike[str]  # a path or a URL
MAX_EXAMPLES = 10**12
_SUFFIXES = {"k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}


def parse_count(value: object) -> int:
    """A whole number written as `1800000`, `1.8M` or `1e8`."""
    text = str(value).strip().lower()
    factor = _SUFFIXES.get(text[-1:], 1)
    try:
        number = Decimal(text[:-1] if factor > 1 else text)
        valid = 0 <= number <= MAX_EXAMPLES // factor and number * factor % 1 == 0
    except InvalidOperation:
        valid = False
    if not valid:
        raise DospaError(f"{value!r} is not a count such as 1800000, 1.8M or 1e8 (at most 1e12)")
    return int(number * factor)


def format_count(count: int) -> str:
    """A short, rounded form for people: 1.8M."""
    for suffix, factor in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= factor * 0.9995:
            return f"{count / factor:.3g}{suffix}"
    return str(count)


Count = Annotated[int, pydantic.BeforeValidator(parse_count), pydantic.Field(gt=0)]
Location = Annotated[
    str,
    pydantic.BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v),
    pydantic.Field(min_length=1),
]
Seed = Annotated[int, pydantic.Field(ge=0, lt=2**32)]


class Settings(pydantic.BaseModel):
    """Immutable, and strict about unknown keys."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True
    )

    def __init__(self, /, **values: Any) -> None:
        """Validate, with the first problem as one plain message."""
        self.require_keys(values)
        try:
            super().__init__(**values)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            cause = problem.get("ctx", {}).get("error") or problem["msg"].lower()
            key = ".".join(map(str, problem["loc"]))
            raise DospaError(f"{key}: {cause}" if key else str(cause)) from None

    @classmethod
    def require_keys(cls, keys: Iterable[str]) -> None:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in keys:
            if key not in known:
                raise DospaError(f"unknown key {key!r}{suggest(key, known)}")

    @classmethod
    def parse(cls, values: dict[str, Any], where: str = "") -> Self:
        """As the constructor, with messages that start by saying where the values are from."""
        try:
            return cls(**values)
        except DospaError as error:
            raise DospaError(f"{where}: {error}" if where else str(error)) from None

    @classmethod
    def load(cls, base: Self | PathLike | None = None, **overrides: Any) -> Self:
        """Start from settings or a TOML file. Overrides that are not None replace its keys.

        An override such as `evaluation.shortest` replaces one key of a table.
        """
        if isinstance(base, Settings):
            values, where = base.model_dump(by_alias=True, exclude_unset=True), ""
        else:
            values, where = (read_toml(base), os.fspath(base)) if base else ({}, "")
        given = {key: value for key, value in overrides.items() if value is not None}
        if where:  # check the file's keys alone, so that only their errors name the file
            cls.parse({key: value for key, value in values.items() if key not in given}, where)
        for key in sorted(given):
            values = _with_key(values, key, given[key])
        return cls(**values)


def _with_key(table: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    outer, _, inner = key.partition(".")
    return table | {outer: _with_key(as_table(table.get(outer)), inner, value) if inner else value}


def as_table(value: Any) -> dict[str, Any]:
    """A bare word such as `"pca"` is short for `{"kind": "pca"}`."""
    if isinstance(value, Settings):
        return value.model_dump()
    return dict(value or {}) if isinstance(value, dict | None) else {"kind": value}


def read_toml(path: PathLike) -> dict[str, Any]:
    try:
        if not (keys := tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))):
            raise DospaError(f"{path} is empty: it has no keys")
        return keys
    except OSError as error:
        raise DospaError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise DospaError(f"{path} is not UTF-8 text, which TOML requires") from None
    except tomllib.TOMLDecodeError as error:
        raise DospaError(f"{path} is not valid TOML: {error}") from None


def suggest(word: str, known: list[str]) -> str:
    """The tail of a message about an unknown word."""
    close = difflib.get_close_matches(str(word), known, n=1)
    return f"; did you mean {close[0]!r}?" if close else f"; known: {', '.join(known)}"
