"""The parser gives what scikit-learn's does, to the last bit."""

import io
from decimal import Decimal

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file

from dospa.data.ingest.readers.base import ReadOptions, Request
from dospa.data.ingest.readers.formats import read_examples
from dospa.data.ingest.readers.listing import find_files
from dospa.errors import DospaError
from tests.data.files import write

pytestmark = pytest.mark.kernel


def parse(tmp_path, text):
    (file,) = find_files(write(tmp_path / "text", text))
    (piece,) = read_examples(file, None, Request(ReadOptions(), "inside"))
    piece.x.data = piece.x.data.astype("f4")  # as a store holds it
    piece.x.eliminate_zeros()
    return piece


def spellings(random):
    values = random.normal(size=500) * 10.0 ** random.integers(-50, 29, 500)
    for form in ("{:.3g}", "{:.9g}", "{!r}", "{:+.25E}", "{:.30f}"):
        yield from map(form.format, values.tolist())
    # Halfway between two float32, and a little to either side.
    for low in random.uniform(0, 9, 200).astype(np.float32):
        middle = (Decimal(float(low)) + Decimal(float(np.nextafter(low, np.float32(10))))) / 2
        yield from (str(middle + Decimal(step)) for step in ("0", "1e-15", "-1e-15"))
    yield from ("0", "-0.0", ".5", "5.", "007", "1e-400", "16777217", "1" + "0" * 29, "1e+0")


def test_every_spelling_of_a_number(tmp_path):
    random = np.random.default_rng(0)
    lines = []
    for values in np.array_split(list(spellings(random)), 700):
        indices = np.sort(random.choice(2**24, len(values), replace=False)) + 1
        blank = random.choice([" ", "\t", "  "])
        entries = (f"{index}:{value}" for index, value in zip(indices, values, strict=True))
        lines.append(
            blank.join(["1", "qid:3", *entries]) + random.choice(["", " ", " # 1:2", "\n"])
        )
    text = "\n".join(lines) + "\n"
    expected = load_svmlight_file(io.BytesIO(text.encode()), zero_based=False)[0].astype("f4")
    assert (parse(tmp_path, text).x != expected).nnz == 0


def test_damaged_lines_are_refused_or_read_as_scikit_learn_reads_them(tmp_path):
    random, refused = np.random.default_rng(0), 0
    for _ in range(300):
        line = list("2:0.5 10:-3e1 11:7")
        for place in random.integers(len(line), size=2):
            line[place] = random.choice(list("0123456789.:e-+qx#"))
        text = f"1 1:1\n2 {''.join(line)}\n"
        try:
            found = parse(tmp_path, text).x
        except DospaError as error:
            refused += "line 2" in str(error)
            continue
        expected = load_svmlight_file(
            io.BytesIO(text.encode()), zero_based=False, n_features=10**8
        )[0]
        expected = expected.astype("f4")
        expected.eliminate_zeros()
        assert (found.indices.tolist(), found.data.tolist()) == (
            expected.indices.tolist(),
            expected.data.tolist(),
        )
    assert 100 < refused < 290
