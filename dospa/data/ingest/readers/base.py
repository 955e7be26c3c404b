"""What a reader is told, and what it yields."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from dospa.data.matrices import Matrix
from dospa.data.schema.columns import Schema
from dospa.data.source import MAX_FEATURES, MAX_SPARSE_FEATURES, Group
from dospa.errors import DospaError
from dospa.progress import Event, Progress, ignore
from dospa.settings import Settings

PIECE_VALUES = 2**20
_MAX_PIECE_ROWS = 2**14
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def _names(value: Any) -> Any:
    items = value.split(",") if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        return value
    return [name for item in items if (name := str(item).strip())]


def _column(value: Any) -> str:
    if np.ndim(value):
        raise DospaError("this names a column; labels that are kept apart go in train_labels")
    return str(value)


def _delimiter(value: str) -> str:
    value = _DELIMITER_NAMES.get(value, value)
    if len(value) != 1 or value in '"\r\n':
        raise DospaError("expected one character, 'tab' or 'space'")
    return value


def _encoding(value: str) -> str:
    try:
        "".encode(value)
    except LookupError:
        raise DospaError(f"{value!r} is not a text encoding") from None
    return value


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]


class ReadOptions(Settings):
    """How to read a file, where its content does not say. `ImportRecipe` describes every key."""

    label: Annotated[str, BeforeValidator(_column)] | None = None
    weight: Annotated[str, BeforeValidator(_column)] | None = None
    ignore_columns: Names | None = None
    words: Names = ()
    numbers: Names = ()
    text: Names = ()
    header: bool | None = None
    skip_rows: Annotated[int, Field(ge=0, le=10**6)] = 0
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8-sig"
    zero_based: bool | None = None
    sheet: str | None = None
    arrays: Annotated[Names, Field(min_length=1, max_length=2)] | None = None


@dataclass(frozen=True)
class Request:
    options: ReadOptions
    # Whether the file has labels beside its features, has none, may have some, or has only labels.
    labels: Literal["inside", "apart", "optional", "only"]
    group: Group = "train"
    n_features: int | None = None  # if it is known
    classes: tuple[str, ...] = ()  # those of a model that is to be applied
    progress: Progress = ignore
    schema: Schema | None = None  # of the training data, as far as it is known

    def warn(self, text: str) -> None:
        """Send a warning as an event, since a reader may run on a worker. See `progress.relay`."""
        self.progress(Event(text, is_warning=True))


@dataclass(frozen=True)
class Piece:
    """Consecutive examples as a file has them, not yet checked."""

    x: Matrix  # it has no columns for a table, which uses `cells`, or for a file of labels
    labels: np.ndarray | None
    place: Callable[[int], object]  # where a row is in its file, for messages
    total: int | None = None  # the examples in the whole file, if it says
    image_shape: tuple[int, int] | None = None
    is_open_ended: bool = False  # whether rows may omit features, as in LIBSVM and JSON Lines
    is_typed: bool = True  # whether the format tells the text "1" from the number
    schema: Schema | None = None
    cells: dict[str, Any] = field(default_factory=dict)  # the `Cells` of the schema's columns
    weights: np.ndarray | None = None  # NaN for one that is not a number
    decimal: str = "."  # the mark in its labels
    left_out: dict[str, Any] = field(default_factory=dict)  # the `Cells` of ignored columns

    def __len__(self) -> int:
        return self.x.shape[0]


@dataclass(frozen=True)
class RawTable:
    """Consecutive rows of a table, as Arrow's arrays. The other fields are as in a `Piece`."""

    names: list[str] | None
    columns: list[Any]
    place: Callable[[int], object]
    total: int | None = None
    is_open_ended: bool = False
    is_typed: bool = True
    decimal: str = "."  # unless the cells show otherwise
    weights: np.ndarray | None = None  # if the format has a place for them


def rows_per_piece(width: int) -> int:
    return max(1, min(_MAX_PIECE_ROWS, PIECE_VALUES // max(width, 1)))


def counted_from(name: str, first: int) -> Callable[[int], str]:
    return lambda row: f"{name}, example {first + row + 1:,}"


def require_n_features(width: int, where: object, sparse: bool = False) -> None:
    if width > (limit := MAX_SPARSE_FEATURES if sparse else MAX_FEATURES):
        advice = "hash them to fewer" if sparse else "give wider data as LIBSVM or SciPy's CSR"
        raise DospaError(
            f"{where}: {width:,} features are more than the limit, {limit:,}; {advice}"
        )
