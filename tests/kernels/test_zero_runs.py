import numpy as np
import pytest
from numcodecs import LZ4, Blosc

from dospa.data.store import shards
from dospa.kernels.rows import padded
from dospa.kernels.zero_runs import SPARE_BYTES, encode_zero_runs, max_encoded_size, pack_zero_runs
from dospa.learners.rows import SparsePacker

pytestmark = pytest.mark.kernel
GUARD = 64


def strokes(seed, n_features, longest):
    """Runs of ink and of zeros, of every length up to `longest`, that cross the ends of rows."""
    random = np.random.default_rng(seed)
    inked = np.repeat(np.arange(9000) % 2 == seed % 2, random.integers(1, longest, 9000))
    return (
        np.resize(inked, (40, n_features)) * random.integers(0, 4, (40, n_features)) * 85
    ).astype(np.uint8)


def encoded(x):
    out = np.zeros(max_encoded_size(x.size), np.uint8)
    return out[: encode_zero_runs(x.ravel(), x.ravel().view(np.uint16), out)].tobytes()


def packed(stream, x, needed=40):
    """The rows, or None. Nothing may be written past the room that dense rows would need."""
    room = len(x) * padded(x.shape[1]) + 16
    rows = SparsePacker(True, 0.1)(x, np.arange(len(x)))
    rows = rows._replace(
        value=np.full(room + GUARD, 7, np.uint8), feature=np.full(room // 2 + GUARD, 7, np.uint16)
    )
    rows.stop[:] = rows.scale[:] = 0
    is_ours = pack_zero_runs(
        np.frombuffer(stream + bytes(SPARE_BYTES), np.uint8), True, rows, 0, needed
    )
    assert (rows.value[-GUARD:] == 7).all() and (rows.feature[-GUARD:] == 7).all()
    return rows.take(slice(needed)) if is_ours else None


def assert_same_rows(found, x):
    expected = SparsePacker(True, 0.1)(x, np.arange(len(x)))
    size = expected.stop[-1]
    for name, count in {
        "start": None,
        "stop": None,
        "scale": None,
        "value": size,
        "feature": size // 2,
    }.items():
        np.testing.assert_array_equal(getattr(found, name)[:count], getattr(expected, name)[:count])


@pytest.mark.parametrize("longest", [2, 7, 40, 700])
@pytest.mark.parametrize("n_features", [2, 14, 16, 784])
@pytest.mark.parametrize("seed", [0, 1])
def test_the_library_reads_it_and_it_gives_the_same_rows(seed, n_features, longest):
    for x in (strokes(seed, n_features, longest), np.full((40, n_features), seed, np.uint8)):
        assert LZ4().decode(x.size.to_bytes(4, "little") + encoded(x)) == x.tobytes()
        for needed in (1, 23, 40):
            assert_same_rows(packed(encoded(x), x, needed), x[:needed])


def test_any_other_stream_is_declined_or_read_as_the_library_reads_it():
    x, random = strokes(0, 30, 25), np.random.default_rng(0)
    assert packed(LZ4().encode(x)[4:], x) is None
    for _ in range(2000):
        stream = bytearray(encoded(x)[: random.choice([None, random.integers(1, 300)])])
        stream[random.integers(len(stream))] = random.choice([0, 1, 255, random.integers(256)])
        if (rows := packed(bytes(stream), x)) is not None:
            same = LZ4().decode(x.size.to_bytes(4, "little") + stream)
            assert_same_rows(rows, np.frombuffer(same, np.uint8).reshape(x.shape).copy())


def test_a_chunk_is_a_plain_blosc_frame():
    sparse = strokes(0, 784, 40)
    for x, is_ours in ((sparse, True), (sparse + 1, False), (sparse[:, :-1].copy(), False)):
        content = shards.unseal(shards.encode_chunk(x, len(x), "lz4"))
        assert Blosc().decode(content) == x.tobytes()
        assert (content[24:] == encoded(x)) == is_ours
