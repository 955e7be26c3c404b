"""One column of some rows, read as numbers, as times, as categories or as text."""

import contextlib
import unicodedata
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from dospa.data.matrices import Matrix

GAPS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?")
# These may be categories, but among numbers they are gaps too.
NUMBER_GAPS = (*GAPS, "none", "unknown", "missing", "-", "--", ".", "#div/0!", "#value!", "#num!",
               "inf", "+inf", "-inf", "infinity", "+infinity", "-infinity")  # fmt: skip
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"^\d{4}[-/.]\d\d?[-/.]\d\d?([t ,].{0,30})?$"
_TIME += rf"|^(\w+,? )?(\d\d?[ -]{_MONTH}[ -]\d\d|{_MONTH}[ -](\d\d?,? )?\d{{4}}).{{0,24}}$"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"  # each letter then counts as a word


class Entries(NamedTuple):
    """The row `rows[k]` has `words[codes[k]]`, with the value `values[k]`."""

    rows: np.ndarray
    codes: np.ndarray
    words: Any
    values: np.ndarray


def matches(words: Any, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(words, pattern).to_numpy(zero_copy_only=False)


_as_array = cache(pa.array)


def is_among(words: Any, known: tuple[str, ...]) -> np.ndarray:
    return pc.is_in(pc.ascii_lower(words), _as_array(known)).to_numpy(zero_copy_only=False)


def _bytes_of(words: Any) -> np.ndarray:
    """Those of all strings in one array. Looking there first spares most slow patterns."""
    _, offsets, data = words.buffers()
    if not (len(words) and data):
        return np.zeros(0, np.uint8)
    ends = np.frombuffer(offsets, np.int32)[[words.offset, words.offset + len(words)]]
    return np.frombuffer(data, np.uint8)[slice(*ends)]


def _are_solid(words: Any) -> bool:
    """Whether all are ASCII without a space. Other bytes are negative as int8."""
    return bool(_bytes_of(words).view(np.int8).min(initial=127) > ord(" "))


def trimmed(words: Any) -> Any:
    return words if _are_solid(words) else pc.utf8_trim_whitespace(words)


def _normalized(words: Any, form: Any) -> Any:
    if _bytes_of(words).max(initial=0) < 128:
        return words
    return pa.array([unicodedata.normalize(form, word) for word in words.to_pylist()], pa.string())


def _grouped(thousands: str, decimal: str) -> str:
    return rf"^[+-]?[1-9]\d{{0,2}}([{thousands}]\d{{2,3}})*[{thousands}]\d{{3}}([{decimal}]\d*)?$"


def parse_numbers(words: Any, decimal: str) -> np.ndarray:
    """NaN for what is not a finite number. Separators of thousands, currencies and % are dropped.

    >>> parse_numbers(pa.array(["$1,200.5", "7%", "TRUE", "1,2"]), ".").tolist()
    [1200.5, 7.0, 1.0, nan]
    """
    words = pc.ascii_lower(_normalized(words, "NFKC"))
    if _bytes_of(words).tobytes().translate(None, b"0123456789e"):  # else they are plain already
        words = _in_plain_notation(words, decimal)
    words = pc.if_else(matches(words, f"^{NUMBER}$"), pc.ascii_ltrim(words, "+"), None)
    return words.cast("float64").to_numpy(zero_copy_only=False)


def _in_plain_notation(words: Any, decimal: str) -> Any:
    words = pc.replace_substring_regex(words, r"^\x{2212}|^\((.*\d.*)\)$", r"-\1")
    words = pc.replace_substring_regex(words, r"^([+-]?)\p{Sc} ?| ?[%\p{Sc}]$", r"\1")
    thousands = " '" + ("," if decimal == "." else ".")
    plain = pc.replace_substring_regex(words, f"[{thousands}]", "")
    words = pc.if_else(matches(words, _grouped(thousands, decimal)), plain, words)
    for spelling, number in ((f"[{decimal}]", "."), ("^true$", "1"), ("^false$", "0")):
        words = pc.replace_substring_regex(words, spelling, number)
    return words


def decimal_mark(columns: list[Any], given: Any, known: Any, usual: str) -> tuple[str, str | None]:
    """The decimal mark to read with, and the one that is `given` or that the cells prove, if any.

    `1,234` and `1.234` prove neither. Then the mark that is `known` from training is used.
    """
    texts = [column[:1000].drop_null() for column in columns if pa.types.is_string(column.type)]
    words, votes = pc.utf8_trim_whitespace(pa.concat_arrays([pa.array([""]), *texts])), {}
    for mark, other in (".,", ",."):
        has_mark = matches(words, rf"^\W*\d[\d{other} \x{{a0}}]*[{mark}]\d+(e[-+]\d+)?\W*$")
        votes[mark] = np.sum(has_mark & ~matches(words, _grouped(mark, other)))
    if usual == "." and votes["."]:  # any commas then separate the items of lists
        votes[","] = 0
    shown = given or (max(votes, key=votes.__getitem__) if any(votes.values()) else None)
    return shown or known or ("." if matches(words, _grouped(".", ",")).any() else usual), shown


def parse_times(words: Any, day_first: bool) -> np.ndarray:
    """Seconds since 1970, or NaN. A time with a zone is taken in UTC."""
    import pandas as pd

    order = r"\3-\2-\1" if day_first else r"\3-\1-\2"
    for spelling, iso in (
        (r"^(\d\d?/\d\d?/)([0-6]\d)( |$)", r"\120\2\3"),
        (r"^(\d\d?/\d\d?/)([7-9]\d)( |$)", r"\119\2\3"),
        (r"^(\d\d?)\.(\d\d?)\.(\d{4})", r"\3-\2-\1"),
        (r"^(\d\d?)[-/](\d\d?)[-/](\d{4})", order),
        (r"^(\d\d?)/(\pL{3})/(\d{4}):", r"\1 \2 \3 "),
        (r"^(\d{4}-\d\d)$", r"\1-01"),
        (r"^(\d\d?:\d\d)", r"1970-01-01 \1"),
    ):
        words = pc.replace_substring_regex(words, spelling, iso)
    texts = pc.if_else(matches(pc.ascii_lower(words), _TIME), words, None).to_pylist()
    found = pd.to_datetime(texts, format="mixed", errors="coerce", utc=True).tz_localize(None)
    return (found.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")


class Cells:
    """`values` is an Arrow array, or a matrix with several numbers for each row."""

    def __init__(self, values: Any, decimal: str = ".") -> None:
        self.is_matrix = not isinstance(values, pa.Array)
        self.values, self.decimal = values, decimal

    def is_a(self, kind: str) -> bool:
        return not self.is_matrix and getattr(pa.types, f"is_{kind}")(self.values.type)

    @cached_property
    def coded(self) -> Any:
        """The cells as a dictionary of texts, with the empty text for a gap."""
        values = self.values
        with contextlib.suppress(pa.ArrowInvalid):  # Arrow would write a long code as 1.2e+10
            values = values.cast("int64") if self.is_a("floating") else values
        return values.cast("string").fill_null("").dictionary_encode()

    @classmethod
    def of_coded(cls, coded: Any, decimal: str) -> "Cells":
        cells = cls(coded, decimal)
        cells.coded = coded
        return cells

    @cached_property
    def words(self) -> Entries:
        """Each cell as one word. A gap is the empty word, and pandas' `7.0` becomes `7`."""
        words, codes = (
            _normalized(trimmed(self.coded.dictionary), "NFC"),
            self.coded.indices.to_numpy(),
        )
        if ord(".") in _bytes_of(words):
            words = pc.replace_substring_regex(words, r"^(-?\d+)\.0$", r"\1")
        return Entries(np.arange(len(codes)), codes, words, np.ones(len(codes), np.float32))

    @cached_property
    def numbers(self) -> np.ndarray:
        """NaN for a cell that is not a finite number."""
        found = None
        if self.is_a("temporal") or self.is_a("map"):
            return np.full(len(self.values), np.nan)
        kind = getattr(self.values.type, "value_type", self.values.type)
        if self.decimal == "." or not pa.types.is_string(kind):
            with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                self.values[:20].cast("float64", safe=False)  # to fail early on a column of words
                found = self.values.cast("float64", safe=False).to_numpy(zero_copy_only=False)
        if found is None:
            words, found = self.words.words, np.full(len(self.words.words), np.nan)
            may_be = ~matches(words, r"[a-df-z]") | is_among(words, ("true", "false"))
            found[may_be] = parse_numbers(words.filter(may_be), self.decimal)
            found = found[self.words.codes]
        return np.where(np.isinf(found), np.nan, found)

    @property
    def first_bytes(self) -> np.ndarray:
        """Of each string, if one has any. That of a gap means nothing."""
        _, offsets, data = self.values.buffers()
        starts = np.frombuffer(offsets, np.int32)[self.values.offset :][: len(self.values)]
        return np.frombuffer(data, np.uint8).take(starts, mode="clip")

    @property
    def labels(self) -> np.ndarray:
        return np.fromiter(self.values.to_pylist(), object, len(self.values))

    @property
    def matrix(self) -> Matrix:
        return self.values if self.is_matrix else self.numbers[:, None]

    @property
    def may_be_times(self) -> bool:
        if _bytes_of(self.words.words[:200]).tobytes().isalnum():
            return False
        return bool(matches(self.words.words[:200], r"\d[-/.: ].*\d\d|^\w{3,9}[ -]\d{4}$").any())

    def times(self, day_first: bool | None) -> np.ndarray:
        """The `TIME_FIELDS` of each cell. With None, the order is the one that fits more cells."""
        orders = (False, True) if day_first is None else (day_first,)
        found = (parse_times(self.words.words, order) for order in orders)
        days = min(found, key=lambda seconds: np.isnan(seconds).sum()) / 86_400
        whole = np.floor(np.nan_to_num(days)).astype(np.int64)
        month = whole.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12 + 1
        fields = np.column_stack([days, month, (whole + 3) % 7, (days - whole) * 24])
        return np.where(np.isnan(days)[:, None], np.nan, fields)[self.words.codes]

    @property
    def is_spaced(self) -> np.ndarray:
        """Which cells have several words."""
        if _are_solid(self.words.words):
            return np.zeros(len(self.values), bool)
        return matches(self.words.words, rf"\s|{_UNSPACED}{{4}}")[self.words.codes]

    def tokens(self) -> Entries:
        """The named values, or a text's words in lower case with values that give a norm of 1."""
        if self.is_a("map"):
            starts = self.values.offsets.to_numpy()
            rows, span = (
                np.arange(len(self.values)).repeat(np.diff(starts)),
                slice(*starts[[0, -1]]),
            )
            names, values = self.values.keys[span].dictionary_encode(), self.values.items[span]
            values = np.nan_to_num(values.to_numpy(False), posinf=0, neginf=0).clip(-1e30, 1e30)
            return Entries(rows, names.indices.to_numpy(), names.dictionary, values)
        texts = pc.utf8_lower(self.words.words)
        texts = pc.replace_substring_regex(texts, f"({_UNSPACED})", r" \1 ")
        texts = pc.replace_substring_regex(texts, r"[^\pL\pN\pM\p{So}]+", " ")
        lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(texts)).take(self.words.codes)
        found, rows = lists.flatten().dictionary_encode(), lists.value_parent_indices().to_numpy()
        count = np.int64(len(found.dictionary))
        rows, codes = np.divmod(np.unique(rows * count + found.indices.to_numpy()), count)
        return Entries(rows, codes, found.dictionary, np.bincount(rows)[rows] ** -0.5)
