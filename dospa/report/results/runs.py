"""The results of one run, and of one learner in it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from dospa.learners.problem import Problem, rate
from dospa.report.results.choice import Choice
from dospa.report.results.statistics import Estimate, rmse, wilson
from dospa.runs.output.results import last_value, online_counts, problem_of

MAX_NAMED_CLASSES = 26  # as many names as fit along a figure
BASELINE_LABELS = {
    "majority": "The majority so far",
    "mean": "The mean so far",
    "last": "The last label",
}


@dataclass(frozen=True, eq=False)
class Run:
    title: str
    results: xr.Dataset
    regret: xr.Dataset | None = None

    @cached_property
    def problem(self) -> Problem:
        return problem_of(self.results)

    @cached_property
    def class_names(self) -> np.ndarray:
        return self.results["class"].values

    @property
    def has_many_classes(self) -> bool:
        return len(self.problem.classes) > MAX_NAMED_CLASSES

    @property
    def has_one_part(self) -> bool:
        return len(self.problem) == 1

    @property
    def is_binary(self) -> bool:
        return len(self.problem.classes) == 2

    @property
    def is_prequential(self) -> bool:
        return self.results.attrs["spec"].get("protocol") == "prequential"

    @property
    def in_first_pass(self) -> np.ndarray:
        """Which counting points have an online error."""
        return self.results.point.values <= (self.results.attrs["pass_length"] or np.inf)

    def sides_of(self, part: int) -> list[str]:
        """The names of what a part tells apart: two classes, or a class and the rest."""
        names = self.class_names
        return [str(names[k]) if k < len(names) else "rest" for k in self.problem.array[part]]


@dataclass(frozen=True, eq=False)
class LearnerResults:
    label: str
    name: str
    run: Run
    number: int
    choice: Choice

    def __getitem__(self, variable: str) -> Any:
        return self.run.results.variables[variable].values[self.number]

    def final(self, variable: str) -> float | None:
        return last_value(self[variable])

    def online(self, variable: str) -> np.ndarray:
        return online_counts(self.run.results, variable, self.number)

    @property
    def part_cumulative_error(self) -> np.ndarray:
        return rate(self.online("mistakes"), self.online("seen"))

    @cached_property
    def models(self) -> dict[str, int]:
        """The chosen models that have been scored, and their places on the `model` axis."""
        scored = np.isfinite(self["test_error"]).any(axis=1)
        places = {str(m): k for k, m in enumerate(self.run.results.model.values) if scored[k]}
        return {model: places[model] for model in self.choice.models or places if model in places}

    @property
    def main_model(self) -> str:
        """The default model, or else the first chosen. It is empty until one is scored."""
        default = self["default_model"]
        return default if default in self.models else next(iter(self.models), "")

    @property
    def failure(self) -> str | None:
        return self.run.results.attrs["failures"].get(self.name)

    @property
    def is_stopped(self) -> bool:
        return self.name in self.run.results.attrs["stopped"]

    def label_of(self, model: str) -> str:
        return f"{self.label} ({self.choice.label(model)})"

    def latest(self, variable: str, model: str) -> Any:
        """A test variable, at the last point where the model was scored."""
        place = self.models[model]
        last = np.flatnonzero(np.isfinite(self["test_error"][place]))[-1]
        return self[variable][..., place, last]

    def residuals(self, model: str) -> np.ndarray:
        """The targets minus the predictions, which are NaN if the run has not kept those."""
        return self.run.results.test_label.values - self["prediction"][self.models[model]]

    def estimate(self, model: str) -> Estimate:
        if not len(self.run.class_names):
            return rmse(self.residuals(model))._replace(
                value=float(self.latest("test_error", model))
            )
        return wilson(int(self.latest("test_mistakes", model)), int(self.run.results.test_size))

    def wrong(self, model: str) -> np.ndarray | None:
        """Which scored examples the model gets wrong, if the run kept its predictions."""
        if (
            model not in self.models
            or self.failure
            or self.is_stopped
            or not len(self.run.class_names)
        ):
            return None
        predicted = self["prediction"][self.models[model]]
        return predicted != self.run.results.test_label.values if predicted.min() >= 0 else None

    def confusion(self, model: str) -> Counter[tuple[int, int]]:
        """Counts by true and predicted class. A matrix of 10,000 classes would take 800 MB."""
        true, predicted = self.run.results.test_label.values, self["prediction"][self.models[model]]
        return Counter(sorted(zip(true.tolist(), predicted.tolist(), strict=True)))

    def class_errors(self, model: str) -> dict[int, tuple[int, Estimate]]:
        """The number of scored examples and the error of each class that has any."""
        sizes = sorted(Counter(self.run.results.test_label.values.tolist()).items())
        counts = self.confusion(model)
        return {k: (size, wilson(size - counts[k, k], size)) for k, size in sizes}

    def hardest_parts(self, model: str) -> np.ndarray:
        """The numbers of all parts, the hardest first.

        A part may have few examples to be scored on, so the order is that of the intervals' lower
        ends: 10 mistakes in 30 say more than 1 in 2. Mistakes in training break the many ties.
        """
        mistakes = self.latest("part_test_mistakes", model).tolist()
        sizes = self.run.results.part_test_size.values.tolist()
        at_least = [wilson(m, n).low if m else 0.0 for m, n in zip(mistakes, sizes, strict=True)]
        return np.lexsort((-self["mistakes"].max(axis=1), -np.array(at_least)))
