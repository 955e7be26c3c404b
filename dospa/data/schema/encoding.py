"""From cells to features, as a schema says. Imports, predictions and estimators all come here."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from dospa.data.hashes import hashes
from dospa.data.matrices import Matrix, converted, csr, is_sparse
from dospa.data.schema.cells import GAPS, Cells, is_among
from dospa.data.schema.columns import Column, Schema
from dospa.display import quoted


def indices_among(values: tuple[str, ...], words: Any) -> np.ndarray:
    """The index of each word, or -1, even if pandas has read `02134` as 2134 or `None` as a gap."""
    known, gap = pa.array(values, pa.string()), "" if "" in values else "None"
    indices = pc.index_in(words, known)
    if indices.null_count:
        as_gaps = pc.index_in(pc.if_else(is_among(words, GAPS), gap, words), known)
        as_numbers = pc.index_in(words, pc.replace_substring_regex(known, r"^0+(\d+)$", r"\1"))
        indices = pc.coalesce(indices, as_gaps, as_numbers, -1)
    return indices.to_numpy()


def unknown_words(column: Column, words: Any) -> str | None:
    """A warning, if some of these words of the column have no feature."""
    if column.values and not column.hashed:
        words = pa.array(words, pa.string())
        if len(unknown := words.filter(indices_among(column.values, words) < 0)):
            word = quoted(unknown[0])
            return (
                f"the column {column.name!r} has new words, such as {word}, which have no feature"
            )
    return None


def hash_of_unused(schema: Schema, table: dict[str, Cells]) -> int:
    """Of the cells that get no feature, such as IDs. They tell files apart that else look alike."""
    total = 0
    for column in (column for column in schema.columns if column.name in table):
        cells, is_left_out = table[column.name], column.role == "ignored"
        if (is_left_out and column.note != "no name") or column.indicators:
            _, codes, words, _ = cells.words
            is_unused = is_left_out | (indices_among(column.indicators, words) < 0)
            total += int((hashes(words) * is_unused)[codes].sum())
    return total


def hashed_features(schema: Schema, column: Column, words: Any) -> np.ndarray:
    return schema.first_hash_of(column) + (hashes(words) % column.hashed).astype(np.int32)


def _numbers(column: Column, cells: Cells, first: int) -> tuple[Matrix, np.ndarray]:
    """The column's numbers with their gaps filled, and where the flagged gaps are."""
    x = cells.times(column.day_first) if column.role == "time" else cells.matrix
    if is_sparse(x):  # it may be narrower than the schema, or wider
        x = converted(x, column.width, np.float32, not column.fill)
    if is_sparse(x) or x.dtype.kind != "f":
        return x, np.zeros((x.shape[0], len(column.flagged)), bool)
    is_gap, fill = ~np.isfinite(x), column.fill
    fill = fill[first : first + x.shape[1]] if len(fill) > x.shape[1] else fill
    # Adding zero turns -0.0 into 0.0, which is all that a sparse file can say.
    x = np.where(is_gap, fill or np.nan, x).astype(np.float32) + np.float32(0)
    return x, is_gap[:, column.flagged]


def encode(
    schema: Schema, table: dict[str, Cells], length: int, dtype: Any, sparse: bool
) -> Matrix:
    """The features of `length` rows. A column that the table lacks is all gaps."""
    numbers, flags, entries = [np.empty((length, 0), dtype)], list[np.ndarray](), list[Any]()
    first_number, first_indicator = 0, schema.n_numbers
    for column in schema.used:
        cells = table.get(column.name) or Cells(pa.nulls(length, pa.string()))
        if column.role in ("number", "time"):
            x, is_gap = _numbers(column, cells, first_number)
            numbers, flags = [*numbers, x], [*flags, is_gap]
        else:
            found = cells.words if column.role == "category" else cells.tokens()
            rows, codes, words, values = found
            if column.hashed:
                words = pc.if_else(is_among(words, GAPS), "", words) if not column.values else words
                features = hashed_features(schema, column, words)
            else:
                features = indices_among(column.values, words)
                start = first_number if column.width else first_indicator
                features = np.where(features < 0, -1, start + features)
            features = features.astype(np.int32).take(codes)
            known = slice(None) if features.min(initial=0) >= 0 else features >= 0
            entries.append((values[known], rows[known], features[known]))
            numbers += [np.zeros((length, column.width), dtype)]
        first_number += numbers[-1].shape[1]
        first_indicator += len(column.indicators)
    if any(flag.size for flag in flags):
        rows, flag = np.hstack(flags).nonzero()
        entries.append((np.ones(len(rows)), rows, first_indicator + flag))
    return _assembled(numbers, entries, (length, schema.n_features), dtype, sparse)


def _entries_of(x: Matrix) -> tuple[np.ndarray, ...]:
    """The values that are not zero, with their rows and their features."""
    if is_sparse(x):
        return x.data, np.arange(x.shape[0]).repeat(np.diff(x.indptr)), x.indices
    at = np.flatnonzero(x != 0).astype(np.int32 if x.size < 2**31 else np.int64)
    return x.take(at), *np.divmod(at, max(1, x.shape[1]))


def _assembled(
    numbers: list[Matrix], entries: list[Any], shape: Any, dtype: Any, sparse: bool
) -> Matrix:
    matrices = [x for x in numbers if x.shape[1]] or numbers[:1]
    if len(matrices) > 1 and any(map(is_sparse, matrices)):
        from scipy.sparse import hstack

        matrices = [hstack(list(map(csr, matrices)), format="csr")]
    x = np.hstack(matrices) if len(matrices) > 1 else matrices[0]
    if entries:
        # In the order of their features, the entries of a row mostly need no sorting.
        entries = sorted((e for e in entries if len(e[2])), key=lambda entry: entry[2][0])
        values, rows, features = zip(_entries_of(x[:, : shape[1]]), *entries, strict=True)
        join = partial(np.concatenate, casting="unsafe")
        indices = join(rows, dtype=np.int32), join(features, dtype=np.int32)
        x = csr((join(values, dtype=dtype), indices), shape=shape)
    x = converted(x, shape[1], dtype, sparse or bool(entries))
    if is_sparse(x) and not x.data.all():
        x = x.copy()
        x.eliminate_zeros()
    return converted(x, shape[1], dtype, sparse)
