"""Learners take the steps on the rows of a sparse store that they take on any other."""

import numpy as np
import pytest
from scipy import sparse

from dospa.learners.base import Setup
from dospa.learners.batch import Batch
from dospa.learners.pa import symmetry
from dospa.learners.registry import make_entry
from dospa.learners.rows import SparsePacker, UsedFeaturePacker, to_dense
from tests import reference
from tests.data.files import documents
from tests.learners.trained import PAIR

pytestmark = pytest.mark.kernel
# So few words that a row's padding often has the feature of its last value.
X, Y = documents(400, words=21)
USED, EVERY = np.unique(X.indices), np.arange(400)


@pytest.mark.parametrize("normalize", [True, False])
def test_features_without_a_place_count_only_towards_the_norm(normalize):
    rows = UsedFeaturePacker(normalize, 0.1, USED[3:], X.shape[1])(X, EVERY[::-3])
    expected = reference.rows(X[:, USED].toarray()[::-3], 0.1, normalize)
    np.testing.assert_allclose(to_dense(rows), expected[:, 3:], rtol=1e-6)
    np.testing.assert_allclose(rows.squared_norm, np.sum(expected**2, axis=1), rtol=1e-6)


@pytest.mark.parametrize(
    "name",
    [
        "linear",
        "dos-3",
        "dos-9",
        "perceptron",
        "arow",
        pytest.param("fm-2", marks=pytest.mark.slow),
    ],
)
def test_csr_rows_train_as_rows_by_twos_do(name):
    csr = UsedFeaturePacker(True, 0.1, USED, X.shape[1])(X, EVERY)
    by_twos = SparsePacker(True, 0.1).from_csr(sparse.csr_array(X[:, USED]))
    learner, found = make_entry(name, 0, Setup(len(USED) + 1, 0.1), PAIR).learner, []
    for rows, is_sparse in ((csr, True), (by_twos, False)):
        setup = Setup(len(USED) + 1, 0.1, sparse=is_sparse)
        state = learner.start(setup, PAIR)
        learner.train(setup, state, Batch(rows, Y[:100].astype("i2"), EVERY[:100], PAIR, 0, 100))
        mean = learner.window_mean(setup, state)[0].astype(np.float32)
        found.append((state["weights"], mean, learner.score(setup, mean, PAIR, rows)))
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max())


@pytest.mark.parametrize("kind", ["any", "flat", "zero"])
def test_the_wide_canonical_form_is_the_canonical_form(kind):
    factors = np.random.default_rng(0).normal(size=(2, 2, 3, 5000))
    factors *= {"any": 1, "flat": np.array([1, 0, 1])[:, None], "zero": 0}[kind]
    found, expected = symmetry.canonical_of_wide(factors), symmetry.canonical(factors)
    signs = np.sign(np.sum(found * expected, axis=-1, keepdims=True))
    np.testing.assert_allclose(found * signs, expected, atol=1e-8)
