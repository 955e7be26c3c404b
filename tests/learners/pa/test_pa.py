import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import SGDClassifier

from dospa.kernels.dos import step_size
from dospa.learners.base import NotFiniteError
from dospa.learners.pa.dos import DoS
from dospa.learners.pa.linear import Linear
from tests import reference
from tests.learners.trained import Trained, examples

SOFT = [{}, {"variant": "pa1", "c": 0.05}, {"variant": "pa2", "c": 0.05}]
OURS = [{"variant": "sgd", "rate": 0.1}, {"variant": "polyak"}, {"variant": "flow"}]


@pytest.mark.parametrize("options", SOFT)
@pytest.mark.parametrize("rank", [0, 1, 3, 5, 8, 12, 24, 56, 100, 128])
@pytest.mark.kernel
def test_kernels_follow_the_equations(rank, options):
    x, label = examples(120)
    trained = Trained(DoS(rank=rank, **options) if rank else Linear(**options), x.shape[1])
    Z = reference.rows(x)
    models, margins = reference.iterates(trained["last"], Z, 1 - 2 * label, **options)
    mistakes, updates = trained.feed(x, label)
    assert (mistakes, updates) == ((margins <= 0).sum(), (margins < 1).sum())
    np.testing.assert_allclose(trained["last"], models[-1], atol=2e-4)
    np.testing.assert_allclose(trained["naive"], models.mean(axis=0), atol=2e-4)
    expected = reference.scores(trained["last"][None], Z)[:, 0]
    np.testing.assert_allclose(trained.scores(x), expected, atol=1e-4)
    assert trained.measure("hinge_loss") == pytest.approx(np.maximum(1 - margins, 0).sum(), 1e-4)
    assert trained.measure("weight_norm") == pytest.approx(np.linalg.norm(models[-1]), 1e-4)


@pytest.mark.parametrize("options", OURS)
@pytest.mark.parametrize("rank", [1, 8, 13])
@pytest.mark.kernel
def test_the_other_rules_follow_their_equations(rank, options):
    x, label = examples(150)
    trained = Trained(DoS(rank=rank, **options), x.shape[1])
    models, margins = reference.iterates(
        trained["last"], reference.rows(x), 1 - 2 * label, **options
    )
    assert trained.feed(x, label).tolist() == [(margins <= 0).sum(), (margins < 1).sum()]
    np.testing.assert_allclose(trained["last"], models[-1], atol=2e-3)
    np.testing.assert_allclose(trained["naive"], models.mean(axis=0), atol=2e-3)


@pytest.mark.parametrize("options", OURS)
def test_the_other_rules_leave_a_start_of_zero(options):
    x, label = examples(50)
    x[::3] = 0
    trained = Trained(DoS(rank=2, scale=0, **options), x.shape[1], 0.0)
    trained.feed(x, label)
    assert 0 < trained.measure("weight_norm") < np.inf


def test_the_mean_step_size_is_that_of_the_updates():
    x, label = examples(200)
    trained, Z = Trained(Linear(), x.shape[1]), reference.rows(x)
    assert np.isnan(trained.measure("step_size"))
    _, margins = reference.iterates(trained["last"], Z, 1 - 2 * label)
    trained.feed(x, label)
    assert trained.measure("step_size") == pytest.approx(np.mean(1 - margins[margins < 1]) / 1.01)


@pytest.mark.parametrize("noise", [0, 0.05, 0.5])
def test_linear_pa_obeys_the_published_loss_bound(noise):
    """Theorem 3 of Crammer et al. (2006): on unit rows, Σℓ² ≤ (‖u‖ + 2√Σℓ*²)² for every u."""
    random = np.random.default_rng(0)
    x = random.normal(size=(900, 6)).astype(np.float32)
    x = x[np.abs(x[:, 0]) > 0.4]
    y = np.sign(x[:, 0]) * np.where(random.random(len(x)) < noise, -1, 1)
    trained, totals = Trained(Linear(), 6, bias=0.0), [0.0]
    for k in range(len(x)):
        trained.feed(x[k : k + 1], y[k : k + 1] < 0)
        totals.append(trained.measure("hinge_loss"))
    signed, squared_loss = y[:, None] * reference.rows(x, bias=0), np.sum(np.diff(totals) ** 2)

    def bound(u):
        return (np.linalg.norm(u) + 2 * np.linalg.norm(np.maximum(1 - signed @ u, 0))) ** 2

    tightest = minimize(bound, np.eye(7)[0], method="Powell").fun
    assert tightest / 10 < squared_loss <= tightest


@pytest.mark.parametrize("learner", [Linear(), DoS(rank=1), DoS(rank=8), DoS(rank=3, scale=0)])
def test_an_aggressive_step_makes_the_margin_one(learner):
    x, label = examples(60, seed=1)
    trained, aggressive = Trained(learner, x.shape[1]), 0
    for k in range(len(x)):
        _, updated = trained.feed(x[k : k + 1], label[k : k + 1])
        score = reference.scores(trained["last"][None], reference.rows(x[k : k + 1])).item()
        margin = score * (1 - 2 * label[k])
        assert margin == pytest.approx(1, abs=1e-4) if updated else margin > 1 - 1e-4
        aggressive += updated
    assert aggressive > 10


@pytest.mark.parametrize("options", SOFT)
@pytest.mark.parametrize("seed", range(4))
def test_the_dos_step_costs_what_a_general_optimiser_finds(seed, options):
    random = np.random.default_rng(seed)
    x, start = random.normal(size=(1, 3)).astype(np.float32), random.normal(size=(2, 2, 4))
    z = reference.rows(x)[0]
    y = -np.sign(reference.dos_score(start, z))
    power = {"pa1": 1, "pa2": 2}.get(options.get("variant"))

    def cost(flat, slack):
        return np.sum((flat - start.ravel()) ** 2) / 2 + (0.05 * slack**power if power else 0)

    def loss(flat):
        return 1 - y * reference.dos_score(flat.reshape(start.shape), z)

    found = minimize(
        lambda v: cost(v[:-1], v[-1]),
        np.append(start.ravel(), 0),
        bounds=[(None, None)] * start.size + [(0, None if power else 0)],
        constraints={"type": "ineq", "fun": lambda v: v[-1] - loss(v[:-1])},
        method="SLSQP",
        options={"ftol": 1e-12, "maxiter": 500},
    )
    trained = Trained(DoS(rank=2, **options), 3, start=start)
    trained.feed(x, [y < 0])
    ours = trained["last"].ravel()
    assert cost(ours, max(0, loss(ours))) == pytest.approx(found.fun, rel=1e-4)


@pytest.mark.parametrize(
    ("variant", "expected"), [("pa1", (0.555556, 0.909091)), ("pa2", (0.660013, 0.804868))]
)
def test_soft_margin_check_values(variant, expected):
    trained = Trained(DoS(rank=1, variant=variant, c=0.05), 1, 0.0, start=[[[0.5, 0]], [[1, 0]]])
    trained.feed(np.ones((1, 1), np.float32), [0])
    np.testing.assert_allclose(trained["last"][:, 0, 0], expected, atol=1e-6)


@pytest.mark.parametrize("pa2_c", [np.inf, 100.0, 0.01])
def test_the_step_size_is_right_over_many_magnitudes(pa2_c):
    from numba import njit

    solve, kappa = njit(lambda *arguments: step_size(*arguments)), 1 / (4 * pa2_c)
    sizes = [0.0, *10.0 ** np.arange(-14, 11, 2)]
    for a, b in ((a, b) for a in sizes for b in sizes if a - b < 1):
        alpha, norm = solve(a, b, 1.0, 1.0, np.inf, pa2_c)
        scale = 1 + kappa + b
        assert 0 < alpha <= 1
        assert norm**2 - b / (1 + alpha) ** 2 == pytest.approx(1 - kappa * alpha, abs=1e-9 * scale)
        assert (1 - alpha) * norm == pytest.approx(np.sqrt(a), abs=1e-5 * scale**0.5)


@pytest.mark.parametrize(("variant", "c"), [("pa", 1e12), ("pa1", 0.3), ("pa2", 0.3)])
def test_linear_pa_matches_scikit_learn(variant, c):
    x, label = examples(500)
    trained = Trained(Linear() if variant == "pa" else Linear(variant=variant, c=c), x.shape[1])
    trained.feed(x, label)
    rate = "pa2" if variant == "pa2" else "pa1"
    peer = SGDClassifier(
        learning_rate=rate, eta0=c, penalty=None, fit_intercept=False, shuffle=False
    )
    peer.partial_fit(reference.rows(x), 1 - 2 * label, classes=[-1, 1])
    np.testing.assert_allclose(trained["last"], peer.coef_[0], atol=2e-4)


@pytest.mark.parametrize("bias", [0.0, 0.1])
@pytest.mark.parametrize("options", SOFT)
def test_blank_images_and_zero_factors_stay_finite(bias, options):
    x, label = examples(50)
    x[::3] = 0
    for learner in (Linear(**options), DoS(rank=2, **options), DoS(rank=2, scale=0, **options)):
        trained = Trained(learner, x.shape[1], bias)
        trained.feed(x, label)
        assert all(np.isfinite(trained[model]).all() for model in trained.trainer.models)


@pytest.mark.parametrize(("count", "tail_start"), [(6000, 3072), (8192, 4096), (11_500, 6144)])
def test_time_averages_are_means_of_iterates_across_windows(count, tail_start):
    x, label = examples(count, 5)
    trained = Trained(Linear(), 5)
    models, _ = reference.iterates(trained["last"], reference.rows(x), 1 - 2 * label)
    trained.feed(x, label)
    np.testing.assert_allclose(trained["naive"], models.mean(axis=0), atol=1e-3)
    np.testing.assert_array_equal(trained["average"], trained["naive"])
    np.testing.assert_allclose(trained["tail"], models[tail_start:].mean(axis=0), atol=1e-3)


def test_dos_averages_are_the_plain_and_the_invariant_mean_of_its_windows():
    import dospa

    x, label = examples(2500, 6)
    trained, models = Trained(DoS(rank=2), 6), []
    for k in range(len(x)):
        trained.feed(x[k : k + 1], label[k : k + 1])
        models.append(trained["last"])
    windows = np.split(np.array(models, float), [1024, 2048])
    means, sizes = [dospa.DoSModel(*w.mean(axis=0)) for w in windows], [len(w) for w in windows]
    np.testing.assert_allclose(trained["naive"], np.mean(models, axis=0), atol=1e-4)
    for name, first in (("average", 0), ("tail", 1)):
        expected = dospa.average(means[first:], sizes[first:]).form
        np.testing.assert_allclose(dospa.DoSModel(*trained[name]).form, expected, atol=1e-3)


@pytest.mark.parametrize("learner", [Linear(), DoS(rank=3), DoS(rank=3, variant="sgd")])
def test_batching_changes_no_bit(learner):
    x, label = examples(2200, 9)
    whole, pieces = Trained(learner, 9), Trained(learner, 9)
    whole.feed(x, label)
    for first in range(0, len(x), 7):
        pieces.feed(x[first : first + 7], label[first : first + 7])
        if first % 700 == 0:
            pieces["tail"]  # looking changes nothing either
    for model in whole.trainer.models:
        np.testing.assert_array_equal(pieces[model], whole[model])


def test_an_overflow_is_reported_and_not_averaged():
    trained = Trained(DoS(rank=2), 1, start=np.inf)
    trained.feed(np.ones((1, 1), np.uint8), [0])
    with pytest.raises(NotFiniteError):
        trained["average"]
