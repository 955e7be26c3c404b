import gzip
import io
import struct
import tarfile

import numpy as np
import pandas as pd
import pyarrow
import pytest
from scipy.io import savemat
from scipy.sparse import csr_array

import dospa
from dospa.data.ingest.readers.base import Layout, Request
from dospa.data.ingest.readers.formats import read_examples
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


def saved(save, *arrays, **named):
    buffer = io.BytesIO()
    save(buffer, *arrays, **named)
    return buffer.getvalue()


SAME = {
    "clean": (CLEAN, {}),
    "no header": (BODY, {}),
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
    "comments": ("# Pets, all\n#of them\n" + CLEAN + "# one, two, three, four\n#end\n", {}),
    "comment above no header": ("# Pets\n" + BODY, {}),
    "savetxt with spaces": (
        "# " + FRAME.to_csv(index=False, sep=" "),
        {"label": "label", "header": True},
    ),
    "savetxt with numbers": (
        "# " + FRAME.set_axis([400, 410, 420, "label"], axis=1).to_csv(index=False),
        {},
    ),
    "sodium": (CLEAN.replace("label,a,b,c", "pet,Na,None,Null"), {}),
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
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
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
    pieces = list(read_examples(*find_files(file), None, Request(Layout.load(**keys), "inside")))
    np.testing.assert_array_equal(np.vstack([csr_array(piece.x).toarray() for piece in pieces]), X)
    assert [name for piece in pieces for name in piece.labels] == NAMES


def numbered(line):
    return "".join(line.format(k=k, label=k % 2) + "\n" for k in range(10))


REFUSED = {
    "empty": ("", None, "is empty"),
    "header alone": ("label,a,b\n", None, "no examples"),
    "title": ("Pets\n\n" + BODY, None, "line 1: 'Pets'.*--skip-rows 2"),
    "long title": ("Pets,2020\n" + CLEAN, None, "line 1.*--skip-rows 1"),
    "open quote": (CLEAN + 'cat,"1,2,3\n', None, "line 6 opens a quote"),
    "stray quotes": (CLEAN + '"cat,1,2,3\ndog,1,2,3\ncat",1,2,3\n', None, "line 6.*whole rows"),
    "words alone": ("c,d,y\n" + "a,b,y\nb,a,n\n" * 9, None, "--header or --no-header"),
    "bars alone": ("|\n|\n", None, "no values"),
    "empty labels": (FRAME.assign(label="").to_csv(), None, r"\('label'\) is empty"),
    "empty column": (FRAME.assign(b=None).to_csv(), None, "line 2: feature 'b' is missing"),
    "late value": (numbered("{label},4,") * 30 + "1,4,5\n", None, "line 301 has 3 columns, not 2"),
    "units": ("label,a\n" + numbered("{label},1{label} kg"), None, "'10 kg' is not.*--words"),
    "names": ("label,a\n" + numbered("{label},Ann{k}"), None, "'a'.*--ignore-columns 2"),
    "two of words": (numbered("4,a{label},b{label}"), None, "column 2 .* column 3.*--label"),
    "counts first": ("Age,Sick\n" + numbered("{k},{label}") * 2, None, "'Age'.*'Sick'.*--label"),
    "Vowpal Wabbit": ("-1 |f 1:0 2:0.5\n1 |f 1:1 2:1.5\n", None, "is Vowpal Wabbit text"),
    "Vowpal Wabbit words": ("-1 | a b\n1 | c d\n", None, "is Vowpal Wabbit text"),
    "libffm": ("0 0:1:1 1:5:1\n1 0:2:1 1:6:1\n", None, "is libffm text"),
    "ARFF": ("% pets\n\n@RELATION pets\n@attribute a real\n", None, "is ARFF"),
    "Feather": (saved(FRAME.to_feather), None, "is Feather"),
    "MATLAB": (saved(savemat, {"x": X}), None, "is a MATLAB file"),
    "HDF5": (b"\x89HDF\r\n\x1a\n" + bytes(40), None, "is HDF5"),
    "tar": (gzip.compress(tarfile.TarInfo("a.csv").tobuf()), None, "is a tar archive"),
    "JSON": (FRAME.to_json(orient="records", lines=True), None, "is JSON"),
    "too wide": ("1," * 20_000 + "1\n", None, "19,999 features.*LIBSVM"),
    "several labels": (idx(IMAGES), idx(IMAGES[:, 0]), "several values a row.*--label"),
    "short row": (CLEAN + "cat,1,2\n", None, "line 6 has 3 columns, not 4"),
    "long row": (CLEAN + "cat,1,2,3,4\n", None, "line 6 has 5 columns, not 4"),
    "NaN": (CLEAN.replace("4.25", "nan"), None, "line 3: feature 'c' is missing or NaN"),
    "huge": (CLEAN.replace("4.25", "1e99"), None, r"line 3: feature 'c' is 1e\+99"),
    "gap": (CLEAN.replace("4.25", ""), None, "line 3: feature 'c' is missing.*--missing"),
    "bad first row": (BODY.replace("1.5", "NA"), None, "line 1: feature 1 is missing"),
    "no label": (CLEAN + ",1,2,3\n", None, "line 6: the label is missing"),
    "decimal comma": (CLEAN.replace(",", ";").replace(".", ","), None, "line 2.*'1,5'.*--decimal"),
    "encoding": (CLEAN.encode("utf-16"), None, "--encoding"),
    "label last": (numbered("{k}.5,2,{label}"), None, "column 1 holds '0.5'.*--label"),
    "row numbers": (numbered("{k},{label},5"), None, "--ignore-columns"),
    "id": (FRAME.to_csv(index_label="id"), None, "--ignore-columns 1"),
    "numbered header": ("0,1,2\n" + numbered("{label},4,5"), None, "--header or --no-header"),
    "totals": (numbered("{label},4,5") + "Total,40,50\n", None, "line 11: the label is 'Total'"),
    "totals of words": (CLEAN + "Total,8,10,1\n", None, "line 6: 'Total' looks like a summary"),
    "one class": (numbered("3,4,5"), None, "every label is '3'"),
    "many classes": ("".join(f"{k} 1:1\n" for k in range(300)), None, "line 257.*256 classes"),
    "no value": ("1 1:1\n2 3: 4:1\n", None, "line 2: '3:' is not index:value"),
    "sparse NaN": ("1 1:1\n2 3:nan\n", None, "line 2: feature 3 is missing or NaN"),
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
    "null": (FRAME.replace(4.25, np.nan).to_parquet(), None, "example 2: feature 'c' is missing"),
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
    for piece in read_examples(*find_files(tmp_path / "huge"), None, Request(Layout(), "optional")):
        seen += len(piece.x)
        assert piece.x.nbytes < 2**22
    assert seen == count and not piece.x[-2].any()
    np.testing.assert_array_equal(piece.x[-1], last)


def test_an_accent_has_one_spelling(tmp_path):
    store = dospa.import_data(tmp_path / "out", X, ["caf\u00e9", "cafe\u0301", "tea", "tea"])
    assert dospa.inspect(store)["classes"] == ["caf\u00e9", "tea"]


def test_what_may_have_been_lost_is_a_warning(tmp_path):
    file, events = write(tmp_path / "file", numbered("{label},5,").strip()), []
    dospa.import_data(tmp_path / "out", file, progress=events.append)
    told = " ".join(event.text for event in events)
    assert "line 10 has no line ending" in told and "no values in column 3 of 3" in told
