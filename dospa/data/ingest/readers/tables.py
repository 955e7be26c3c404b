"""From Arrow's batches of rows to pieces. Text tables, Parquet and frames all pass through here."""

import io
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from dospa.data.ingest.labels import clean_text, is_number
from dospa.data.ingest.readers.base import Piece, Request, quoted, require_n_features
from dospa.data.ingest.readers.cells import NotANumberError, parse_numbers
from dospa.data.ingest.readers.columns import Table
from dospa.data.matrices import Matrix, csr, is_sparse
from dospa.errors import DospaError

Places = Callable[[int], object]


class Converter:
    """Settles the roles of a table's columns once, and then converts its batches."""

    def __init__(self, table: Table, request: Request) -> None:
        self._table, self._decimal = table, request.layout.decimal
        self._roles = table.roles(request)
        self._image_shape: tuple[int, int] | None = None

    def piece(self, columns: list[Any], place: Places, total: int | None = None) -> Piece:
        label, numbers, words, described = self._roles
        x = np.empty((len(columns[0]), 0))
        if numbers:
            x = self._numbers([columns[k] for k in numbers], place)
        labels = None if label is None else np.array(self._labels(columns[label]), object)
        shape = self._image_shape if len(numbers) == 1 and not words else None
        return Piece(
            x, labels, place, total, shape, described, tuple(_words(columns[k]) for k in words)
        )

    def _labels(self, column: Any) -> list[Any]:
        labels = column.to_pylist()
        if _is_text(column):
            clean = {text: text and text.strip() for text in set(labels)}
            if self._decimal == ",":
                pointed = {text: own.replace(",", ".") for text, own in clean.items() if own}
                clean |= {text: own for text, own in pointed.items() if is_number(own)}
            return list(map(clean.get, labels))
        return labels

    def _numbers(self, columns: list[Any], place: Places) -> Matrix:
        if all(map(_is_text, columns)):  # one call for all, as a table may have thousands
            return self._parse(columns, self._roles.numbers, place)
        parts = list(map(self._column, columns, self._roles.numbers, [place] * len(columns)))
        sparse = any(map(is_sparse, parts))
        require_n_features(sum(part.shape[1] for part in parts), self._table.name, sparse)
        if sparse:
            from scipy.sparse import hstack

            return hstack(list(map(csr, parts)), format="csr")
        return np.hstack(parts)

    def _parse(self, columns: list[Any], numbers: list[int], place: Places) -> np.ndarray:
        import pyarrow

        cells = pyarrow.concat_arrays([column.cast("string") for column in columns])
        try:
            return parse_numbers(cells, self._decimal).reshape(len(columns), -1).T
        except NotANumberError as error:
            cell = cells[error.args[0]].as_py()
            column, row = divmod(error.args[0], len(columns[0]))
        advice = "see --label, --ignore-columns, --words and --header"
        if self._decimal == "." and is_number(cell.strip().replace(".", "").replace(",", ".")):
            advice = "for a decimal comma, pass --decimal , (separators of thousands must go)"
        where = f"{place(row)}, {self._table.title(numbers[column])}"
        raise DospaError(f"{where}: {quoted(cell.strip())} is not a number; {advice}")

    def _column(self, values: Any, number: int, place: Places) -> Matrix:
        """A column of numbers, of equally long lists, of images or of Spark's vectors."""
        from pyarrow import types

        what, shape = f"{self._table.name}: {self._table.title(number)}", [len(values)]
        values = values.dictionary_decode() if types.is_dictionary(values.type) else values
        fields = {field.name for field in values.type} if types.is_struct(values.type) else set()
        if _is_text(values) or types.is_null(values.type):
            return self._parse([values], [number], place)
        if "bytes" in fields:
            return self._images(values.field("bytes").to_pylist(), place)
        if fields == {"type", "size", "indices", "values"}:
            return _spark_vectors(values, what)
        while hasattr(values, "value_lengths"):
            lengths = values.value_lengths().unique().to_pylist()
            if len(lengths) != 1 or not lengths[0]:
                raise DospaError(f"{what} has lists that differ in length")
            values, shape = values.flatten(), [*shape, lengths[0]]
        kinds = types.is_integer, types.is_floating, types.is_boolean, types.is_decimal
        if not any(is_kind(values.type) for is_kind in kinds):
            raise DospaError(
                f"{what} holds {values.type}, not numbers; see --label and --ignore-columns"
            )
        numbers = values.to_numpy(zero_copy_only=False)
        numbers = numbers.astype(float) if numbers.dtype == object else numbers  # a null is NaN
        return numbers.reshape(shape[0], math.prod(shape[1:]))

    def _images(self, files: list[bytes | None], place: Places) -> np.ndarray:
        """Hugging Face keeps each image as the bytes of a file."""
        from PIL import Image

        images: list[np.ndarray] = []
        for row, content in enumerate(files):
            try:
                image = Image.open(
                    io.BytesIO(content or b""), formats=("PNG", "JPEG", "BMP", "WEBP")
                )
                require_n_features(image.width * image.height, place(row))
                images.append(np.asarray(image.convert({"P": "RGB", "1": "L"}.get(image.mode))))
            except (OSError, SyntaxError, Image.DecompressionBombError):
                raise DospaError(f"{place(row)} has no PNG, JPEG, BMP or WebP image") from None
            if images[-1].shape != images[0].shape:
                raise DospaError(
                    f"{place(row)} is an image of {images[-1].shape}, not {images[0].shape}"
                )
        self._image_shape = (image.height, image.width) if images[0].ndim == 2 else None
        return np.stack(images).reshape(len(images), -1)


def _is_text(column: Any) -> bool:
    return str(column.type) in ("string", "large_string", "string_view")


def _words(column: Any) -> list[str]:
    """A missing value is the empty word. With one of those, pandas writes the code 7 as 7.0."""
    cells = column.cast("string").to_pylist()
    clean = {cell: re.sub(r"^(\d+)\.0$", r"\1", clean_text(cell)) for cell in set(cells)}
    return [clean[cell] for cell in cells]


def _spark_vectors(vectors: Any, what: str) -> Matrix:
    """Spark ML stores each row densely or sparsely, whichever is smaller."""
    kinds, sizes, indices, values = map(vectors.field, ("type", "size", "indices", "values"))
    is_dense = kinds.to_numpy(zero_copy_only=False) == 1
    counts = values.value_lengths().fill_null(0).to_numpy()
    widths = np.unique(np.where(is_dense, counts, sizes.fill_null(0).to_numpy()))
    if vectors.null_count or len(widths) != 1:
        raise DospaError(f"{what} has vectors that are missing or differ in length")
    require_n_features(int(widths[0]), what, sparse=True)
    rows = np.repeat(np.arange(len(counts)), counts)
    places = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    try:
        places[~is_dense[rows]] = indices.filter(~is_dense).flatten().to_numpy()
        return csr((values.flatten().to_numpy(), (rows, places)), shape=(len(counts), widths[0]))
    except ValueError as error:
        raise DospaError(f"{what} has a damaged vector: {error}") from None
