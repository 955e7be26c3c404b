import numpy as np
import pytest
from scipy import sparse

from dospa.learners.rows import SparsePacker, to_dense
from tests import reference

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("n_features", [1, 15, 16, 17, 31, 784, 70_000])
def test_every_input_form_gives_the_same_rows(n_features, normalize):
    random = np.random.default_rng(n_features)
    x = (
        random.integers(1, 256, (40, n_features)) * (random.random((40, n_features)) < 0.4)
    ).astype(np.uint8)
    x[0], x[1] = 0, 255
    chosen = random.permutation(40)
    pack = SparsePacker(normalize, 0.1)
    from_bytes = to_dense(pack(x, chosen))
    expected = reference.rows(x[chosen], normalize=normalize)
    np.testing.assert_allclose(from_bytes, expected, rtol=1e-6)
    np.testing.assert_allclose(pack(x, chosen).squared_norm, (expected**2).sum(axis=1), rtol=1e-6)
    floats = x.astype(np.float32)
    np.testing.assert_array_equal(to_dense(pack(floats, chosen)), from_bytes)
    np.testing.assert_array_equal(
        to_dense(pack.from_csr(sparse.csr_array(floats[chosen]))), from_bytes
    )


def test_huge_and_negative_values_normalise():
    x = np.array([[3e30, -4e30], [-3e-30, 4e-30]], np.float32)
    rows = to_dense(SparsePacker(True, 0.0)(x, np.arange(2)))
    np.testing.assert_allclose(rows, [[0.6, -0.8, 0], [-0.6, 0.8, 0]], rtol=1e-6)
