import bz2
import csv
import gzip
import lzma
import string
import tracemalloc
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import dospa
from dospa.data.infimnist import mnist
from dospa.data.ingest.permutation import permute
from dospa.data.source import BLOCK
from dospa.data.store.reader import Store
from dospa.report.results.loading import select
from dospa.report.tables.parts import all_parts
from tests.data.files import blobs, idx, libsvm, stored, write
from tests.support import PLAIN, digests, files_of


def identity(store):
    return Store.open(store).info.identity


def in_every_format(folder, group, count):
    x, y = mnist.images(group)[:count], mnist.labels(group)[:count]
    images, text, folder = x.reshape(-1, 28, 28), libsvm(x, y), folder / group
    folder.mkdir()
    frame = pd.DataFrame(x).add_prefix("pixel").assign(label=y)
    np.savetxt(folder / "tsv", np.column_stack([y, x]), "%.1f", "\t")
    np.save(folder / "x.npy", x.astype(float))
    np.save(folder / "y.npy", y)
    np.savez(folder / "both.npz", x=images, y=y)
    return {
        "idx": (write(folder / "pat", idx(images)), write(folder / "lab", idx(y))),
        "libsvm.gz": (write(folder / "gz", gzip.compress(text, 1)), None),
        "libsvm.bz2": (write(folder / "bz2", bz2.compress(text, 1)), None),
        "libsvm.xz": (write(folder / "xz", lzma.compress(text, preset=0)), None),
        "csv": (write(folder / "csv", frame.to_csv()), None),
        "tsv": (folder / "tsv", None),
        "parquet": (write(folder / "parquet", frame.to_parquet()), None),
        "npy": (folder / "x.npy", folder / "y.npy"),
        "npz": (folder / "both.npz", None),
        "numpy": (x, y),
        "dask": (da.from_array(x, (700, 400)), da.from_array(y, 900)),
        "xarray": (xr.DataArray(images).chunk(dim_0=800), xr.DataArray(y)),
        "pandas": (frame, None),
    }


@pytest.mark.system
def test_mnist_gives_one_model_from_every_format(tmp_path, run):
    train, test = in_every_format(tmp_path, "train", 2000), in_every_format(tmp_path, "test", 200)
    keys = {"learners": "linear,dos-2", "pairs": "4-9", "examples": 2000}
    expected, identities = digests(run(**keys)), set()
    for form in train:
        store = dospa.import_data(
            tmp_path / form,
            *train[form],
            *test[form],
            n_features=784,
            label="first" if form == "tsv" else None,
        )
        assert digests(run(data=store, **keys, **PLAIN)) == expected, form
        identities.add(identity(store))
    assert len(identities) == 1 and dospa.inspect(store)["dtype"] == "uint8"


def test_libsvm_files_share_one_width(tmp_path):
    train, test = write(tmp_path / "a", "+1 2:1\n-1 1:1\n"), write(tmp_path / "b", "1.0 3:0.5\n")
    store = dospa.import_data(tmp_path / "found", train, test=test)
    assert stored(store)[0].tolist() == [[0, 1, 0], [1, 0, 0]]
    assert stored(store, "test")[1] == ["1"]
    store = dospa.import_data(tmp_path / "set", train, test=test, image_shape="2x2")
    assert stored(store, "test")[0].tolist() == [[0, 0, 0.5, 0]]
    with pytest.raises(dospa.DospaError, match="line 1 has feature 3, but 2"):
        dospa.import_data(tmp_path / "narrow", train, test=test, n_features=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("label,b,c\n1,3,4\n", "no column 'a'"),
        ("label,a\n1,3\n", "no column 'b'"),
        ("1,3,4,5\n", "4 columns, not 3"),
        ("a,b\n3,4\n", "has no labels.*predict"),
        ("3,4\n", "has no labels.*predict"),
    ],
)
def test_the_test_file_must_match(tmp_path, text, cause):
    train = write(tmp_path / "a", "label,a,b\n1,3,4\n2,5,6\n")
    with pytest.raises(dospa.DospaError, match=cause):
        dospa.import_data(tmp_path / "out", train, test=write(tmp_path / "b", text))


def test_an_archive_may_bring_its_test_set(tmp_path):
    x, y = blobs([10, 9, -2])
    np.savez(tmp_path / "all.npz", x_train=x[:70], y_train=y[:70], x_test=x[70:], y_test=y[70:])
    store = dospa.import_data(tmp_path / "out", tmp_path / "all.npz")
    np.testing.assert_array_equal(stored(store, "test")[0], x[70:])
    assert dospa.inspect(store)["classes"] == ["-2", "9", "10"]


def test_sorted_data_is_shuffled_all_through_unless_it_must_keep_its_order(tmp_path):
    number = np.arange(2 * BLOCK)
    x, y, events = number[:, None], number // BLOCK, []
    plain = dospa.import_data(tmp_path / "plain", x, y, shuffle=False)
    kept, held = (stored(plain, group)[0][:, 0] for group in ("train", "test"))
    assert (np.diff(kept) > 0).all() and len(held) == round(0.2 * len(x))
    np.testing.assert_array_equal(np.sort(np.r_[kept, held]), number)
    assert abs(np.mean(held < BLOCK) - 0.5) < 0.02

    mixed = dospa.import_data(tmp_path / "mixed", x, y, progress=events.append)
    assert any("sorted or grouped by class" in event.text for event in events)
    rows, names = stored(mixed)
    np.testing.assert_array_equal(np.sort(rows[:, 0]), kept)
    np.testing.assert_array_equal(rows[:, 0] // BLOCK, np.array(names, int))
    assert 450 < names[:1000].count("1") < 550
    again, other = (
        dospa.import_data(tmp_path / f"{seed}", x, y, shuffle=True, seed=seed) for seed in (0, 1)
    )
    assert identity(mixed) == identity(again) != identity(other)


@pytest.mark.parametrize("length", [1, 2, 3, 16, 17, 1000])
def test_a_permutation_reaches_every_place(length):
    moved = permute(np.arange(length), length, [3])
    assert sorted(moved) == permute(moved, length, [3], inverse=True).tolist() == [*range(length)]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_rows(tmp_path):
    def peak(blocks):
        x = np.broadcast_to(np.arange(256, dtype=np.uint8), (blocks * BLOCK, 256))
        y = np.resize(np.uint8([0, 1]), len(x))
        tracemalloc.start()
        try:
            dospa.import_data(tmp_path / f"{blocks}", x, y, x[:9], y[:9], shuffle=True)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(3) * 1.1 > peak(7)


def test_only_the_same_data_or_an_unfinished_import_is_replaced(tmp_path, store, client):
    x, y = blobs(["a", "b"])
    first = Path(dospa.import_data(tmp_path / "first", x, y))
    (tmp_path / "mine").mkdir()
    write(tmp_path / "mine" / "notes.txt", "keep")
    before = files_of(tmp_path)
    for out, cause in [(first, "other data"), (store, "other data"), (tmp_path / "mine", "not a")]:
        with pytest.raises(dospa.DospaError, match=cause):
            dospa.import_data(out, -x, y)
    (first / "train/x/c/0/0").unlink()
    dospa.import_data(first, x, y)
    assert files_of(tmp_path) == before

    def interrupt(event):
        if event.text == "Writing":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dospa.import_data(tmp_path / "half", x, y, progress=interrupt)
    with pytest.raises(dospa.DospaError, match="unfinished"):
        Store.open(tmp_path / "half")
    assert dospa.verify(dospa.import_data(tmp_path / "half", -x, y), cluster=client) == []


def test_the_starting_recipe_makes_a_store_for_several_passes(tmp_path, monkeypatch, run):
    dospa.init(tmp_path)
    monkeypatch.chdir(tmp_path)
    store = dospa.import_data(recipe="data_prep/import-shapes.toml")
    results = run(data=store, learners="linear", **PLAIN | {"passes": 3, "stream": {}})
    x, names = stored(store)
    thrice = dospa.import_data("thrice", np.tile(x, (3, 1)), names * 3, *stored(store, "test"))
    assert digests(results) == digests(run(data=thrice, learners="linear", **PLAIN))
    assert dospa.summarize(results)["learners"]["linear"]["test_error"]["average"] < 0.1


ODD_NAMES = ["<script>x</script>", "=1+1", "50%_a&b"]


@pytest.mark.parametrize(
    "classes", [[-1, 1], list(string.digits + string.ascii_letters), ODD_NAMES], ids=len
)
@pytest.mark.slow
def test_a_run_and_its_report_work_on_other_data(tmp_path, run, classes):
    store = dospa.import_data(tmp_path / "data", *blobs(classes))
    multiclass = "ovo" if classes == ODD_NAMES else None  # whose tables name the classes
    results = run(data=store, learners="linear,dos-2", multiclass=multiclass, report=True)
    assert dospa.summarize(results)["learners"]["linear"]["test_error"]["average"] < 0.1
    folder = Path(results.attrs["folder"])
    page = (folder / "report.html").read_text()
    assert dospa.inspect(store)["source"] in page
    if classes == ODD_NAMES:
        assert "<script>x" not in page and "&lt;script&gt;x" in page
        lines = [line for path in folder.rglob("*.csv") for line in path.read_text().splitlines()]
        cells = [cell for row in csv.reader(lines) for cell in row if "=1+1" in cell]
        assert cells and not any(cell.startswith("=") for cell in cells)
        # No .tex file of a report names a class, so take the table that does.
        latex = all_parts(select(results)).latex()
        latex += "".join(path.read_text() for path in folder.rglob("*.tex"))
        assert r"50\%\_a\&b" in latex and "50%_" not in latex


def test_a_written_zero_counts_towards_the_width(tmp_path):
    store = dospa.import_data(
        tmp_path / "out", write(tmp_path / "a", "0 1:1 10:0\n1 2:3 7:0\n" * 3)
    )
    assert dospa.inspect(store)["features"] == 10
