import gzip
import io

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file

import dospa
from dospa.data.infimnist import mnist
from dospa.data.source import BLOCK
from dospa.data.store.reader import Store
from tests.data.files import blobs, idx, write


def exported(data, form, **keys):
    buffer = io.BytesIO()
    dospa.export(data, buffer, form, **keys)
    return buffer.getvalue()


def test_the_test_digits_are_the_files_of_mnist(store, tmp_path):
    dospa.export(store, tmp_path / "pat.gz", "pat", group="test")
    images = mnist.images("test").reshape(-1, 28, 28)
    assert gzip.decompress((tmp_path / "pat.gz").read_bytes()) == idx(images)
    assert exported("infimnist", "lab", group="test") == idx(mnist.labels("test"))
    text = exported(store, "svm", start=5, examples=50)
    x, y = load_svmlight_file(io.BytesIO(text), n_features=784, zero_based=False)
    np.testing.assert_array_equal(x.toarray(), mnist.images("train")[5:55])
    np.testing.assert_array_equal(y, mnist.labels("train")[5:55])


@pytest.mark.parametrize("form", ["pat", "lab", "svm"])
def test_a_range_across_blocks_is_the_same_stored_or_not(store, form):
    keys = {"start": BLOCK - 10, "examples": 25}
    assert exported(store, form, **keys) == exported("infimnist", form, **keys)


@pytest.mark.parametrize("forms", [("pat", "lab"), ("svm",)])
@pytest.mark.parametrize("kind", ["bytes", "floats"])
def test_export_then_import_is_the_identity(tmp_path, forms, kind):
    x, y = blobs([-1, 7, 300] if kind == "floats" else [3, 8])
    x = x * np.logspace(-30, 28, 12) if kind == "floats" else (x > 0) * 200
    first, files = dospa.import_data(tmp_path / "first", x, y), {}
    for group in ("train", "test"):
        for key, form in zip((group, f"{group}_labels"), forms, strict=False):
            files[key] = tmp_path / key
            dospa.export(first, files[key], form, group=group)
    second = dospa.import_data(tmp_path / "second", **files, n_features=12)
    assert Store.open(second).info.identity == Store.open(first).info.identity


def test_what_cannot_be_written_is_refused(tmp_path):
    store = dospa.import_data(tmp_path / "store", *blobs(["a b", "c"]))
    for form, keys, cause in [
        ("lab", {}, "--class-numbers"),
        ("svm", {}, "--class-numbers"),
        ("pat", {"start": 40, "examples": 9}, "past the 48"),
        ("pat", {"start": 48}, "past the 48"),
    ]:
        with pytest.raises(dospa.DospaError, match=cause):
            dospa.export(store, tmp_path / "out", form, **keys)
    assert [path.name for path in tmp_path.iterdir()] == ["store"]
    assert set(exported(store, "lab", class_numbers=True)[8:]) == {0, 1}
    with pytest.raises(dospa.DospaError, match="already exists"):
        dospa.export(store, write(tmp_path / "mine", "keep"), "pat")
    assert (tmp_path / "mine").read_text() == "keep"
