"""However the examples are cut into files or chunks, and wherever they are, the store is one."""

import gzip
import shutil
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.datasets import dump_svmlight_file

import dospa
from dospa.cli.commands import dospa as commands
from dospa.data.ingest import parsing
from dospa.data.ingest.readers import libsvm as libsvm_reader
from dospa.data.store.reader import Store
from tests.data.files import blobs, documents, idx, stored, stored_sparse, write
from tests.storage.test_urls import with_listings_and_no_ranges, with_ranges_and_no_listings

X, Y = blobs(["cat", "dog", "eel"], each=40, width=4)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(label=Y)
SLICES = [FRAME[first : first + 10] for first in range(0, 120, 10)]


@pytest.fixture
def identity(tmp_path, monkeypatch):
    """Of a new store."""
    monkeypatch.chdir(tmp_path)
    names = (f"store{k}" for k in range(100))
    return lambda *inputs, **keys: (
        Store.open(dospa.import_data(next(names), *inputs, **keys)).info.identity
    )


@pytest.fixture
def days(tmp_path):
    """Twelve files, whose names sort otherwise as text, in three forms."""
    (folder := tmp_path / "days [all]").mkdir()
    for day, rows in enumerate(SLICES, 1):
        text = rows[rows.columns[:: 1 if day % 2 else -1]].to_csv(index=False).encode()
        write(folder / f"day{day}", [text, gzip.compress(text), rows.to_parquet()][day % 3])
    for name, content in {
        "_SUCCESS": "",
        ".day1.crc": "x",
        "day13": "",
        "day14": "a,b,c,d,label\n",
    }.items():
        write(folder / name, content)
    return folder


def test_a_folder_a_glob_and_a_list(identity, days, client):
    expected, files = identity(FRAME), [days / f"day{day}" for day in range(1, 13)]
    assert identity(days) == identity(days / "day*") == identity(files) == expected
    assert identity([days / "day[1-9]", days / "day1?"], cluster=client) == expected
    assert identity(files[::-1]) != expected
    shutil.make_archive("days", "zip", days)
    assert identity("zip://day*::days.zip") == expected
    (links := days.with_name("links")).mkdir()
    for file in files:
        (links / file.name).symlink_to(file)
    (links / "loop").symlink_to(links)
    (outer := days.with_name("outer")).mkdir()
    (outer / "inner").symlink_to(links)
    assert identity(links) == identity(outer) == expected
    with pytest.raises(dospa.DospaError, match=r"night.*no such file"):
        identity(days / "night*")


def test_the_store_may_lie_in_the_folder_that_it_is_made_from(days):
    for _ in range(2):
        assert dospa.inspect(dospa.import_data(days / "store", days))["examples"] == 96


def test_a_repeated_flag_adds_files_and_a_recipe_lists_them(identity, days):
    flags = [f"--{flag}={days}/day{day}" for flag, day in (("train", 2), ("train", 1), ("test", 3))]
    CliRunner().invoke(commands, ["import", "--out=flags", *flags], catch_exceptions=False)
    np.testing.assert_array_equal(stored("flags")[0], np.r_[X[10:20], X[:10]])
    recipe = write(days.with_name("recipe.toml"), f'train = ["{days}/day2", "{days}/day1"]')
    assert identity(test=days / "day3", recipe=recipe) == Store.open("flags").info.identity


def test_files_of_labels_go_with_their_files(identity, tmp_path):
    labels = np.arange(120, dtype=np.uint8) % 3
    for k in range(2):
        write(tmp_path / f"x{k}", idx(X[60 * k : 60 * k + 60]))
        write(tmp_path / f"y{k}", idx(labels[60 * k : 60 * k + 60]))
    assert identity("x?", "y?") == identity(["x0", "x1"], ["y0", "y1"]) == identity(X, labels)
    with pytest.raises(dospa.DospaError, match="one to one"):
        identity("x?", "y0")


def test_only_the_first_part_may_have_a_header(identity, tmp_path):
    frame = FRAME.assign(label=np.arange(120) % 3).rename(columns={"label": "kind"})
    write(tmp_path / "xaa", frame[:60].to_csv(index=False))
    write(tmp_path / "xab", frame[60:].to_csv(index=False, header=False))
    assert (
        identity("xa?", label="last")
        == identity("xa?", label="kind")
        == identity(frame, label="kind")
    )


def test_folders_named_for_a_column_give_it_back(identity):
    FRAME.to_parquet("pets", partition_cols=["label"], index=False)
    assert identity("pets") == identity(FRAME.sort_values("label", kind="stable"))
    for name, rows in FRAME.groupby("label"):
        (folder := Path(f"texts/label={name}")).mkdir(parents=True)
        rows.drop(columns="label").to_csv(folder / "rows.csv", index=False)
    assert identity("texts") == identity("pets")


@pytest.mark.parametrize("serve", [with_ranges_and_no_listings, with_listings_and_no_ranges])
def test_files_on_a_web_server(identity, days, serve):
    with serve(days) as site:
        assert identity([f"{site}/day{day}" for day in range(1, 13)]) == identity(FRAME)
        with pytest.raises(dospa.DospaError, match=r"cannot read .*/absent"):
            identity(f"{site}/absent")


def test_chunks_and_dask_frames(identity):
    expected = identity(FRAME)
    assert identity((X[k : k + 7], Y[k : k + 7]) for k in range(0, 130, 7)) == expected
    assert identity([(rows.drop(columns="label"), rows.label) for rows in SLICES]) == expected
    frame = dd.from_pandas(FRAME, npartitions=5)
    assert identity(frame) == identity(frame.drop(columns="label"), frame.label) == expected
    x, y = documents(500)
    assert identity((x[k : k + 99], y[k : k + 99]) for k in range(0, 500, 99)) == identity(x, y)
    with pytest.raises(dospa.DospaError, match=r"chunk 2 .* has 3 features, but 4"):
        identity(iter([(X, Y), (X[:, :3], Y)]))
    with pytest.raises(dospa.DospaError, match=r"chunk 1 .* not a tuple"):
        identity(iter([X]))


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_one_file_is_parsed_in_ranges(identity, tmp_path, monkeypatch, client, ending):
    x, y = documents(300)
    dump_svmlight_file(x, y, "text", zero_based=False)
    text = (tmp_path / "text").read_bytes().replace(b"\n", ending)
    expected = identity(x, y, shuffle=True)
    monkeypatch.setattr(parsing, "_FILE_BYTES", 1)
    for size, cluster in ((text.index(ending) + len(ending), None), (9001, client)):
        monkeypatch.setattr(libsvm_reader, "RANGE_BYTES", max(size, 50))
        write(tmp_path / "text", text)
        assert identity("text", n_features=2**20, shuffle=True, cluster=cluster) == expected
    write(tmp_path / "text", text + b"1 2:x" + ending)
    with pytest.raises(dospa.DospaError, match="text, line 301: '2:x'"):
        identity("text", cluster=client)


def test_an_index_of_zero_settles_where_all_indices_start(tmp_path, run):
    train = write(tmp_path / "train", "a 1:1\nb 2:1\n" * 5)
    test = write(tmp_path / "test", "a 0:1 1:1\n")
    store = dospa.import_data(tmp_path / "store", train, test=test)
    assert stored(store)[0][:2].tolist() == [[0, 1, 0], [0, 0, 1]]
    folder = run(data=store, learners="linear").attrs["folder"]
    assert dospa.predict(folder, train).tolist() == list("ab" * 5)
    assert dospa.predict(
        folder, write(tmp_path / "new", "2:1\n3:1\n"), zero_based=False
    ).tolist() == ["a", "b"]
    with pytest.raises(dospa.DospaError, match="test, line 1: '0:1' has the index 0"):
        dospa.import_data(tmp_path / "refused", train, test=test, zero_based=False)
    with pytest.warns(dospa.DospaWarning, match="features past the model's 3, which are ignored"):
        assert dospa.predict(folder, write(tmp_path / "new", "2:1 99999:5\n")).tolist() == ["b"]


def test_a_killed_import_leaves_nothing_in_the_way(tmp_path, monkeypatch):
    (x, y), scratch = documents(200), tmp_path / "scratch"
    scratch.mkdir()
    write(scratch / "mine", "keep")
    for place in (None, scratch):
        with monkeypatch.context() as killed:
            killed.setattr("dospa.storage.folder.Folder.remove_tree", lambda _: None)
            killed.setattr("dospa.data.store.writer.finish", lambda _: None)
            dospa.import_data(tmp_path / f"{place is None}", X, Y, scratch=place)
        assert list(tmp_path.rglob("*.partial"))
        store = dospa.import_data(tmp_path / f"{place is None}", x, y, x, y, scratch=place)
        assert not [*tmp_path.rglob("*.partial"), *tmp_path.glob("*/train/x/c/0/0")]
        assert (stored_sparse(store)[0] != x).nnz == 0
    assert [path.name for path in scratch.iterdir()] == ["mine"]


@pytest.mark.parametrize("before", [0, 100_000, 349_000])  # lines: 2 MB are read at a time
@pytest.mark.parametrize("filler", ["x" * (2**22 - 6), "é" * (2**21 - 3)], ids=["ascii", "utf-8"])
def test_a_line_may_have_4_mb_and_no_more(identity, tmp_path, before, filler):
    def with_comment(text):
        lines = "0 1:1\n" * before + f"1 2:1#{text}\n" + "0 1:2\n1 2:2\n" * 5
        return write(tmp_path / "long.svm", lines)

    with pytest.raises(dospa.DospaError, match=f"line {before + 1:,} is longer than 4 MB"):
        identity(with_comment(filler + "x"))
    if not before:
        assert identity(with_comment(filler)) == identity(with_comment(""))
