"""Figures of a regression's residuals: the targets minus the leading model's predictions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dospa.report.figures.drawing import GREY, Drawing, model_title
from dospa.report.results.runs import LearnerResults
from dospa.report.results.selection import NothingToShowError, Selection

_MOST_POINTS, _BINS = 1000, 40


def _of_leader(selection: Selection) -> tuple[LearnerResults, str, np.ndarray, str]:
    learner, model = selection.require_leader()
    if not (selection.is_regression and np.isfinite(found := learner.residuals(model)).all()):
        raise NothingToShowError("residuals need a regression that has kept its predictions")
    return learner, model, found, selection.family_of(learner).dot["color"]


def residuals(axes: Axes, selection: Selection) -> Drawing:
    learner, model, found, colour = _of_leader(selection)
    shown = np.sort(np.random.RandomState(0).permutation(len(found))[:_MOST_POINTS])
    predictions = learner["prediction"][learner.models[model], shown]
    axes.plot(predictions, found[shown], ".", color=colour, markersize=4, alpha=0.5)
    axes.axhline(0, color=GREY, linewidth=0.6)
    axes.set(xlabel="Prediction", ylabel="Target minus prediction")
    axes.locator_params("x", nbins=5)
    caption = (
        f"{len(shown):,} of the {len(found):,} {selection.scored_on} examples. A curve shows what"
        " the model has missed, and a funnel that the errors grow with the target."
    )
    numbers = pd.DataFrame({"example": shown, "prediction": predictions, "residual": found[shown]})
    return Drawing(model_title("Residuals", learner, model), caption, numbers)


def residual_histogram(axes: Axes, selection: Selection) -> Drawing:
    learner, model, found, colour = _of_leader(selection)
    reach = np.quantile(np.abs(found), 0.99) or 1.0
    counts, edges = np.histogram(found.clip(-reach, reach), _BINS, (-reach, reach))
    axes.stairs(counts, edges, fill=True, color=colour)
    axes.set(xlabel="Target minus prediction", ylabel="Examples")
    axes.locator_params("x", nbins=5)
    caption = "The outer bins also hold the largest hundredth of the residuals."
    numbers = pd.DataFrame({"from": edges[:-1], "to": edges[1:], "examples": counts})
    return Drawing(model_title("Sizes of residuals", learner, model), caption, numbers)
