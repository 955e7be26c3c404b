import numpy as np
import pytest
from sklearn.linear_model import SGDClassifier
from sklearn.metrics.pairwise import rbf_kernel

from dospa.learners.alternatives.arow import AROW
from dospa.learners.alternatives.fm import FactorizationMachine
from dospa.learners.alternatives.kernel_pa import KernelPA, cosines_and_sines
from dospa.learners.alternatives.perceptron import Perceptron
from dospa.learners.rows import dense_rows
from tests import reference
from tests.learners.trained import Trained, examples

TWINS = [
    (Perceptron(), reference.perceptron, {}),
    (AROW(r=0.3), reference.arow, {"r": 0.3}),
    *((FactorizationMachine(rank=k, rate=0.1), reference.fm, {"rate": 0.1}) for k in (1, 8, 19)),
]
LEARNERS = [Perceptron(), AROW(), FactorizationMachine(rank=3), KernelPA(budget=64)]


def pack_densely(x, chosen):
    whole_vectors = np.pad(x[chosen].astype(np.float32), ((0, 0), (0, -x.shape[1] % 16)))
    return dense_rows(whole_vectors, x.shape[1], True, 0.1)


def check(trained, x, label, margins, models):
    mistakes, _ = trained.feed(x, label)
    assert mistakes == (margins <= 0).sum()
    np.testing.assert_allclose(trained["last"], models[-1], atol=5e-4)
    np.testing.assert_allclose(trained["naive"], np.mean(models, axis=0), atol=5e-4)
    assert trained.measure("hinge_loss") == pytest.approx(np.maximum(1 - margins, 0).sum(), 1e-4)
    assert trained.measure("weight_norm") == pytest.approx(np.linalg.norm(models[-1]), 1e-4)


@pytest.mark.parametrize(("n_features", "is_dense"), [(37, False), (32, False), (37, True)])
@pytest.mark.parametrize(("learner", "twin", "options"), TWINS)
@pytest.mark.kernel
def test_kernels_follow_the_equations(learner, twin, options, n_features, is_dense):
    x, label = examples(200, n_features)
    trained, Z = Trained(learner, n_features), reference.rows(x)
    trained.pack = pack_densely if is_dense else trained.pack
    steps = twin(trained["last"].astype(float), Z, 1 - 2 * label, **options)
    margins, models = map(np.array, zip(*steps, strict=True))
    check(trained, x, label, margins, models)
    score = reference.fm_score if twin is reference.fm else np.dot
    np.testing.assert_allclose(trained.scores(x), [score(models[-1], z) for z in Z], atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"variant": "pa1", "c": 0.5}])
@pytest.mark.kernel
def test_kernel_pa_is_linear_pa_on_its_map(options):
    x, label = examples(700)
    trained = Trained(KernelPA(budget=96, gamma=3, **options), x.shape[1])
    mapped = reference.fourier_rows(reference.rows(x), trained.setup.prepared["frequencies"])
    models, margins = reference.iterates(np.zeros(97), mapped, 1 - 2 * label, **options)
    check(trained, x, label, margins, models)
    np.testing.assert_allclose(trained.scores(x), mapped @ models[-1], atol=1e-3)


def test_the_map_approaches_the_gaussian_kernel():
    Z = reference.rows(examples(30)[0], bias=0)
    frequencies = Trained(KernelPA(budget=2**14, gamma=1.5), 37).setup.prepared["frequencies"]
    mapped = reference.fourier_rows(Z, frequencies)
    np.testing.assert_allclose(mapped @ mapped.T, rbf_kernel(Z, gamma=1.5), atol=0.04)


@pytest.mark.kernel
def test_cosines_and_sines_match_numpy():
    turns = np.linspace(-40, 40, 4800, dtype=np.float32).reshape(-1, 16)
    out, angles = np.empty((300, 2, 16), np.float32), 2 * np.pi * turns.astype(float)
    cosines_and_sines(turns, out.ravel())
    np.testing.assert_allclose(out, np.stack([np.cos(angles), np.sin(angles)], 1), atol=2e-6)


@pytest.mark.parametrize(("model", "average"), [("last", False), ("average", True)])
def test_the_perceptron_matches_scikit_learn(model, average):
    x, label = examples(3000)
    trained = Trained(Perceptron(), x.shape[1])
    trained.feed(x, label)
    fixed = {"learning_rate": "constant", "eta0": 1, "fit_intercept": False, "shuffle": False}
    peer = SGDClassifier("perceptron", penalty=None, average=average, **fixed)
    peer.partial_fit(reference.rows(x), 1 - 2 * label, classes=[-1, 1])
    np.testing.assert_allclose(trained[model], peer.coef_[0], atol=1e-4)


@pytest.mark.parametrize("learner", LEARNERS)
def test_batching_changes_no_bit(learner):
    x, label = examples(2200, 9)
    whole, pieces = Trained(learner, 9), Trained(learner, 9)
    whole.feed(x, label)
    for first in range(0, len(x), 7):
        pieces.feed(x[first : first + 7], label[first : first + 7])
    np.testing.assert_equal(pieces.state, whole.state)


@pytest.mark.parametrize("bias", [0.0, 0.1])
@pytest.mark.parametrize("learner", LEARNERS)
def test_blank_images_stay_finite(learner, bias):
    x, label = examples(50)
    x[::3] = 0
    trained = Trained(learner, x.shape[1], bias)
    trained.feed(x, label)
    assert all(np.isfinite(array).all() for array in trained.state.values())


def test_large_features_do_not_freeze_a_weight_of_arow():
    for seed in range(10):
        x = np.random.default_rng(seed).normal([5e4, 0, 0], [1e4, 1, 1], (100, 3))
        trained = Trained(AROW(), 3, bias=1.0, normalize=False)
        trained.feed(x.astype(np.float32), x[:, 1] > 0)
        assert (trained.state["variance"][0, :4] > 0).all()
