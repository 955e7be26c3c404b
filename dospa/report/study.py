"""The runs that a figure or a report shows, as learners and as families of seeds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from dospa.report.choice import Choice
from dospa.report.drawing import NothingToDrawError, Style, shorten
from dospa.report.palette import Palette
from dospa.report.statistics import Estimate, wilson
from dospa.runs.output.best import choose_best
from dospa.runs.output.results import last_value, online_counts, rate

MAX_NAMED_CLASSES = 26  # as many names as fit along a figure


@dataclass(frozen=True, eq=False)
class Run:
    title: str
    results: xr.Dataset
    regret: xr.Dataset | None = None

    @cached_property
    def classes(self) -> np.ndarray:
        """The numbers of the classes that are in a pair."""
        return np.union1d(self.results.first_class.values, self.results.second_class.values)

    @property
    def has_validation(self) -> bool:
        return "validation" in self.results.attrs["spec"]

    @property
    def has_many_classes(self) -> bool:
        return len(self.classes) > MAX_NAMED_CLASSES

    @property
    def has_one_pair(self) -> bool:
        return self.results.sizes["pair"] == 1

    @property
    def in_first_pass(self) -> np.ndarray:
        """Which counting points have an online error of their own."""
        return self.results.point.values <= (self.results.attrs["pass_length"] or np.inf)

    def classes_of(self, pair: int) -> list[str]:
        sides = self.results.first_class, self.results.second_class
        return [str(self.results["class"].values[side.values[pair]]) for side in sides]


@dataclass(frozen=True, eq=False)
class Row:
    """One learner of one run."""

    label: str
    name: str
    run: Run
    number: int
    choice: Choice

    def __getitem__(self, variable: str) -> Any:
        return self.run.results[variable].values[self.number]

    def final(self, variable: str) -> float | None:
        return last_value(self[variable])

    def online(self, variable: str) -> np.ndarray:
        return online_counts(self.run.results, variable, self.number)

    @property
    def pair_cumulative_error(self) -> np.ndarray:
        return rate(self.online("mistakes"), self.online("seen"))

    @cached_property
    def models(self) -> dict[str, int]:
        """The models that have been scored, and their places on the `model` axis."""
        scored = np.isfinite(self["test_error"]).any(axis=1)
        places = {str(m): k for k, m in enumerate(self.run.results.model.values) if scored[k]}
        return {model: places[model] for model in self.choice.models or places if model in places}

    @property
    def main_model(self) -> str | None:
        """The model that stands for the learner. It is fixed, not picked by its error."""
        default = self["default_model"]
        return default if default in self.models else next(iter(self.models), None)

    @property
    def failure(self) -> str | None:
        return self.run.results.attrs["failures"].get(self.name)

    def label_of(self, model: str) -> str:
        return f"{self.label} ({self.choice.label(model)})"

    def estimate(self, model: str | None) -> Estimate | None:
        if model not in self.models:
            return None
        mistakes = self["test_mistakes"][self.models[model]]
        return wilson(int(mistakes[mistakes >= 0][-1]), int(self.run.results.test_size))

    def by_pair(self, variable: str, model: str) -> np.ndarray:
        """A variable of the pairs, at the last point where the model was scored."""
        place = self.models[model]
        return self[variable][:, place, np.flatnonzero(np.isfinite(self["test_error"][place]))[-1]]

    def confusion(self, model: str) -> np.ndarray:
        """Counts of the scored examples (true class, prediction)."""
        results = self.run.results
        counts = np.zeros((results.sizes["class"],) * 2, np.int64)
        np.add.at(counts, (results.test_label.values, self["prediction"][self.models[model]]), 1)
        return counts

    def wrong(self, model: str | None) -> np.ndarray | None:
        """Which scored examples the model gets wrong, if the run kept its predictions."""
        if model not in self.models or self.failure:
            return None
        predicted = self["prediction"][self.models[model]]
        return predicted != self.run.results.test_label.values if predicted.min() >= 0 else None


@dataclass(frozen=True, eq=False)
class Family:
    """Learners of one run that differ only in their seeds."""

    label: str
    name: str
    rows: list[Row]
    line: Style
    dot: Style

    @property
    def run(self) -> Run:
        return self.rows[0].run

    @property
    def results(self) -> xr.Dataset:
        return self.run.results

    def stack(self, variable: str) -> np.ndarray:
        return np.stack([row[variable] for row in self.rows])


def _groups(results: xr.Dataset, chosen: tuple[str, ...] | None) -> dict[str, list[int]]:
    """The learners' numbers by family. A seed that is chosen by its own name stands alone."""
    names, families = results.learner.values, results.family.values
    groups = {
        str(name): np.flatnonzero((families if name in families else names) == name).tolist()
        for name in chosen or dict.fromkeys(families)
    }
    return {name: numbers for name, numbers in groups.items() if numbers}


def _without_mixing_failures(
    name: str, label: str, rows: list[Row]
) -> Iterator[tuple[str, str, list[Row]]]:
    """Families as label, name and rows. A seed that stopped early must not enter a mean."""
    if sound := [row for row in rows if not row.failure]:
        yield label, name, sound
    for row in rows:
        if row.failure:
            yield f"{row.label} (failed)", row.name + " (failed)" * (len(rows) > 1), [row]


@dataclass(frozen=True, eq=False)
class Study:
    runs: list[Run]
    families: list[Family]
    choice: Choice

    @classmethod
    def of(cls, runs: list[Run], choice: Choice) -> "Study":
        palette, families = Palette([run.results for run in runs]), []
        for run in runs:
            prefix = f"{run.title}: " if len(runs) > 1 else ""
            names = list(map(str, run.results.learner.values))
            for family, numbers in _groups(run.results, choice.learners).items():
                rows = []
                for number in numbers:
                    name = names[number]
                    label = choice.labels.get(name) or name.replace(family, choice.label(family), 1)
                    rows.append(Row(prefix + label, name, run, number, choice))
                for part in _without_mixing_failures(family, prefix + choice.label(family), rows):
                    families.append(Family(*part, *palette.styles(family, int(rows[0]["rank"]))))
        return cls(list(dict.fromkeys(family.run for family in families)), families, choice)

    def of_family(self, family: Family) -> "Study":
        """One family, with all its models."""
        choice = self.choice.model_copy(update={"models": tuple(family.rows[0].models)})
        return replace(self, families=[family], choice=choice)

    @cached_property
    def rows(self) -> list[Row]:
        """In the order of their runs, and within one as chosen or else as trained."""
        rows = [row for family in self.families for row in family.rows]
        if self.choice.learners:
            return rows
        return sorted(rows, key=lambda row: (self.runs.index(row.run), row.number))

    @cached_property
    def models(self) -> list[str]:
        return list(dict.fromkeys(model for row in self.rows for model in row.models))

    @property
    def has_many_classes(self) -> bool:
        return any(run.has_many_classes for run in self.runs)

    @property
    def has_validation(self) -> bool:
        return all(run.has_validation for run in self.runs)

    @property
    def has_seeds(self) -> bool:
        return any(len(family.rows) > 1 for family in self.families)

    @cached_property
    def scored_on(self) -> str:
        return " or ".join(sorted({run.results.attrs["scored_on"] for run in self.runs}))

    @cached_property
    def scored_families(self) -> list[Family]:
        return [family for family in self.families if all(row.models for row in family.rows)]

    @cached_property
    def leader(self) -> tuple[Row, str] | None:
        """The learner and the model that a report leads with: the best of each run's best."""
        found = {}
        for run in self.runs:
            rows = {row.name: row for row in self.rows if row.run is run}
            if best := choose_best(run.results, rows, self.choice.models):
                # Validation errors can be compared only if every run has them.
                found[rows[best.learner], best.model] = best.errors[not self.has_validation :]
        return min(found, key=found.__getitem__, default=None)

    def require_leader(self) -> tuple[Row, str]:
        if self.leader is None:
            raise NothingToDrawError("none of these models has been scored yet")
        return self.leader

    def kept(self, variable: str, needed: str) -> tuple[Run, xr.DataArray]:
        """What the leading run kept of one model, which must be among those that are shown."""
        run = self.require_leader()[0].run
        if variable not in run.results:
            raise NothingToDrawError(f"this figure needs all pairs of {needed}")
        learner, model = (run.results[variable].attrs[key] for key in ("learner", "model"))
        if not any(
            row.run is run and row.name == learner and model in row.models for row in self.rows
        ):
            raise NothingToDrawError(f"the run kept this for {learner} ({model}) only")
        return run, run.results[variable]

    @property
    def leader_label(self) -> str:
        row, model = self.require_leader()
        return f"{shorten(row.label, 60)}, {self.choice.label(model)}"

    @cached_property
    def _counts_positions(self) -> bool:
        """Pairs that leave classes out skip examples. Only for one pair is it known how many."""
        return any(2 < len(run.classes) < run.results.sizes["class"] for run in self.runs)

    @property
    def stream_label(self) -> str:
        return "Position in the stream" if self._counts_positions else "Examples seen"

    @property
    def stream_key(self) -> str:
        return "position" if self._counts_positions else "examples"

    def along_stream(self, run: Run, positions: np.ndarray) -> np.ndarray:
        """These positions of the run's stream, in the unit of `stream_label`."""
        if self._counts_positions or not (run.has_one_pair and len(positions)):
            return positions
        seen = run.results.seen.values[:, 0].max(axis=0)
        return np.interp(positions, run.results.point.values, seen).round().astype(np.int64)
