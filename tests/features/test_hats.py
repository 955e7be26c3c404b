import numpy as np
import pytest
from scipy import sparse
from scipy.interpolate import BSpline

import dospa
from dospa.data.store.reader import Store
from dospa.features.base import USED
from dospa.features.hats import Hats


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_hats_are_b_splines_of_degree_one(tmp_path, layout):
    random = np.random.default_rng(0)
    x = np.column_stack(
        [random.lognormal(0, 2, 500), random.integers(3, size=500), random.integers(2, size=500)]
    )
    x, y = x.astype(np.float32), np.arange(500) % 2
    store = Store.open(dospa.import_data(tmp_path / "store", x, y, x, y, layout=layout))
    given, every = sparse.csr_array(x) if layout == "sparse" else x, np.arange(500)
    features = Hats(knots=5)
    fitted = features.fit(store.info, given, every) | {USED: np.arange(3)}
    rows = features.packer(store.info, fitted)(given, every)

    knots = np.quantile(x[:, 0], [0.1, 0.3, 0.5, 0.7, 0.9], method="nearest"), np.arange(3.0)
    hats = [
        BSpline.design_matrix(np.clip(column, q[0], q[-1]), np.r_[q[0], q, q[-1]], 1).toarray()
        for column, q in zip(x.T, knots, strict=False)
    ]
    standard = np.clip((x[:, :2] - x[:, :2].mean(0)) / x[:, :2].std(0), -5, 5)
    expected = np.column_stack([standard, x[:, 2], *hats])
    expected /= np.sqrt(np.mean(np.sum(expected**2, axis=1)))
    found = dospa.to_dense(rows)
    np.testing.assert_allclose(found[:, :11], expected, atol=1e-5)
    assert not found[:, 11:-1].any() and (found[:, -1] == np.float32(0.3)).all()
    assert np.count_nonzero(found, axis=1).max() == 7
