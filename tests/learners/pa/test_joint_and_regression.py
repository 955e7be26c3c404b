import numpy as np
import pytest
from scipy.optimize import minimize

from dospa.learners.alternatives.fm import FactorizationMachine
from dospa.learners.joint import Joint
from dospa.learners.pa.dos import DoS
from dospa.learners.pa.linear import Linear
from dospa.learners.regression import REGRESSION
from tests import reference
from tests.learners.trained import Trained, examples

SOFT = [{}, {"variant": "pa1", "c": 0.05}, {"variant": "pa2", "c": 0.05}]
OURS = [{"variant": "sgd", "rate": 0.1}, {"variant": "polyak", "rate": 0.5}, {"variant": "flow"}]
RULES = [(0, rule) for rule in SOFT] + [(rank, rule) for rank in (1, 9) for rule in SOFT + OURS]
X = examples(100)[0]
Z = reference.rows(X)
CLASSES, TARGETS = X[:, :5].argmax(axis=1), 3 * Z[:, 0] * Z[:, 1] - 4 * Z[:, 2] + 0.5


def learner(rank, options):
    return DoS(rank=rank, **options) if rank else Linear(**options)


@pytest.mark.parametrize(("rank", "options"), [*RULES, (3, {"variant": "softmax", "rate": 0.3})])
@pytest.mark.kernel
def test_joint_kernels_follow_the_equations(rank, options):
    trained = Trained(learner(rank, options), X.shape[1], part=Joint.of(5))
    models, margins = [trained["last"].astype(float)], []
    for z, label in zip(Z, CLASSES, strict=True):
        model, margin = reference.joint_step(models[-1], z, label, **options)
        models.append(model)
        margins.append(margin)
    assert trained.feed(X, CLASSES)[0] == np.sum(np.less_equal(margins, 0))
    np.testing.assert_allclose(trained["last"], models[-1], atol=2e-3)
    np.testing.assert_allclose(trained["naive"], np.mean(models[1:], axis=0), atol=2e-3)
    np.testing.assert_allclose(trained.scores(X), reference.scores(trained["last"], Z), atol=1e-4)
    hinge_loss = np.maximum(1 - np.array(margins), 0).sum()
    assert trained.measure("hinge_loss") == pytest.approx(hinge_loss, 1e-3)


@pytest.mark.parametrize(("rank", "options"), RULES)
@pytest.mark.kernel
def test_regression_kernels_follow_the_equations(rank, options):
    trained = Trained(learner(rank, options | {"epsilon": 0.1}), X.shape[1], part=REGRESSION)
    models = [trained["last"].astype(float)]
    for z, target in zip(Z, TARGETS, strict=True):
        models.append(reference.regression_step(models[-1], z, target, 0.1, **options))
    assert 50 < trained.feed(X, TARGETS)[1] == np.diff(models, axis=0).reshape(100, -1).any(1).sum()
    np.testing.assert_allclose(trained["last"], models[-1], atol=2e-3)
    np.testing.assert_allclose(trained["naive"], np.mean(models[1:], axis=0), atol=2e-3)


@pytest.mark.kernel
def test_a_factorization_machine_regresses_by_its_equations():
    trained = Trained(FactorizationMachine(rank=3, epsilon=0.1), X.shape[1], part=REGRESSION)
    *_, (_, expected) = reference.fm(trained["last"].astype(float), Z, TARGETS, 0.3, epsilon=0.1)
    trained.feed(X, TARGETS)
    np.testing.assert_allclose(trained["last"], expected, atol=2e-3)


@pytest.mark.parametrize("target", [-30, -0.7, 0.0, 0.9, 30])
@pytest.mark.parametrize("part", [REGRESSION, Joint.of(3)])
def test_an_exact_step_is_the_least_move_that_meets_its_goal(part, target):
    epsilon = {"epsilon": 0.01} if part is REGRESSION else {}
    trained = Trained(DoS(rank=2, seed=abs(int(target)), **epsilon), 2, part=part)
    before, x = trained["last"].astype(float), np.array([[3, 4]], np.uint8)
    scores = reference.scores(before.reshape(-1, 2, 2, 3), z := reference.rows(x))[0]
    label = scores.argmin()

    def slack(model):
        now = reference.scores(model.reshape(-1, 2, 2, 3), z)[0]
        return 0.01 - abs(now[0] - target) if epsilon else now[label] - now[scores.argmax()] - 1

    def distance(model):
        return np.sum((model.ravel() - before.ravel()) ** 2)

    trained.feed(x, [target if epsilon else label])
    found = minimize(
        distance, before.ravel(), constraints={"type": "ineq", "fun": slack}, tol=1e-10
    )
    assert slack(trained["last"]) == pytest.approx(0, abs=1e-4)
    assert slack(found.x) > -1e-6 and distance(trained["last"]) <= distance(found.x) * 1.0001


@pytest.mark.parametrize("options", SOFT + OURS[2:])
@pytest.mark.parametrize("part", [REGRESSION, Joint.of(5)])
def test_a_start_of_zero_is_left_behind(part, options):
    trained = Trained(DoS(rank=2, scale=0, **options), X.shape[1], part=part)
    trained.feed(X, TARGETS if part is REGRESSION else CLASSES)
    assert np.isfinite(trained["average"]).all()
    assert trained["last"].any() or "c" in options  # a soft margin may rightly stay at zero
