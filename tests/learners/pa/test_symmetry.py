import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.stats import ortho_group

import dospa
from dospa import DoSModel

cases = pytest.mark.parametrize(
    ("seed", "rank"), [(seed, rank) for seed in range(5) for rank in (1, 2, 5)]
)


def random_model(random, rank, width=14):
    return DoSModel(*random.normal(size=(2, rank, width)))


def disguise(model, random):
    for _ in range(2):
        turns = [ortho_group.rvs(len(model.U), random_state=random) for _ in "UV"]
        model = model.rotated(*turns).boosted(random.uniform(-1, 1))
    return model


def size(model):
    return np.sum(model.factors**2)


def distance(a, b):
    sides = zip(a.factors, b.factors, strict=True)
    return np.sqrt(
        sum(np.sum((p.T - q.T @ orthogonal_procrustes(q.T, p.T)[0]) ** 2) for p, q in sides)
    )


@cases
def test_symmetries_keep_the_classifier(seed, rank):
    random = np.random.default_rng(seed)
    model, Z = random_model(random, rank), random.normal(size=(9, 14))
    np.testing.assert_allclose(disguise(model, random).score(Z), model.score(Z), atol=1e-8)
    np.testing.assert_allclose(model.score(Z), np.einsum("ni,ij,nj->n", Z, model.form, Z))


@cases
def test_the_least_norm_boost_beats_every_other(seed, rank):
    random = np.random.default_rng(seed)
    model = disguise(random_model(random, rank), random)
    assert size(model.boosted()) <= min(size(model.boosted(a)) for a in np.linspace(-3, 3, 301))


@pytest.mark.parametrize(("rank", "width"), [(1, 9), (4, 9), (6, 9), (12, 9)])
def test_the_canonical_form_is_orthogonal_and_least(rank, width):
    model = random_model(np.random.default_rng(rank), rank, width)
    canonical = model.canonical()
    np.testing.assert_allclose(canonical.form, model.form, atol=1e-9)
    np.testing.assert_allclose(canonical.U @ canonical.V.T, 0, atol=1e-9)
    assert size(canonical) == pytest.approx(np.abs(np.linalg.eigvalsh(model.form)).sum())
    assert (np.diff(np.linalg.norm(canonical.factors, axis=-1)) <= 1e-12).all()


@cases
def test_the_average_ignores_the_parameterisation(seed, rank):
    random = np.random.default_rng(seed)
    a, b = random_model(random, rank), random_model(random, rank)
    expected = dospa.average([a, b], [2, 1]).form
    for models in ([disguise(a, random), b], [a, disguise(b, random)]):
        np.testing.assert_allclose(dospa.average(models, [2, 1]).form, expected, atol=1e-7)


@cases
def test_the_average_divides_the_distance_by_the_weights(seed, rank):
    random = np.random.default_rng(seed)
    a, b = random_model(random, rank).canonical(), random_model(random, rank).canonical()
    for w in (0.5, 0.2):
        mean = dospa.average([a, b], [1 - w, w])
        assert distance(mean, a) == pytest.approx(w * distance(a, b))
        assert distance(mean, b) == pytest.approx((1 - w) * distance(a, b))


@cases
def test_one_model_averages_to_itself(seed, rank):
    random = np.random.default_rng(seed)
    model = random_model(random, rank)
    for twin in (DoSModel(-model.U, -model.V), disguise(model, random)):
        np.testing.assert_allclose(dospa.average([model, twin]).form, model.form, atol=1e-7)


def test_the_mean_form_is_the_exact_mean_even_across_ranks():
    random = np.random.default_rng(0)
    a, b = random_model(random, 2), random_model(random, 3)
    np.testing.assert_allclose(dospa.mean_form([a, b], [1, 3]).form, (a.form + 3 * b.form) / 4)
    assert dospa.average([a, b]).U.shape == (3, 14)


def test_degenerate_models_give_zeros_and_no_nan():
    zero, cancelled = DoSModel(*np.zeros((2, 2, 4))), DoSModel(*np.ones((2, 2, 4)))
    assert not dospa.average([zero, cancelled.boosted()]).factors.any()


@pytest.mark.parametrize("weights", [[1], [0, 0], [1, -1], [1, np.nan], [1, np.inf]])
def test_bad_weights_are_refused(weights):
    model = random_model(np.random.default_rng(0), 2)
    with pytest.raises(dospa.DospaError, match="weight"):
        dospa.average([model, model], weights)
