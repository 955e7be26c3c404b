"""Sparse stores hold what they were given, for dospa and for SciPy alone, and notice damage."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import sparse

import dospa
from dospa.data.source import BLOCK
from dospa.data.store.reader import USED_FEATURES, Store, file_name
from tests.data.files import documents, stored_sparse
from tests.data.store.test_damage import HARMS
from tests.support import files_of

X, Y = documents(BLOCK + 500, classes=3, width=2**24)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return Path(dospa.import_data(tmp_path_factory.mktemp("wide") / "store", X, Y, X[:99], Y[:99]))


def assert_same(found, expected):
    assert found.shape == expected.shape and (found != expected).nnz == 0


@pytest.mark.parametrize("compression", ["lz4", "zstd"])
@pytest.mark.parametrize(("width", "dtype"), [(2**16, np.float32), (2**16 + 1, np.uint8)])
def test_scipy_assembles_a_store_without_dospa(tmp_path, compression, width, dtype):
    x, y = documents(BLOCK + 500, width=width, words=5000)
    x.data = (x.data + 1).astype(dtype)
    x.indices[x.indptr[1] - 1] = width - 1
    store = dospa.import_data(tmp_path / "store", x, y, x[:7], y[:7], compression=compression)
    found, names = stored_sparse(store)
    assert_same(found, x)
    assert found.dtype == dtype and names == list(map(str, y))
    assert_same(stored_sparse(store, "test")[0], x[:7])
    assert_same(Store.open(store).read("train", 1).in_order(), x[BLOCK:])
    assert xr.open_zarr(store).used_features.values.tolist() == np.unique(x.indices).tolist()
    assert xr.open_zarr(store, group="train").sizes["example"] == len(y)


@pytest.mark.parametrize("seed", range(4))
def test_any_choice_of_rows_is_read(wide, seed):
    random = np.random.default_rng(seed)
    wanted = random.random(BLOCK) < [0.0001, 0.5, 1, 0][seed]
    wanted &= np.isin(Y[:BLOCK], random.choice(3, 2, replace=False))
    found = Store.open(wide).read("train", 0, lambda _, position: wanted[position])
    assert_same(found.in_order(), X[np.flatnonzero(wanted)])


def test_a_row_may_span_many_chunks_and_a_block_may_be_empty(tmp_path):
    x = sparse.lil_array((BLOCK + 2, 20_000), dtype=np.float32)
    x[5] = np.arange(1, 20_001)
    x, y = x.tocsr(), np.arange(BLOCK + 2) % 2
    store = dospa.import_data(tmp_path / "store", x, y, x[:2], y[:2])
    assert_same(stored_sparse(store)[0], x)
    assert_same(Store.open(store).read("train", 0).in_order(), x[:BLOCK])
    assert Store.open(store).read("train", 1).x.nnz == 0


@pytest.mark.parametrize("array", ["data", "indices", "row_end", "manifest"])
def test_every_harm_is_named(wide, tmp_path, array):
    copy, name = Path(shutil.copytree(wide, tmp_path / "copy")), file_name("train", array, 1)
    for harm in HARMS.values():
        harm(copy / name, copy / file_name("train", array, 0))
        with pytest.raises(dospa.DospaError, match=f"train block 1 of {copy} is damaged: {name} "):
            Store.open(copy).read("train", 1)
        assert name in Store.open(copy).damage("train", 1)
        shutil.copy(wide / name, copy / name)


def test_importing_again_repairs_only_what_is_damaged(wide, tmp_path, client, run):
    copy = Path(shutil.copytree(wide, tmp_path / "copy"))
    before, sound = files_of(copy), copy / file_name("train", "data", 0)
    written = sound.stat().st_mtime_ns
    for name in (USED_FEATURES, file_name("train", "indices", 1)):
        HARMS["first bit"](copy / name, None)
    assert len(dospa.verify(copy, cluster=client)) == 2
    with pytest.raises(dospa.DospaError, match=r"used_features.* is missing or altered"):
        run(data=copy, learners="linear")
    dospa.import_data(copy, X, Y, X[:99], Y[:99])
    assert files_of(copy) == before and sound.stat().st_mtime_ns == written


def test_the_layout_follows_the_width_unless_it_is_given(tmp_path):
    x, y = documents(300, width=4096)
    assert dospa.inspect(dospa.import_data(tmp_path / "found", x, y))["layout"] == "sparse"
    assert (
        dospa.inspect(dospa.import_data(tmp_path / "narrow", x[:, :2000], y))["layout"] == "dense"
    )
    asked = [
        dospa.import_data(tmp_path / f"{k}", data, y, layout="sparse")
        for k, data in enumerate((x, x.toarray()))
    ]
    assert dospa.inspect(asked[0])["source"] == dospa.inspect(asked[1])["source"]
    assert dospa.inspect(asked[0])["layout"] == "sparse"
    with pytest.raises(dospa.DospaError, match="--layout dense allows 16,384"):
        dospa.import_data(tmp_path / "refused", X[:50], Y[:50], layout="dense")
    with pytest.raises(dospa.DospaError, match="more than the limit, 67,108,864"):
        dospa.import_data(tmp_path / "refused", *documents(50, width=2**26 + 1))
