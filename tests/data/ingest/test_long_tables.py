"""A text table of many blocks, which are joined, read ahead, and saved in coded form."""

import numpy as np
import pytest

import dospa
from dospa.data.ingest.readers.input_file import InputFile
from tests.data.files import stored, write

ROWS = 3000


@pytest.fixture
def small_blocks(monkeypatch):
    return lambda: monkeypatch.setattr(InputFile.blocks, "__defaults__", (2000,))


def lines():
    """Most blocks are plain. Some have a cell of two lines, and the last have a word for gaps."""
    random = np.random.default_rng(0)
    for k in range(ROWS):
        size = "lost" if k > 2700 and k % 2 else f"{random.normal():.3f}".replace(".", ",")
        colour = '"dark\nred"' if k % 700 == 699 else random.choice(["red", " blue ", "grün", ""])
        yield f"{size};{colour};{random.integers(3)};{'ab'[k % 2]}\n"


def test_the_store_is_that_of_one_block(tmp_path, small_blocks):
    file = write(tmp_path / "table.csv", "".join(["size;colour;code;label\n", *lines()]))
    whole = dospa.import_data(tmp_path / "whole", file, test_share=0)
    small_blocks()
    x, labels = stored(store := dospa.import_data(tmp_path / "blocks", file, test_share=0))
    np.testing.assert_array_equal(x, stored(whole)[0])
    assert labels == ["a", "b"] * (ROWS // 2)
    assert dospa.inspect(store)["columns"] == dospa.inspect(whole)["columns"]
    sizes = [line.split(";")[0].replace(",", ".") for line in lines()]
    np.testing.assert_array_equal(x[:2700, 0], np.array(sizes[:2700], np.float32))


@pytest.mark.parametrize("row", [500, 1400, 2999])
def test_a_message_names_the_line(tmp_path, small_blocks, row):
    rows = list(lines())
    rows[row] = "1,5;red;1;\n"
    file = write(tmp_path / "table.csv", "".join(["size;colour;code;label\n", *rows]))
    small_blocks()
    line = 2 + "".join(rows[:row]).count("\n")
    with pytest.raises(dospa.DospaError, match=f"line {line:,}\\b"):
        dospa.import_data(tmp_path / "store", file)
