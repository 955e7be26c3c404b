"""The runs of one report, as learners and as families of repeats with a style each."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from dospa.report.statistics import Estimate, wilson
from dospa.runs.output.summary import last_value

# Okabe and Ito's colours and then Paul Tol's, which colour-blind readers can tell apart.
_RANK_COLOURS = (
    "#E69F00",
    "#56B4E9",
    "#009E73",
    "#0072B2",
    "#D55E00",
    "#CC79A7",
    "#882255",
    "#999933",
)
_UNRANKED_COLOURS = ("#222222", "#332288", "#44AA99", "#AA4499")
_DASHES = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)), (0, (1, 3)))
_MARKERS = "os^vDP"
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
    def advice(self) -> list[str]:
        return list(map(str, self.results.advice.values)) if "advice" in self.results else []

    @property
    def has_many_classes(self) -> bool:
        return len(self.classes) > MAX_NAMED_CLASSES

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

    def __getitem__(self, variable: str) -> Any:
        return self.run.results[variable].values[self.number]

    def final(self, variable: str) -> float | None:
        return last_value(self[variable])

    @cached_property
    def models(self) -> dict[str, int]:
        """The models that have been scored, and their places on the `model` axis."""
        scored = np.isfinite(self["test_error"]).any(axis=1)
        return {str(m): k for k, m in enumerate(self.run.results.model.values) if scored[k]}

    @property
    def main_model(self) -> str | None:
        """The model that stands for the learner. It is fixed, not picked by its error."""
        return self["default_model"] if self["default_model"] in self.models else None

    @property
    def failure(self) -> str | None:
        return self.run.results.attrs["failures"].get(self.name)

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
    rows: list[Row]
    colour: str
    variant: int  # tells families of one colour apart

    @property
    def results(self) -> xr.Dataset:
        return self.rows[0].run.results

    @property
    def dash(self) -> Any:
        return _DASHES[self.variant % len(_DASHES)]

    @property
    def marker(self) -> str:
        return _MARKERS[(self.variant + self.variant // len(_DASHES)) % len(_MARKERS)]

    def stack(self, variable: str) -> np.ndarray:
        return np.stack([row[variable] for row in self.rows])


def _colour(row: Row, kinds: list[str]) -> str:
    """`kinds` collects the kinds without a rank, which take colours in the order that they come."""
    if rank := int(row["rank"]):
        return _RANK_COLOURS[(rank.bit_length() - 1) % len(_RANK_COLOURS)]
    if (kind := row.name.split("/")[0]) not in kinds:
        kinds.append(kind)
    return _UNRANKED_COLOURS[kinds.index(kind) % len(_UNRANKED_COLOURS)]


def _alterations(run: Run) -> str:
    options = run.results.attrs["spec"].get("stream", {})
    given = (key for key, value in options.items() if value and key not in ("seed", "reshuffle"))
    return ", ".join(
        f"a change at {options[key]['at']:,}" if key == "change" else f"{key} {options[key]}"
        for key in given
    )


class Study:
    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self.rows: list[Row] = []
        self.families: list[Family] = []
        used: Counter[str] = Counter()
        kinds: list[str] = []
        for run in runs:
            prefix = f"{run.title}: " if len(runs) > 1 else ""
            names = map(str, run.results.learner.values)
            rows = [Row(prefix + name, name, run, number) for number, name in enumerate(names)]
            self.rows += rows
            for family in dict.fromkeys(run.results.family.values):
                members = [row for row in rows if row["family"] == family]
                colour = _colour(members[0], kinds)
                self.families.append(Family(prefix + family, members, colour, used[colour]))
                used[colour] += 1

    @cached_property
    def models(self) -> list[str]:
        return list(dict.fromkeys(model for row in self.rows for model in row.models))

    @property
    def has_many_classes(self) -> bool:
        return any(run.has_many_classes for run in self.runs)

    @cached_property
    def scored_on(self) -> str:
        return " or ".join(sorted({run.results.attrs["scored_on"] for run in self.runs}))

    @cached_property
    def best(self) -> tuple[Row, str] | None:
        """The learner and the model with the lowest final error. Ties go to the first."""
        sound = [row for row in self.rows if not row.failure]
        finals = [(row.estimate(model), row, model) for row in sound for model in row.models]
        return min(finals, key=lambda final: final[0] or ())[1:] if finals else None

    def notes(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        notes = [
            f"{row.label} stopped early, and its errors are the latest measured: {row.failure}."
            for row in self.rows
            if row.failure
        ]
        for run in self.runs:
            about = run.results.attrs
            sound = [row for row in self.rows if row.run is run and not row.failure]
            if not (
                about["complete"] or (about["failures"] and all(r["model_sha256"] for r in sound))
            ):
                reached = min(int(row["examples"]) for row in sound)
                notes.append(
                    f"{run.title} is unfinished ({reached:,} of {about['examples']:,} examples)."
                    " Its errors are the latest measured."
                )
            if altered := _alterations(run):
                notes.append(
                    f"{run.title} learned from an altered stream ({altered}). Its online errors are"
                    f" against the altered labels; its {about['scored_on']} examples are unaltered."
                )
            if "start_from" in about["spec"]:
                notes.append(
                    f"{run.title} started from saved models, whose training is not counted."
                )
            if len(about["cpus"]) > 1:
                notes.append(
                    f"{run.title} ran on several kinds of processor ({', '.join(about['cpus'])}),"
                    " so a repeat may differ in the last bits."
                )
        aspects = {
            "data": lambda run: run.results.attrs["data"]["description"],
            "pairs": lambda run: ",".join(run.results.attrs["spec"].get("pairs", ["all"])),
            "held-out examples": lambda run: run.results.attrs["spec"].get("validation", "none"),
            "number of examples": lambda run: f"{run.results.attrs['examples']:,}",
        }
        for aspect, read in aspects.items():
            if len(set(map(read, self.runs))) > 1:
                values = "; ".join(f"{run.title}: {read(run)}" for run in self.runs)
                notes.append(f"The runs differ in their {aspect} ({values}).")
        return notes
