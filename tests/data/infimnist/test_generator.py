import hashlib

import numpy as np
import pytest

import dospa
from dospa.data.infimnist import mnist
from dospa.data.infimnist.generator import Infimnist, deformations
from dospa.data.source import read_range
from dospa.data.store.reader import Store
from tests import reference

# SHA-256 of indices i to i + 999, as the authors' generator makes them from the stand-in files.
CHECK_VALUES = {
    9500: "58e21b431de5fa9b2f340b2afab4af73ffcdd912994d7984807f67af000fdacd",
    69500: "00bcf7588b0df31dfb44bf8033e7f92e067b875d2cf8a457041b93baa613e858",
    1234567: "162aab5e6137af23940e7661ea304e078f208ebaa3a44f46e596db7de3d3a146",
    8109000: "48efd01b2ef478ff65315cb5ce45de988e615c954ca6044e3c8bb49586934fe9",
    99999000: "e8ac2653e4dccb1ddc34bd22c8b0f5e8b8f48bf0b7d35cdbfba2186300ccf42d",
    5000000000: "f29effcc2a8d13f48e6fed88c794d5f408e3942425250e0f7ee8564756865542",
}


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("official")
    tables = [
        ("fields_float_1522x28x28.bin", 1522 * 784, 7919, 2001, 1000, 1000),
        ("tangVec_float_60000x28x28.bin", 60000 * 2 * 784, 31, 401, 200, 3),
    ]
    for name, size, factor, period, middle, divisor in tables:
        cycle = (np.arange(period) * factor % period - middle).astype("<f4") / np.float32(divisor)
        np.tile(cycle, size // period + 1)[:size].tofile(folder / name)
    yield folder
    for file in folder.iterdir():
        file.unlink()


def indices(source, first, count):
    test = read_range(source, "test", first, 10_000) if first < 10_000 else []
    train = read_range(source, "train", max(0, first - 10_000), first + count - 10_000)
    return np.concatenate([block.in_order() for block in (*test, *train)])


@pytest.mark.parametrize("first", CHECK_VALUES)
def test_the_generator_reproduces_the_check_values(stand_ins, first):
    digits = indices(Infimnist(official=stand_ins), first, 1000)
    assert hashlib.sha256(digits.tobytes()).hexdigest() == CHECK_VALUES[first]


def test_a_store_from_official_files_holds_those_bytes_and_says_so(stand_ins, tmp_path, client):
    store = Store.open(dospa.generate(tmp_path / "s", 61_000, official=stand_ins, cluster=client))
    assert hashlib.sha256(indices(store, 69500, 1000).tobytes()).hexdigest() == CHECK_VALUES[69500]
    assert "official format" in store.info.description


def test_official_files_of_the_wrong_size_are_refused(tmp_path):
    (tmp_path / "fields_float_1522x28x28.bin").write_bytes(b"short")
    with pytest.raises(dospa.DospaError, match="has 5 bytes"):
        dospa.generate(tmp_path / "store", 10, official=tmp_path)
    assert not (tmp_path / "store").exists()


def test_the_builtin_stream_follows_the_rule():
    fields, _ = deformations(Infimnist())
    np.testing.assert_allclose(np.sqrt(np.mean(fields**2, axis=1)), 0.7, atol=1e-3)
    positions = np.arange(60_000, 10**9, 3_333_331)
    expected = [
        reference.infimnist(int(p) + 10_000, mnist.images("train"), fields) for p in positions
    ]
    shortfall = expected - Infimnist().digits(positions).astype(float)
    assert shortfall.min() > -1e-3 and shortfall.max() < 1 + 1e-3  # bytes are truncated


@pytest.mark.kernel
def test_the_builtin_bytes_are_pinned():
    digits = Infimnist().digits(np.arange(0, 10**8, 9_973))
    assert (
        hashlib.sha256(digits.tobytes()).hexdigest()
        == "e0e98ef6cc02aea6b2287395b8d01d43da417bfc49cd3ca3a27191cf9b393763"
    )


@pytest.mark.parametrize("option", [{"strength": 1.0}, {"smoothness": 3.0}, {"seed": 1}])
def test_generator_options_change_the_digits_and_are_recorded(option, tmp_path, client):
    recipe = dospa.Recipe(generator=option)
    store = Store.open(dospa.generate(tmp_path / "s", 60_100, recipe=recipe, cluster=client))
    assert store.info.generator.items() >= option.items()
    default = indices(Infimnist(), 70_000, 100)
    assert (indices(store, 70_000, 100) != default).any(axis=1).all()


def test_the_bundled_mnist_is_the_original():
    header = np.array([2051, 10_000, 28, 28], ">i4").tobytes()
    digest = hashlib.sha256(header + mnist.images("test").tobytes()).hexdigest()
    assert digest == "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7"
