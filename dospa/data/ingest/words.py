"""Columns of words as indicator features: one for each word that the training data has."""

from collections.abc import Sequence

import numpy as np

from dospa.data.columns import Columns
from dospa.data.matrices import Matrix, csr
from dospa.errors import DospaError

MAX_WORDS, _LONGEST_WORD = 100_000, 200
NO_FEATURE = -1


def require_few_words(words: Sequence[str] | dict[str, int], title: str, where: str) -> None:
    if len(words) > MAX_WORDS:
        raise DospaError(
            f"{where}: {title} has more than {MAX_WORDS:,} different words; see --ignore-columns"
        )


def number_words(cells: list[str], codes: dict[str, int], title: str, where: str) -> np.ndarray:
    """Each cell's code. New words join `codes`."""
    for word in dict.fromkeys(cells):
        if len(word) > _LONGEST_WORD:
            raise DospaError(
                f"{where}: {title} has texts of over {_LONGEST_WORD} characters, which are no"
                " categories; leave it out with --ignore-columns, or hash it to sparse features"
            )
        codes.setdefault(word, len(codes))
    require_few_words(codes, title, where)
    return np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells))


class Indicators:
    """Numbers the words of all columns, column after column."""

    def __init__(self, columns: Columns | None) -> None:
        self._places: list[dict[str, int]] = []
        self.count = 0
        for words in columns.words.values() if columns else ():
            self._places.append({word: self.count + k for k, word in enumerate(words)})
            self.count += len(words)

    def places_of(self, words: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """For some words of each column, their places among the indicators, or `NO_FEATURE`."""
        both = zip(self._places, words, strict=True)
        return [np.array([own.get(w, NO_FEATURE) for w in some], np.int32) for own, some in both]


def with_indicators(numbers: Matrix, places: Sequence[np.ndarray], count: int) -> Matrix:
    """The numbers and then `count` indicators, as a sparse matrix."""
    from scipy.sparse import hstack

    by_row = np.column_stack(places)
    is_known = by_row != NO_FEATURE
    indptr = np.append(0, is_known.sum(axis=1).cumsum())
    ones = np.ones(indptr[-1], numbers.dtype)
    indicators = csr((ones, by_row[is_known], indptr), shape=(len(by_row), count))
    return hstack([csr(numbers), indicators], format="csr")
