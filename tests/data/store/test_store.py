import numpy as np
import pytest
import xarray as xr

import dospa
from dospa.data.infimnist import mnist
from dospa.data.infimnist.generator import Infimnist
from dospa.data.source import BLOCK
from dospa.data.store.reader import Store
from tests.conftest import STORE_EXAMPLES
from tests.data.files import blobs

SOURCE = Infimnist()


def in_stream_order(store, group):
    data = xr.open_zarr(store, group=group).load()
    return data.isel(example=np.argsort(data.position.values))


@pytest.mark.filterwarnings("error")
def test_xarray_reads_a_store_without_warnings(store):
    train, test = in_stream_order(store, "train"), in_stream_order(store, "test")
    positions = np.arange(STORE_EXAMPLES)
    assert train.x.dims == ("example", "feature")
    assert train.attrs["format_version"] == 3 and "not the official" in train.attrs["source"]
    np.testing.assert_array_equal(train.position, positions)
    np.testing.assert_array_equal(train.x, SOURCE.digits(positions))
    np.testing.assert_array_equal(train.label, mnist.labels("train")[positions % 60_000])
    np.testing.assert_array_equal(test.x, mnist.images("test"))
    assert train.label.dtype.kind == "i" and list(train.class_name.values) == list("0123456789")


@pytest.mark.filterwarnings("error")
def test_a_zstd_store_holds_the_same(tmp_path, client):
    store = dospa.generate(
        tmp_path / "s", 1500, recipe=dospa.Recipe(compression="zstd"), cluster=client
    )
    expected = mnist.images("train")[:1500]
    np.testing.assert_array_equal(in_stream_order(store, "train").x, expected)
    np.testing.assert_array_equal(Store.open(store).read("train", 0).in_order(), expected)


@pytest.mark.parametrize("classes", [[0], [4, 9], [1, 2, 7], []])
@pytest.mark.parametrize("block", [0, 1])
def test_part_of_a_stored_block_equals_the_generated_one(store, block, classes):
    def wanted(label, position):
        return np.isin(label, classes) & (position % BLOCK > 99) & (position < STORE_EXAMPLES)

    stored, made = (
        Store.open(store).read("train", block, wanted),
        SOURCE.read("train", block, wanted),
    )
    np.testing.assert_array_equal(stored.in_order(), made.in_order())
    np.testing.assert_array_equal(stored.position, made.position)
    np.testing.assert_array_equal(stored.label, made.label)


def test_verify_counts_the_examples_that_there_are(client, tmp_path):
    events = []
    store = dospa.import_data(tmp_path / "store", *blobs(["cat", "dog"], each=1500))
    assert dospa.verify(store, cluster=client, progress=events.append) == []
    assert [event for event in events if event.total][-1] == ("Verifying", 3000, 3000)
