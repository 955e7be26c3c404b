import numpy as np
import pytest
from river.datasets import synth
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import dospa
from dospa.data.drift import Agrawal
from dospa.data.sources import is_name, open_source
from dospa.models.select import load_models
from dospa.runs.output.prequential import recovery_time


def examples(name, group="train"):
    found = open_source(name).read(group, 0)
    return found.in_order(), found.label


@pytest.mark.parametrize("concept", [0, 1, 2, 3, 5, 6, 7, 8, 9])
def test_agrawals_rules_are_those_of_river(concept):
    x, y = examples(f"agrawal/before={concept}/after={concept}/size=2000")
    rule = getattr(synth.Agrawal, f"_classification_function_{concept}")
    # River gives the first class the label 1 in its first six rules.
    expected = [rule(*row) ^ (concept < 6) for row in x.tolist()]
    assert np.mean(y != expected) < 0.002  # by rounding to float32


def test_agrawals_fifth_rule_is_about_the_loan():
    """River's compares salaries with these bounds, which no salary reaches."""
    x = np.zeros((4, 9))
    x[:, [0, 2, 8]] = (60e3, 30, 150e3), (30e3, 30, 150e3), (30e3, 30, 350e3), (80e3, 50, 450e3)
    assert Agrawal.rule(4, x).tolist() == [True, False, True, False]


def test_a_sudden_and_a_gradual_change_of_sea():
    for over, shares in (1, [0, 0, 1, 1, 1, 1]), (20_000, [0, 0, 0.25, 0.75, 1, 1]):
        x, y = examples(f"sea/size=60k/at=20k/over={over}")
        total = x[:, :2].sum(axis=1)
        assert y[total > 9.501].all() and not y[total < 6.999].any()
        is_between = ((total > 7) & (total < 9.5)).reshape(6, -1)
        found = np.mean(y.reshape(6, -1) == 0, axis=1, where=is_between)
        np.testing.assert_allclose(found, shares, atol=0.03)


def test_noise_flips_training_labels_only():
    for group, share in ("train", 0.2), ("test", 0):
        (x, y), (same, noisy) = (examples(name, group) for name in ("sea", "sea/noise=0.2"))
        assert (x == same).all() and np.mean(y != noisy) == pytest.approx(share, abs=0.01)


def test_a_hyperplane_turns_at_its_speed():
    x, y = examples("hyperplane/after=0/turn=1/size=62k")
    first, last = (
        LogisticRegression(C=100).fit(x[k : k + 2000], y[k : k + 2000]).coef_[0]
        for k in (0, 60_000)
    )
    cosine = first @ last / np.linalg.norm(first) / np.linalg.norm(last)
    assert cosine == pytest.approx(np.cos(np.radians(60)), abs=0.03)


def test_the_test_set_of_rbf_has_the_last_concept():
    (x, y), (test_x, test_y) = (examples("rbf/size=6k", group) for group in ("train", "test"))
    old, new = (KNeighborsClassifier().fit(x[k : k + 3000], y[k : k + 3000]) for k in (0, 3000))
    assert (
        new.score(test_x[:500], test_y[:500]) > 0.85 > 0.7 > old.score(test_x[:500], test_y[:500])
    )


def test_a_file_of_the_same_name_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sea").touch()
    assert is_name("rbf") and not is_name("sea")
    with pytest.raises(dospa.DospaError, match="past the 100,000 examples"):
        open_source("rbf/at=1M")


def test_the_report_gives_the_time_to_recover(run):
    learners = ["linear/variant=pa1/c=1", "linear/variant=pa1/c=0.01"]
    keys = {"protocol": "prequential", "window": 500, "report": True}
    results = run(data="hyperplane/size=30k", learners=learners, **keys)
    quick, slow = (
        found["recovery_time"] for found in dospa.summarize(results)["learners"].values()
    )
    assert 0 < quick < slow / 3
    curve = results.window_error[1].to_series()
    level, peak = curve.loc[7501:15_000].mean(), curve.loc[15_001:].max()
    is_back = curve.loc[curve.loc[15_001:].idxmax() :] <= level + (peak - level) / 10
    assert is_back.idxmax() == 15_000 + slow + 500
    with open(f"{results.attrs['folder']}/report.html") as page:
        assert f"{slow:,.0f}" in page.read()


def test_an_average_that_forgets_follows_the_change(run):
    learners = ["linear", "linear/average_half_life=1000"]
    results = run(data="hyperplane/size=40k/at=32k/noise=0.1", learners=learners)
    errors = results.test_error.isel(test_point=-1)
    never, forgetting = errors.sel(model="average")
    assert 2 * forgetting < min(never, errors.sel(model="last").min())


def test_an_iterates_weight_halves_in_its_half_life(run):
    name = "tests.extensions.supervised:Clock/time_averages=true/average_half_life=1024"
    results = run(data="sea/size=16384", learners=name)
    (saved,) = load_models(results.attrs["folder"])
    # The mean age under exponential weights. A sample stands for the 128 examples before it.
    assert 16384 - saved.models["average"].item() == pytest.approx(1024 / np.log(2) - 64, rel=0.03)


def test_noise_alone_needs_no_recovery():
    mistakes = np.random.default_rng(0).random((100, 100_000)) < 0.1
    sums, ends = mistakes.cumsum(axis=1), np.arange(1000, 100_000, 250)
    curves = (sums[:, ends] - sums[:, ends - 1000]) / 1000
    assert np.count_nonzero([recovery_time(curve, ends, 50_000, 1000) for curve in curves]) <= 2


def test_a_stream_that_drifts_is_read_once():
    passes = {"sea": 1, "hyperplane/after=0/turn=9": 1, "hyperplane/after=0": 30}
    assert {name: dospa.dry_run(data=f"{name}/size=900")["passes"] for name in passes} == passes
    with pytest.raises(dospa.DospaError, match="average_half_life needs time_averages"):
        dospa.dry_run(data="sea", learners="linear/time_averages=false/average_half_life=99")


def test_a_runs_folder_is_named_from_the_whole_source():
    assert "/runs/sea_at_2k_noise_0_1-" in dospa.dry_run(data="sea/at=2k/noise=0.1")["out"]
