import gzip
import io
import struct

import numpy as np
import pandas as pd
import pytest

import dospa
from dospa.data.ingest.readers.base import Layout, Request
from dospa.data.ingest.readers.formats import read_examples
from tests.data.files import idx, libsvm, stored, write

X = np.array([[1.5, 0, -3], [0, 2, 4.25], [7, 8, 0], [0, 0, 0]], np.float32)
NAMES = ["cat", "dog", "cat", "dog"]
CLEAN = "label,a,b,c\ncat,1.5,0,-3\ndog,0,2,4.25\ncat,7,8,0\ndog,0,0,0\n"
BODY = CLEAN.split("\n", 1)[1]
FRAME = pd.DataFrame(X, columns=list("abc")).assign(label=NAMES)
IMAGES, DIGITS = np.arange(24, dtype=np.uint8).reshape(4, 2, 3), np.uint8([0, 1, 0, 1])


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
    pieces = list(read_examples(file, None, Request(Layout.load(**keys), "inside")))
    np.testing.assert_array_equal(np.concatenate([piece.x for piece in pieces]), X)
    assert [name for piece in pieces for name in piece.labels] == NAMES


def numbered(line):
    return "".join(line.format(k=k, label=k % 2) + "\n" for k in range(10))


REFUSED = {
    "empty": ("", None, "is empty"),
    "header alone": ("label,a,b\n", None, "no examples"),
    "title": ("Pets\n\n" + CLEAN, None, "line 1: 'Pets'.*--skip-rows 2"),
    "padded title": ("Pets,,,\n" + CLEAN, None, "line 1.*--skip-rows 1"),
    "short row": (CLEAN + "cat,1,2\n", None, "line 6 has 3 columns, not 4"),
    "long row": (CLEAN + "cat,1,2,3,4\n", None, "line 6 has 5 columns, not 4"),
    "NaN": (CLEAN.replace("4.25", "nan"), None, "line 3: feature 'c' is missing or NaN"),
    "huge": (CLEAN.replace("4.25", "1e99"), None, r"line 3: feature 'c' is 1e\+99"),
    "gap": (CLEAN.replace("4.25", ""), None, r"line 3, column 4 \('c'\): the value is missing"),
    "bad first row": (BODY.replace("1.5", "NA"), None, "line 1, column 2: 'NA'"),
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
    "index 0": ("1 1:1\n2 0:1\n", None, "line 2: '0:1'.*--zero-based"),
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
    assert str(files[0]) in str(refusal.value) and not (tmp_path / "out").exists()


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


def test_an_idx_file_past_four_gibibytes(tmp_path):
    count, last = 2**32 // 784 + 1000, (np.arange(784) % 251).astype(np.uint8)
    with (tmp_path / "huge").open("wb") as file:
        file.write(struct.pack(">4I", 0x803, count, 28, 28))
        file.seek(16 + (count - 1) * 784)  # leaves a hole, which takes no disk
        file.write(last.tobytes())
    seen = 0
    for piece in read_examples(tmp_path / "huge", None, Request(Layout(), "optional")):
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
    assert "line 10 has no line ending" in told and "no values after column 2 of 3" in told
