import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import dospa
from dospa.data.infimnist import mnist
from dospa.report.figures.drawing import log_ticks
from tests.report.support import FIGURES

DRAWN = [name.removeprefix("measure_") for name in FIGURES if not name.startswith("test_error_")]


@pytest.fixture(scope="module")
def results(sweep):
    return dospa.load_results(sweep)


@pytest.fixture
def ax():
    return Figure(figsize=(3.25, 2.5)).add_subplot()


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("figure", DRAWN)
def test_every_figure_draws_on_the_callers_axes_what_its_file_lists(sweep, results, ax, figure):
    style, place = dict(matplotlib.rcParams), ax.get_position(original=True).bounds
    assert dospa.plot(results, figure, ax=ax) is ax
    assert ax.has_data() and ax.figure.axes == [ax] and dict(matplotlib.rcParams) == style
    assert ax.get_position(original=True).bounds == place
    if figure not in ("samples", "misread", "factors"):
        for axis in (ax.xaxis, ax.yaxis):
            assert axis.get_label_text() and len({t.get_text() for t in axis.get_ticklabels()}) > 1
    file = sweep / "report_files" / f"{'measure_' * (figure not in FIGURES)}{figure}.csv"
    listed = dospa.figure_data(results, figure).to_csv(index=False)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(listed)), pd.read_csv(file))


def test_curves_are_the_results_own_numbers(results, ax):
    dospa.plot(results, "test_error", learners=["dos-1"], models=["last", "tail"], ax=ax)
    assert legend_of(ax) == ["last", "tail"]
    for line, model in zip(ax.lines, ["last", "tail"], strict=True):
        np.testing.assert_array_equal(line.get_xdata(), results.test_point)
        expected = results.test_error.sel(learner="dos-1", model=model)
        np.testing.assert_array_equal(line.get_ydata(), expected)


def test_a_family_is_the_mean_of_its_seeds_and_one_seed_can_stand_alone(results):
    chosen = ["dos-2", "dos-2/seed=1"]
    numbers = dospa.figure_data(results, "cumulative_error", learners=chosen)
    family, one = (numbers[numbers.learner == name].iloc[-1] for name in chosen)
    finals = results.cumulative_error.values[2:, -1]
    assert (family.lowest, family.highest, family.seeds) == (finals.min(), finals.max(), 3)
    assert family.cumulative_error == pytest.approx(finals.mean())
    assert (one.cumulative_error, one.seeds) == (finals[1], 1)


def test_one_chosen_pair_is_what_a_run_of_that_pair_gives(results, run):
    keys = {"examples": 12_000, "evaluation": {"per_doubling": 1, "shortest": 4096}}
    alone = run(learners="dos-1", pairs="4-9", **keys)
    for figure in ("cumulative_error", "test_error", "hinge_loss"):
        chosen = dospa.figure_data(results, figure, learners=["dos-1"], pairs=["4-9"])
        pd.testing.assert_frame_equal(chosen, dospa.figure_data(alone, figure))


def test_labels_may_be_mathematics_and_names_stay_text(sweep, results, ax):
    dospa.plot({"A": results}, "cumulative_error", labels={"dos-1": "$k=1$"}, ax=ax)
    assert legend_of(ax) == ["linear", "$k=1$", "dos-2"]
    broken = results.assign_attrs(spec=results.attrs["spec"] | {"name": r"$\frac$"})
    dospa.plot([broken, sweep], "cumulative_error", learners=["linear"], ax=ax)
    assert legend_of(ax)[:4] == ["linear", "$k=1$", "dos-2", r"\$\frac\$: linear"]
    ax.legend()  # as one does to move it
    assert legend_of(ax)[:4] == ["linear", "$k=1$", "dos-2", r"\$\frac\$: linear"]
    ax.figure.savefig(io.BytesIO(), format="svg")


def test_a_label_does_not_make_mathematics_of_the_name_beside_it(results, ax):
    broken = results.assign_attrs(spec=results.attrs["spec"] | {"name": "$x^$"})
    dospa.plot([broken, results], "test_error", learners="linear", labels={"linear": "$L$"}, ax=ax)
    assert legend_of(ax)[0] == r"\$x^\$: $L$"
    ax.figure.savefig(io.BytesIO(), format="svg")


def test_a_failed_seed_stands_apart_from_its_family(results):
    stopped = results.copy(deep=True).assign_attrs(failures={"dos-2/seed=1": "it diverged"})
    stopped.test_error.loc[{"learner": "dos-2/seed=1"}][:, 1:] = np.nan
    sound = results.test_error.sel(learner=["dos-2/seed=0", "dos-2/seed=2"], model="average")
    curves = dospa.figure_data(stopped, "test_error").groupby("learner").test_error
    np.testing.assert_allclose(curves.get_group("dos-2"), sound.mean("learner"))
    assert len(curves.get_group("dos-2/seed=1 (failed)")) == 1
    finals = dospa.figure_data(stopped, "error_by_time").set_index("learner")
    assert finals.error["dos-2"] == pytest.approx(float(sound[:, -1].mean()))


def test_axes_that_are_in_use_keep_what_they_show(results):
    left, right = Figure().subplots(1, 2, sharey=True)
    left.axhline(0.9, label="chance")
    dospa.plot(results, "test_error", learners=results.learner.values[:1], ax=left)
    dospa.plot(results, "cumulative_error", learners=["dos-2"], ax=right)
    assert legend_of(left) == ["chance", "linear"]
    assert left.get_xlim()[0] > 1000
    low, high = left.get_ylim()
    assert low < results.cumulative_error.values[2:, -1].min() and high > 0.9


def test_higher_ranks_are_darker(run, ax):
    results = run(examples=200, pairs="4-9", learners="dos-3,dos-1,dos-2,dos-5,dos-4")
    dospa.plot(results, "cumulative_error", ax=ax)
    by_rank = sorted(ax.lines, key=lambda line: line.get_label())
    lightness = [np.dot(to_rgb(line.get_color()), (0.3, 0.59, 0.11)) for line in by_rank]
    assert np.all(np.diff(lightness) < -0.05)


def test_pixels_without_ink_show_no_weight(results):
    weights = dospa.figure_data(results, "factors").filter(like="pixel_").to_numpy()
    is_blank = mnist.images("train").max(axis=0) == 0
    assert is_blank.any() and not weights[:, is_blank].any() and weights.any()


def test_any_range_gets_ticks():
    random = np.random.default_rng(0)
    for _ in range(300):
        low, ratio = 10 ** random.uniform(-6, 9), 1.2 * 10 ** random.exponential(1)
        for about in (2, 3):
            ticks = log_ticks(low, low * ratio, about)
            assert 2 <= len(ticks) <= 9 and low <= ticks[0] < ticks[-1] <= low * ratio


def test_a_legend_names_each_learner_and_each_model_once(results, ax):
    chosen = {"learners": ["linear", "dos-1"], "models": ["last", "tail"]}
    dospa.plot(results, "test_error", labels={"linear": "_PA"}, ax=ax, **chosen)
    assert legend_of(ax) == ["\N{ZERO WIDTH SPACE}_PA", "dos-1", "last", "tail"]


def test_without_axes_it_makes_a_pyplot_figure(results):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    with pytest.raises(dospa.DospaError, match="dospa regret"):
        dospa.plot(results, "regret")
    ax = dospa.plot(results, "confusion")
    assert [pyplot.figure(number) for number in pyplot.get_fignums()] == [ax.figure]
    pyplot.close("all")


@pytest.mark.parametrize(
    ("figure", "choices", "message"),
    [
        ("test_eror", {}, "did you mean 'test_error'"),
        ("test_error", {"learners": ["dos-7"]}, "no learner 'dos-7'"),
        ("test_error", {"learners": []}, "at least one item"),
        ("test_error", {"models": ["avrage"]}, "did you mean 'average'"),
        ("test_error", {"pairs": ["4-x"]}, "does not name two different classes"),
        ("test_error", {"labels": {"lineer": "PA"}}, "did you mean 'linear'"),
        ("confusion", {"pairs": ["4-9", "3-5"]}, "needs the vote"),
        ("error_by_rank", {"learners": ["linear"]}, "has a rank"),
        ("roc_curve", {}, "run of one pair"),
        (["test_error"], {}, "there is no figure"),
        ("test_error", {"ax": Figure()}, "one matplotlib Axes"),
        ("test_error", {"labels": pd.Series({"linear": "PA", "dos-1": "DoS"})}, "labels"),
    ],
)
def test_a_wrong_choice_is_one_message(results, ax, figure, choices, message):
    with pytest.raises(dospa.DospaError, match=message):
        dospa.plot(results, figure, **{"ax": ax} | choices)


@pytest.mark.parametrize("part", [{"learner": 0}, {"pair": [0]}, {"class": [4, 9]}])
def test_a_slice_of_results_is_refused(results, ax, part):
    with pytest.raises(dospa.DospaError, match="pass learners="):
        dospa.plot(results.isel(part), "test_error", ax=ax)


def test_what_is_no_run_is_refused(sweep, results):
    with pytest.raises(dospa.DospaError, match="expected a run's folder"):
        dospa.figure_data(None, "test_error")
    for wrong in (results, [results], {"a": sweep}, None):
        for call in (dospa.write_report, dospa.list_runs):
            with pytest.raises(dospa.DospaError, match="expected a run's folder"):
                call(wrong)
