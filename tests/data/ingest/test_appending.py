import gzip
import shutil
import threading
from itertools import count, pairwise

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from scipy import sparse

import dospa
from dospa import DospaError, DospaWarning
from dospa.data.matrices import stack
from dospa.data.source import BLOCK, read_range
from dospa.data.store.reader import Store
from dospa.storage.folder import Folder
from tests.support import dospa_command, files_of

AS_STREAM = {"protocol": "prequential"}


def table(rows, seed=0, labels=("no", "yes"), towns=("Ayr", "Ely")):
    random = np.random.RandomState(seed)
    columns = {"size": random.normal(size=rows).round(3), "town": random.choice(towns, rows)}
    return pd.DataFrame(columns | {"label": random.choice(labels, rows)})


def matrix(rows, seed, entries=3):
    random = np.random.RandomState(seed)
    columns = np.arange(entries) * 50 + random.randint(50, size=(rows, entries))
    arrays = random.rand(columns.size) + 1, columns.ravel(), np.arange(rows + 1) * entries
    return sparse.csr_array(arrays, (rows, 5000), np.float32), random.randint(3, size=rows)


def rows_of(store):
    store = store if isinstance(store, Store) else Store.open(store)
    blocks = list(read_range(store, "train", 0, store.n_train))
    return stack([b.in_order() for b in blocks]), np.concatenate([b.label for b in blocks])


def assert_holds(store, x, y):
    found, labels = rows_of(store)
    assert found.shape == x.shape and (found != x).sum() == 0
    np.testing.assert_array_equal(labels, y)


def assert_xarray_reads(store, x, y):
    train = xr.open_zarr(store, group="train", chunks=None).sortby("position")
    np.testing.assert_array_equal(train.x, x)
    np.testing.assert_array_equal(train.label, y)


def dense(rows):
    random = np.random.RandomState(0)
    return random.rand(rows, 2).astype(np.float32), random.randint(3, size=rows)


def test_pieces_make_the_store_of_their_rows_and_earlier_readers_go_on(tmp_path):
    (x, y), ends = dense(3 * BLOCK), [0, 900, 1500, BLOCK, BLOCK + 5, 3 * BLOCK - 1]
    store, readers = tmp_path / "store", []
    for start, stop in pairwise(ends):
        dospa.import_data(store, x[start:stop], y[start:stop], append=start > 0, **AS_STREAM)
        readers.append(Store.open(store))
    for reader, stop in zip(readers, ends[1:], strict=True):
        assert_holds(reader, x[:stop], y[:stop])
    assert_xarray_reads(store, x[:-1], y[:-1])
    assert dospa.verify(store, workers=1) == []
    assert (dospa.inspect(store)["appends"], dospa.inspect(store)["test_examples"]) == (4, 0)


def test_a_sparse_store_makes_room_for_longer_rows_and_new_features(tmp_path):
    pieces = [matrix(BLOCK + 10, 0), matrix(100, 1), matrix(BLOCK, 2, entries=9), matrix(7, 3)]
    store, readers = tmp_path / "store", []
    for k, piece in enumerate(pieces):
        dospa.import_data(store, *piece, append=k > 0, **AS_STREAM)
        readers.append(Store.open(store))
    for k, reader in enumerate(readers, 1):
        x, y = map(stack, zip(*pieces[:k], strict=True))
        assert_holds(reader, x, y)
        assert sorted(reader.used_features()) == np.unique(x.indices).tolist()
    train = zarr.open_group(store, mode="r")["train"]
    arrays = train["data"][:], train["indices"][:], np.append(0, train["row_end"][:])
    plain = sparse.csr_array(arrays, shape=train.attrs["shape"])[np.argsort(train["position"][:])]
    assert (plain != x).sum() == 0


class Killed(BaseException):
    pass


def killed_at_each_change(monkeypatch, original, copy, work):
    """Do the work on a fresh copy, and stop it before its first change, its second, and so on."""
    change = Folder._change
    for limit in count():
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(original, copy)
        changes = count()

        def die(folder, verb, name, *rest, limit=limit, changes=changes):
            if not name.startswith(".claim") and next(changes) >= limit:
                raise Killed
            return change(folder, verb, name, *rest)

        with monkeypatch.context() as patch:
            patch.setattr(Folder, "_change", die)
            try:
                return work()
            except Killed:
                pass
        yield


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_a_kill_at_any_step_leaves_the_old_rows_or_all(tmp_path, monkeypatch, layout):
    x, y = dense(3000) if layout == "dense" else matrix(3000, 0)
    dospa.import_data(tmp_path / "first", x[:1100], y[:1100], **AS_STREAM)
    store, lengths = tmp_path / "store", set()

    def add():
        dospa.import_data(store, x[1100:], y[1100:], append=True)

    for _ in killed_at_each_change(monkeypatch, tmp_path / "first", store, add):
        lengths.add(length := Store.open(store).n_train)
        assert_holds(store, x[:length], y[:length])
        assert Store.open(store).damage("train", 0) is None
        if layout == "dense":
            assert_xarray_reads(store, x[:length], y[:length])
        add()
        assert_holds(store, x, y)
    assert lengths == {1100, 3000}


def test_readers_never_fail_while_rows_are_appended(tmp_path):
    (x, y), store = dense(2400), tmp_path / "store"
    dospa.import_data(store, x[:1200], y[:1200], **AS_STREAM)

    def add():
        for start in range(1200, 2400, 100):
            dospa.import_data(store, x[start : start + 100], y[start : start + 100], append=True)

    (writer := threading.Thread(target=add)).start()
    while writer.is_alive():
        reader = Store.open(store)
        assert_holds(reader, x[: reader.n_train], y[: reader.n_train])
    assert_holds(store, x, y)


def test_a_generated_store_is_read_while_it_is_extended(tmp_path, client):
    store = dospa.generate(tmp_path / "digits", 3000, cluster=client)
    reader = Store.open(store)
    before = rows_of(reader)
    dospa.generate(store, 5000, cluster=client)
    assert_holds(reader, *before)
    assert dospa.verify(store, cluster=client) == []
    with pytest.raises(DospaError, match="`dospa generate` extends it"):
        dospa.import_data(store, *before, append=True)


def test_an_append_touches_only_the_last_block(tmp_path):
    (x, y), store = dense(3 * BLOCK + 20), tmp_path / "store"
    dospa.import_data(store, x[:-10], y[:-10], **AS_STREAM)
    earlier = [path for path in store.glob("train/*/c/[012]*") if path.is_file()]
    for path in (*earlier, *store.glob("train/x/c/[012]/0")):
        path.unlink()
    dospa.import_data(store, x[-10:], y[-10:], append=True)
    np.testing.assert_array_equal(Store.open(store).read("train", 3).in_order(), x[-20:])


def test_rows_that_the_store_has_are_not_added_twice(tmp_path):
    store, days = tmp_path / "store", [table(50, seed) for seed in range(3)]
    for k, day in enumerate(days):
        day.to_csv(tmp_path / f"day{k}.csv", index=False)
    dospa.import_data(store, tmp_path / "day0.csv", **AS_STREAM)
    done = dospa_command("import", "--out", store, "--append", "--train", tmp_path / "day1.csv")
    assert "Appended 50 examples" in done.stderr
    before, resaved = files_of(store), days[1][::-1].iloc[:, ::-1].to_csv(sep=";", index=False)
    (tmp_path / "copy.gz").write_bytes(gzip.compress(resaved.encode()))
    for again in (tmp_path / "day0.csv", tmp_path / "day1.csv", tmp_path / "copy.gz", days[1]):
        dospa.import_data(store, again, append=True)
    dospa.import_data(store, tmp_path / "day0.csv", **AS_STREAM)
    assert files_of(store) == before
    dospa.import_data(store, [tmp_path / "day*.csv", tmp_path / "day2.csv"], append=True)
    np.testing.assert_allclose(rows_of(store)[0][:, 0], pd.concat(days)["size"], rtol=1e-6)


def test_new_and_absent_classes_and_categories(tmp_path):
    store = dospa.import_data(tmp_path / "store", first := table(40), **AS_STREAM)
    later = table(40, 1, labels=["YES", "maybe"], towns=["Ely", "Rye"])
    with pytest.warns(DospaWarning, match="'town' has new words, such as 'Rye'"):
        dospa.import_data(store, later, append=True)
    dospa.import_data(store, last := table(1, 2), append=True)
    (x, y), whole = rows_of(store), pd.concat([first, later, last])
    assert (classes := dospa.inspect(store)["classes"]) == ["no", "yes", "maybe"]
    assert [classes[label] for label in y] == whole.label.str.lower().tolist()
    np.testing.assert_array_equal(x[:, 1:], whole.town.to_numpy()[:, None] == ["Ayr", "Ely"])


def test_libsvm_text_may_bring_higher_indices(tmp_path):
    (tmp_path / "a.svm").write_text("1 1:1 900:2\n-1 2:1\n" * 3)
    (tmp_path / "b.svm").write_text("1 3:1 4000:2\n")
    store = dospa.import_data(tmp_path / "s", tmp_path / "a.svm", layout="sparse", **AS_STREAM)
    dospa.import_data(store, tmp_path / "b.svm", append=True)
    assert rows_of(store)[0][[-1]].indices.tolist() == [2, 3999]


def test_sorted_rows_are_shuffled_unless_the_store_is_a_stream(tmp_path):
    later = table(400, 1).sort_values("label")
    for name, changes in ("holdout", range(100, 400)), ("prequential", [1]):
        store = dospa.import_data(tmp_path / name, table(50), protocol=name)
        dospa.import_data(store, later, append=True)
        assert np.count_nonzero(np.diff(rows_of(store)[1][-400:])) in changes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="town"), "has no column 'town'"),
        (lambda t: t.drop(columns="label"), "label"),
        (lambda t: t.assign(size="large"), "column 'size': 'large' is not a number"),
        (lambda t: t.assign(age=300), "column 'age': the store holds only whole numbers"),
        (lambda t: t.assign(label=t.label.where(t.index != 3)), "the label is missing"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_by_column(tmp_path, change, message):
    whole = table(80).assign(size=np.arange(80) % 7, age=np.arange(80) % 11)
    store = dospa.import_data(tmp_path / "store", whole[:40])
    whole[40:60].to_csv(tmp_path / "good.csv", index=False)
    change(whole[60:].reset_index(drop=True)).to_csv(tmp_path / "bad.csv", index=False)
    before = files_of(store)
    with pytest.raises(DospaError, match=message) as refusal:
        dospa.import_data(store, [tmp_path / "good.csv", tmp_path / "bad.csv"], append=True)
    assert "bad.csv" in str(refusal.value) and files_of(store) == before


def test_what_else_is_refused(tmp_path):
    (x, y), store = dense(40), tmp_path / "store"
    with pytest.raises(DospaError, match="does not exist"):
        dospa.import_data(store, x, y, append=True)
    dospa.import_data(store, x, x[:, 0])
    for keys, message in (
        ({"test": x, "test_labels": y}, "training examples only"),
        ({"train_weights": y + 1}, "has weights, and the store has none"),
        ({"train": x[:, :1]}, "1 features"),
        ({"train_labels": ["many"] * 40}, "'many' is not a number"),
    ):
        with pytest.raises(DospaError, match=message):
            dospa.import_data(store, **{"train": x, "train_labels": y} | keys, append=True)
    dospa.import_data(store, x[:2], [5.0, 5.0], append=True)
    assert rows_of(store)[1][-2:].tolist() == [5, 5]


@pytest.mark.parametrize("column", ["id", "weight", "town"])
def test_files_that_differ_only_in_what_has_no_feature_are_both_added(tmp_path, column):
    first = table(30).assign(id=[f"a{k}" for k in range(30)], weight=1)
    store = dospa.import_data(tmp_path / "store", first, weight="weight", **AS_STREAM)
    values = [2, 3, 3] if column == "weight" else ["Rye", "Hull", "Hull"]
    for frame in (first, *(first[:1].assign(**{column: value}) for value in values)):
        dospa.import_data(store, frame, append=True)
    assert Store.open(store).n_train == 32


def test_a_quantity_is_not_taken_for_new_classes(tmp_path):
    store, wrong = dospa.import_data(tmp_path / "store", table(30)), table(50, 1)
    with pytest.raises(DospaError, match="new values with one row each"):
        dospa.import_data(store, wrong.assign(label=wrong["size"]), append=True)
