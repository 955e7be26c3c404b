import gzip
import io
import struct
import tarfile

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from scipy.io import savemat

import dospa
from dospa.data.ingest.readers.base import ReadOptions, Request
from dospa.data.ingest.readers.formats import read_examples
from dospa.data.ingest.readers.input_file import InputFile
from dospa.data.ingest.readers.listing import find_files
from tests.data.files import idx, libsvm, stored, write

X = np.array([[1.5, 0, -3], [0, 2, 4.25], [7, 8, 0], [0, 0, 0]], np.float32)
NAMES = ["cat", "dog", "cat", "dog"]
CLEAN = "label,a,b,c\ncat,1.5,0,-3\ndog,0,2,4.25\ncat,7,8,0\ndog,0,0,0\n"
BODY = CLEAN.split("\n", 1)[1]
FRAME = pd.DataFrame(X, columns=list("abc")).assign(label=NAMES)
IMAGES, DIGITS = np.arange(24, dtype=np.uint8).reshape(4, 2, 3), np.uint8([0, 1, 0, 1])

VECTORS = [
    {"type": 1, "values": X[0]},
    {"type": 0, "size": 3, "indices": [1, 2], "values": X[1, 1:]},
    {"type": 1, "values": X[2]},
    {"type": 0, "size": 3, "indices": [], "values": []},
]
VECTOR = {"type": "int8", "size": "int32"}
VECTOR |= {"indices": pyarrow.list_(pyarrow.int32()), "values": pyarrow.list_(pyarrow.float32())}
SPARK = pd.DataFrame({"features": VECTORS, "label": NAMES})
SPARK_SCHEMA = pyarrow.schema({"features": pyarrow.struct(VECTOR), "label": "string"})


SKIPPABLE = b"\x50\x2a\x4d\x18\x02\0\0\0ab"
ARFF = "% pets\n@RELATION pets\n@attribute class {cat,dog}\n"
ARFF += "".join(f"@attribute '{name} 1' real\n" for name in "abc") + "@data\n"
TENSORS = pyarrow.table({"x": pyarrow.FixedShapeTensorArray.from_numpy_ndarray(X), "label": NAMES})


def saved(save, *arrays, **named):
    buffer = io.BytesIO()
    save(buffer, *arrays, **named)
    return buffer.getvalue()


SAME = {
    "clean": (CLEAN, {}),
    "no header": (BODY, {"label": 1}),
    "semicolons": (CLEAN.replace(",", ";"), {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "aligned": (CLEAN.replace(",", "   "), {}),
    "spaces after commas": (CLEAN.replace(",", ", "), {}),
    "Windows": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "blank rows": ("\n" + CLEAN.replace("\n", "\n\n,,,\n"), {}),
    "trailing commas": (CLEAN.replace("\n", ",\n"), {}),
    "quoted": (FRAME.to_csv(index=False, quoting=1), {}),
    "pandas index": (FRAME.to_csv(), {}),
    "numbered columns": (pd.DataFrame(X).assign(label=NAMES).to_csv(index=False), {}),
    "words last": (FRAME.to_csv(index=False, header=False), {}),
    "named": (FRAME.rename(columns={"label": "pet"}).to_csv(index=False), {"label": "pet"}),
    "id": (FRAME.to_csv(index_label="id"), {"ignore_columns": "id"}),
    "title": ("Pets\n" + CLEAN, {"skip_rows": 1}),
    "evident title": ("Pets\nSecond edition,,,\n" + CLEAN, {}),
    "comments": ("# Pets, all\n#of them\n" + CLEAN + "# one, two\n#end\n", {}),
    "comment above no header": ("# Pets\n" + BODY, {"label": "first"}),
    "savetxt with spaces": (
        "# " + FRAME.to_csv(index=False, sep=" "),
        {"label": "label", "header": True},
    ),
    "savetxt with numbers": (
        "# " + FRAME.set_axis([400, 410, 420, "label"], axis=1).to_csv(index=False),
        {},
    ),
    "sodium": (CLEAN.replace("label,a,b,c", "pet,Na,None,Null"), {"label": "pet"}),
    "like Feather": (FRAME.add_prefix("FEA1").to_csv(index=False), {}),
    "inches": (
        FRAME.assign(note='he said "hi').to_csv(quoting=3, sep="\t"),
        {"ignore_columns": "note"},
    ),
    "bar in a comment": (libsvm(X, NAMES).replace(b"\n", b" # doc|a title\n"), {}),
    "savetxt": ("# Pets\n# " + CLEAN, {"label": "label"}),
    "Excel's sep": ("sep=:\n" + CLEAN.replace(",", ":"), {}),
    "margin": ("".join(f",{line}\n" for line in CLEAN.splitlines()), {}),
    "bars": (CLEAN.replace(",", " | "), {}),
    "own delimiter": (CLEAN.replace(",", "¦"), {"delimiter": "¦"}),
    "signs": (CLEAN.replace(",2", ",+2e0").replace(",7", ", 7 "), {}),
    "line breaks": (FRAME.assign(note='a\n\n"b",\n#c').to_csv(), {"ignore_columns": "note"}),
    "zstd": (pyarrow.compress(CLEAN.encode(), "zstd", asbytes=True), {}),
    "padded libsvm": (libsvm(X, NAMES).replace(b":", b":  "), {}),
    "Dask's index": (FRAME.assign(__null_dask_index__=5).to_parquet(), {}),
    "Spark": (SPARK.to_parquet(schema=SPARK_SCHEMA), {}),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), {}),
    "decimal commas alone": (BODY.replace(",", ";").replace(".", ","), {"label": 1}),
    "R's write.table": (
        '"a" "b" "c" "label"\n' + FRAME.rename(str).to_csv(sep=" ", header=False, quoting=2),
        {},
    ),
    "single quotes": (FRAME.to_csv(index=False, quoting=1, quotechar="'"), {}),
    "export details": ("Exported,today,,\nBy,me,,\n\n" + CLEAN, {}),
    "documents": (FRAME.assign(doc="a,b,c,d,e\n1,2,3,4,5").to_csv(), {"ignore_columns": "doc"}),
    "zstd after a skippable frame": (
        SKIPPABLE + pyarrow.compress(CLEAN.encode(), "zstd", asbytes=True),
        {},
    ),
    "JSON Lines": (FRAME.to_json(orient="records", lines=True), {}),
    "nested JSON": (
        "".join(
            f'{{"x": {{"v": {row.tolist()}}}, "label": "{name}"}}\n'
            for row, name in zip(X, NAMES, strict=True)
        ),
        {},
    ),
    "ARFF": (ARFF + BODY.replace("\n", ",\n% MOA ends rows with a comma\n"), {}),
    "sparse ARFF": (ARFF + "{1 1.5, 3 -3}\n{0 dog, 2 2, 3 4.25}\n{1 7, 2 8}\n{0 dog}\n", {}),
    "Feather": (saved(FRAME.to_feather), {}),
    "Excel": (saved(lambda file: FRAME.to_excel(file, index=False, startrow=2, startcol=1)), {}),
    "tensors": (saved(lambda file: pyarrow.parquet.write_table(TENSORS, file)), {}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "libsvm": (b"# pets\r\n\r\n" + libsvm(X, NAMES).replace(b"\n", b" # note\r\n"), {}),
    "from zero": ("cat 0:1.5 2:-3\ndog 1:2 2:4.25\ncat 0:7 1:8\ndog\n", {"zero_based": True}),
    "parquet with an index": (FRAME.set_axis([9, 3, 5, 1]).to_parquet(), {}),
    "parquet of lists": (pd.DataFrame({"x": list(X), "label": NAMES}).to_parquet(), {}),
    "Fortran order": (saved(np.savez_compressed, X=np.asfortranarray(X), y=NAMES), {}),
    "own array names": (saved(np.savez, u=X, v=NAMES), {"arrays": "u,v"}),
}


@pytest.mark.parametrize("case", SAME)
def test_files_as_people_save_them_give_the_same_examples(tmp_path, case):
    content, keys = SAME[case]
    file = write(tmp_path / "file", content)
    x, names = stored(dospa.import_data(tmp_path / "store", file, test=file, **keys))
    np.testing.assert_array_equal(x, X)
    assert names == NAMES


def numbered(line):
    return "".join(line.format(k=k, label=k % 2) + "\n" for k in range(10))


REFUSED = {
    "empty": ("", None, "is empty"),
    "header alone": ("label,a,b\n", None, "no examples"),
    "title": ("Pets\n\n" + BODY, None, "line 1: 'Pets'.*line 3, pass --skip-rows"),
    "open quote": (CLEAN + 'cat,"1,2,3\n', None, "line 6 opens a quote"),
    "stray quotes": (CLEAN + 'cat,1,2,"3\ndog,1,"2,5",3\n', None, "line 6 opens a quote"),
    "words alone": ("c,b,y\n" + "a,b,y\nb,a,n\n" * 9, None, "--header or --no-header"),
    "bars alone": ("|\n|\n", None, "no examples"),
    "empty labels": (
        FRAME.assign(label="").to_csv(),
        None,
        "line 2: the label is missing, in 4 rows",
    ),
    "names alone": ("label,a\n" + numbered("{label},Ann{k}"), None, "no column to learn from"),
    "two of words": (numbered("4,a{label},b{label}"), None, "--label.*'column 3'.*'column 2'"),
    "one of words": ("Sex,Age,Sick\n" + numbered("s{label},{k},{label}"), None, "'Sex'.*'Sick'"),
    "label first": (numbered("{label},{k}.5,2.5"), None, "--label.*Likely are 'column 1'"),
    "units": (CLEAN.replace("\n", "\n-,kg,m,s\n", 1) + BODY * 3, None, "line 2 has words"),
    "two files in one": (CLEAN + BODY * 3 + CLEAN, None, "line 18 has words"),
    "libffm": ("0 0:1:1 1:5:1\n1 0:2:1 1:6:1\n", None, "is libffm text"),
    "MATLAB": (saved(savemat, {"x": X}), None, "is a MATLAB file"),
    "HDF5": (b"\x89HDF\r\n\x1a\n" + bytes(40), None, "is HDF5"),
    "tar": (gzip.compress(tarfile.TarInfo("a.csv").tobuf()), None, "is a tar archive"),
    "JSON array": (FRAME.to_json(orient="records"), None, "JSON Lines"),
    "cut JSON": (FRAME.to_json(orient="records", lines=True)[:-9], None, "line 4.*JSON object"),
    "bad ARFF": (ARFF + BODY + "eel,1,2,3\n", None, "line 12.*eel"),
    "cut Excel": (saved(FRAME.to_excel)[:-99], None, "damaged"),
    "cut Feather": (saved(FRAME.to_feather)[:-9], None, "cut short"),
    "costs": ("1:0 2:1 |f a b\n", None, "line 1"),
    "too wide": ("1," * 20_000 + "1\n", None, "19,999 features.*LIBSVM"),
    "several labels": (idx(IMAGES), idx(IMAGES[:, 0]), "several values a row.*--label"),
    "short row": (CLEAN + "cat,1,2\n", None, "line 6 has 3 columns, not 4"),
    "long row": (CLEAN + "cat,1,2,3,4\n", None, "line 6 has 5 columns, not 4"),
    "huge": (CLEAN.replace("4.25", "1e99"), None, r"line 3, column 'c': '1e\+99' is beyond"),
    "no label": (CLEAN + ",1,2,3\n", None, "line 6: the label is missing"),
    "encoding": (CLEAN.encode("utf-16"), None, "--encoding"),
    "dates": (
        "label,on\n" + numbered("{label},1/1{label}/2024"),
        None,
        "line 2, column 'on'.*--day-f",
    ),
    "totals": (
        "label,a\n" + numbered("{label},5") + "Total,50\n",
        None,
        "line 12: 'Total' is unlike",
    ),
    "totals of words": (CLEAN + "Total,8,10,1\n", None, "line 6: 'Total' is unlike"),
    "one class": ("label,a\n" + numbered("3,4"), None, "every label is '3'"),
    "quantity": (
        "target,a\n" + "".join(f"{25 + k % 200},1\n" for k in range(354)),
        None,
        "200.*quantity",
    ),
    "IDs": ("".join(f"c{k} 1:1\n" for k in range(300)), None, "line 1 on.*300.*an ID"),
    "several problems": (
        CLEAN.replace("4.25", "1e99") + ",1,2,3\n",
        None,
        "(?s)2 problems.*line 6.*line 3",
    ),
    "no value": ("1 1:1\n2 3: 4:1\n", None, "line 2: '3:' is not index:value"),
    "sparse NaN": ("1 1:1\n2 3:nan\n", None, "line 2, feature 3: 'nan' is missing"),
    "unsorted": ("1 1:1\n2 3:1 2:1\n", None, "line 2: '2:1' is out of order"),
    "cut item": ("1 1:1\n2 3:", None, "line 2: '3:'"),
    "wide": ("1 1:1\n2 99999999:1\n", None, "line 2: 99,999,999 features"),
    "two labels": ("1 1:1\n1,2 1:1\n", None, "line 2: '1,2'"),
    "cut IDX": (idx(IMAGES)[:-1], idx(DIGITS), "cut short"),
    "cut header": (idx(IMAGES)[:9], idx(DIGITS), "cut short"),
    "cut gzip": (gzip.compress(idx(IMAGES))[:-5], idx(DIGITS), "cut short"),
    "long IDX": (gzip.compress(idx(IMAGES) + b"x"), idx(DIGITS), "goes on past"),
    "impossible": (gzip.compress(b"\0\0\x08\x03" + b"\xff" * 12), idx(DIGITS), "the limit"),
    "swapped": (idx(DIGITS), idx(IMAGES), "swapped"),
    "unequal": (idx(IMAGES), idx(DIGITS[:3]), "4 examples, but .*labels holds 3"),
    "extra labels": (idx(IMAGES), "0\n1\n0\n1\n1\n", "4 examples, but .*labels holds 5"),
    "unlabelled": (idx(IMAGES), None, "--train-labels"),
    "cut npy": (saved(np.save, X)[:-1], idx(DIGITS), "cut short"),
    "pickle": (saved(np.save, X.astype(object)), idx(DIGITS), "pickle"),
    "cut npz": (saved(np.savez, x=X, y=NAMES)[:-30], None, "cut short"),
    "array names": (saved(np.savez, u=X, v=NAMES), None, "u, v.*--arrays"),
    "cut parquet": (FRAME.to_parquet()[:-9], None, "cut short"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_file_is_named_with_its_fault_and_leaves_no_store(tmp_path, case):
    content, labels, cause = REFUSED[case]
    files = write(tmp_path / "examples", content), labels and write(tmp_path / "labels", labels)
    with pytest.raises(dospa.DospaError, match=cause) as refusal:
        dospa.import_data(tmp_path / "out", *files)
    assert str(tmp_path) in str(refusal.value) and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "name",
    ["images.idx3-ubyte", "images-idx3-ubyte", "mnist8m-patterns-idx3-ubyte", "test10k-patterns"],
)
def test_the_name_decides_nothing(tmp_path, name):
    images = write(tmp_path / name, gzip.compress(idx(IMAGES)))
    labels = write(tmp_path / "plain.csv.gz", idx(DIGITS))
    store = dospa.import_data(tmp_path / "out", images, labels, images, labels)
    np.testing.assert_array_equal(stored(store)[0], IMAGES.reshape(4, 6))
    assert dospa.inspect(store)["image_shape"] == (2, 3)


@pytest.mark.parametrize(
    "labels",
    [
        "0\n1\n0\n1\n",
        "digit\n0\n1\n0\n1\n",
        pd.Series(DIGITS, name="digit").to_csv(),
        saved(np.save, DIGITS[:, None].astype(float)),
    ],
)
def test_labels_may_come_in_another_format(tmp_path, labels):
    file = write(tmp_path / "labels", labels)
    images = write(tmp_path / "images", saved(np.save, np.asfortranarray(IMAGES)))
    x, names = stored(dospa.import_data(tmp_path / "out", images, file, images, file))
    assert x.tolist() == IMAGES.reshape(4, 6).tolist() and names == list("0101")


@pytest.mark.slow
def test_an_idx_file_past_four_gibibytes(tmp_path):
    count, last = 2**32 // 784 + 1000, (np.arange(784) % 251).astype(np.uint8)
    with (tmp_path / "huge").open("wb") as file:
        file.write(struct.pack(">4I", 0x803, count, 28, 28))
        file.seek(16 + (count - 1) * 784)  # leaves a hole, which takes no disk
        file.write(last.tobytes())
    seen = 0
    for piece in read_examples(
        *find_files(tmp_path / "huge"), None, Request(ReadOptions(), "optional")
    ):
        seen += len(piece.x)
        assert piece.x.nbytes < 2**22
    assert seen == count and not piece.x[-2].any()
    np.testing.assert_array_equal(piece.x[-1], last)


def test_an_accent_has_one_spelling(tmp_path):
    store = dospa.import_data(tmp_path / "out", X, ["caf\u00e9", "cafe\u0301", "tea", "tea"])
    assert dospa.inspect(store)["classes"] == ["caf\u00e9", "tea"]


def test_a_file_that_may_be_cut_short_gets_a_warning(tmp_path):
    with pytest.warns(dospa.DospaWarning, match="line 5 has no line ending"):
        dospa.import_data(tmp_path / "out", write(tmp_path / "file", CLEAN.strip()))


def test_vowpal_wabbits_text(tmp_path):
    text = "1 2.0 'one|n:2 a:0.5 b |m a\n-1 two| a:3 c\n"
    with pytest.warns(dospa.DospaWarning, match="fewer than two training examples"):
        store = dospa.import_data(tmp_path / "out", *[write(tmp_path / "file", text), None] * 2)
    # The features are a, c, m^a, n^a and n^b.
    assert stored(store)[0].tolist() == [[0, 0, 1, 1, 2], [3, 1, 0, 0, 0]]
    assert stored(store)[1] == ["1", "-1"]


def test_documents_cross_the_blocks_that_are_read(tmp_path, monkeypatch):
    frame = pd.DataFrame({"label": NAMES * 50, "n": np.arange(200) / 2})
    frame["doc"] = ['one\n"two", three\n\nfour' * (k % 7) for k in range(200)]
    file = write(tmp_path / "file", frame.to_csv(index=False) + "cat,1e99,\n")
    monkeypatch.setattr(InputFile.blocks, "__defaults__", (700,))
    line = len(file.read_text().splitlines())
    with pytest.raises(dospa.DospaError, match=f"line {line:,}, column 'n'"):
        dospa.import_data(tmp_path / "out", file)
    write(file, frame.to_csv(index=False))
    store = dospa.import_data(tmp_path / "out", file, test=file, ignore_columns="doc")
    assert stored(store)[0][:, 0].tolist() == frame.n.tolist()


@pytest.mark.parametrize(("mark", "first", "last"), [(",", "'tis", "boys'"), ("\t", '"so', '12"')])
def test_a_stray_quote_takes_in_no_rows(tmp_path, mark, first, last):
    texts = ["fine day"] * 300
    texts[10], texts[200] = f"{first} good", f"the {last}"
    lines = [f"text{mark}label", *(f"{text}{mark}{k % 2}" for k, text in enumerate(texts))]
    file = write(tmp_path / "file", "\n".join(lines) + "\n")
    assert stored(dospa.import_data(tmp_path / "out", file, test=file))[1] == [*"01"] * 150


@pytest.mark.parametrize("other", ["plain", "with, commas"])
def test_a_cell_of_lines_that_look_like_rows_is_one_cell(tmp_path, other):
    frame = pd.DataFrame({"text": [other, "good, bad\nugly", *[other] * 28], "label": [0, 1] * 15})
    file = write(tmp_path / "file", frame.to_csv(index=False))
    assert stored(dospa.import_data(tmp_path / "out", file, test=file))[1] == [*"01"] * 15


def test_a_class_called_target_is_no_header(tmp_path):
    text = "".join(f"{k}.5,{'target' if k == 2 else 'ab'[k % 2]}\n" for k in range(30))
    file = write(tmp_path / "file", text)
    assert len(stored(dospa.import_data(tmp_path / "out", file, test=file, label="last"))[1]) == 30
