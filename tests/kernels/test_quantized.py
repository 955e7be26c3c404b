import numpy as np
import pytest
from numba import njit

from dospa.kernels import quantized
from dospa.learners.averaging import trainer_of
from dospa.learners.base import Setup
from dospa.learners.batch import Batch
from dospa.learners.one_vs_one import Pairs
from dospa.learners.pa.dos import DoS
from dospa.learners.rows import SparsePacker
from tests import reference

pytestmark = pytest.mark.kernel
PAIR = Pairs(((0, 1),))


@njit
def least_margins(copy, tiles, rows, y):
    quantized.quantize(copy, tiles, rows)
    return [quantized.least_margin(copy, rows, row, y, row) for row in range(len(rows.scale))]


def bounds_and_margins(factors, x, y, normalize=True):
    rows, (tiles,) = (
        SparsePacker(normalize, 0.1)(x, np.arange(len(x))),
        DoS().to_kernel_layout(factors),
    )
    bounds = least_margins(quantized.quantized_for(rows, *tiles.shape[:2]), tiles, rows, y)
    margins = y * reference.scores(factors, reference.rows(x, normalize=normalize))[:, 0]
    return np.array(bounds), margins


def sparse_bytes(random, count, n_features):
    x = random.integers(0, 256, (count, n_features)) * (random.random((count, n_features)) < 0.3)
    return x.astype(np.uint8)


@pytest.mark.parametrize("y", [1.0, -1.0])
@pytest.mark.parametrize("n_features", [5, 784])
@pytest.mark.parametrize("rank", [1, 4, 8, 12, 32])
def test_the_bound_lies_just_below_the_margin(rank, n_features, y):
    random = np.random.default_rng(rank)
    factors = random.normal(0, rank**-0.5, (1, 2, rank, n_features + 1)).astype(np.float32)
    bounds, margins = bounds_and_margins(factors, sparse_bytes(random, 300, n_features), y)
    assert (bounds <= margins).all()
    assert (margins - bounds).max() < 0.1


@pytest.mark.parametrize("n_features", [16, 256, 784, 16_384])
@pytest.mark.parametrize("normalize", [True, False])
def test_the_bound_holds_when_every_rounding_flatters(n_features, normalize):
    """Full rows and the largest weights, which also come closest to an overflow."""
    x = np.full((1, n_features), 255, np.uint8)
    for size in np.linspace(0.9, 1, 200):
        factors = np.full((1, 2, 4, n_features + 1), size, np.float32)
        factors[:, 1] *= 0.9
        factors[0, 0, 0, 0] = 1
        bounds, margins = bounds_and_margins(factors, x, 1.0, normalize)
        assert 0.5 * margins < bounds <= margins


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    "options", [{"rank": 3}, {"rank": 8}, {"rank": 12, "scale": 1e-3}, {"rank": 20, "scale": 0}]
)
def test_the_int16_copy_changes_no_bit(options, normalize):
    """Rows of floats have no int16 copy. A small start makes the weights outgrow their unit."""
    random = np.random.default_rng(0)
    x, positions = sparse_bytes(random, 20_000, 41), np.arange(20_000)
    label = (x[:, 0] > x[:, 1]).astype(np.int16)
    learner, setup, results = trainer_of(DoS(**options)), Setup(42, 0.1), []
    for values in (x, x.astype(np.float32)):
        state, rows = learner.start(setup, PAIR), SparsePacker(normalize, 0.1)(values, positions)
        counts = learner.train(setup, state, Batch(rows, label, positions, PAIR, 0, len(x)))
        results.append([counts, *state.values()])
    assert 100 < counts[0, 1] < len(x) / 4
    for quick, full in zip(*results, strict=True):
        np.testing.assert_array_equal(quick, full)
