"""The learners that a figure or a report shows, in families of seeds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from dospa.display import error_format
from dospa.errors import DospaError
from dospa.report.results.choice import Choice
from dospa.report.results.palette import Palette, Style
from dospa.report.results.runs import LearnerResults, Run
from dospa.runs.output.best import choose_best
from dospa.settings import format_count


class NothingToShowError(DospaError):
    """The results lack what a figure or a table shows. The report leaves that one out."""


@dataclass(frozen=True, eq=False)
class Family:
    """Learners of one run that differ only in their seeds."""

    label: str
    name: str
    run: Run
    members: list[LearnerResults]
    line: Style
    dot: Style

    def stack(self, variable: str) -> np.ndarray:
        return np.stack([member[variable] for member in self.members])


def families_of(run: Run, choice: Choice, prefix: str, palette: Palette) -> Iterator[Family]:
    """A seed that is chosen by name stands alone. So does a failed one, to keep it out of means."""
    names, families = run.results.learner.values, run.results.family.values
    for family in dict.fromkeys(choice.learners or map(str, families)):
        members, shown, stop = [], choice.label(family), ""
        for number in np.flatnonzero((families if family in families else names) == family):
            name = str(names[number])
            rung = run.results.attrs["stopped"].get(name)
            stop = f" (to {format_count(rung)})" if rung else ""
            label = choice.label(name, name.replace(family, shown, 1)) + stop
            members.append(LearnerResults(prefix + label, name, run, int(number), choice))
        sound = [member for member in members if not member.failure]
        groups = [(prefix + shown + stop, family, sound)] if sound else []
        suffix = " (failed)" * (len(members) > 1)
        groups += [(f"{m.label} (failed)", m.name + suffix, [m]) for m in members if m.failure]
        for label, name, group in groups:
            yield Family(label, name, run, group, *palette.styles(family, group[0]["rank"], label))


@dataclass(frozen=True, eq=False)
class Selection:
    runs: list[Run]
    families: list[Family]
    choice: Choice

    @cached_property
    def learners(self) -> list[LearnerResults]:
        """In the order of their runs, and within one as chosen or else as trained."""
        learners = [member for family in self.families for member in family.members]
        if self.choice.learners:
            return learners
        return sorted(learners, key=lambda learner: (self.runs.index(learner.run), learner.number))

    def learners_of(self, run: Run) -> dict[str, LearnerResults]:
        return {learner.name: learner for learner in self.learners if learner.run is run}

    def family_of(self, learner: LearnerResults) -> Family:
        return next(family for family in self.families if learner in family.members)

    @cached_property
    def models(self) -> dict[str, str]:
        """The label of each model that a learner has."""
        return {m: self.choice.label(m) for learner in self.learners for m in learner.models}

    @property
    def noun(self) -> str:
        """What the parts of these runs are called."""
        noun, *others = {run.problem.noun for run in self.runs}
        return "part" if others else noun

    @property
    def has_many_classes(self) -> bool:
        return any(run.has_many_classes for run in self.runs)

    @property
    def has_validation(self) -> bool:
        return all("validation" in run.results.attrs["spec"] for run in self.runs)

    @property
    def has_seeds(self) -> bool:
        return any(len(family.members) > 1 for family in self.families)

    @cached_property
    def scored_on(self) -> str:
        return " or ".join(sorted({run.results.attrs["scored_on"] for run in self.runs}))

    @property
    def is_regression(self) -> bool:
        return not len(self.runs[0].class_names)

    @property
    def error_name(self) -> str:
        return "RMSE" if self.is_regression else "error"

    @property
    def error_label(self) -> str:
        return f"{self.scored_on.capitalize()} {self.error_name}"

    @property
    def show_error(self) -> Callable[[float | None], str]:
        return error_format("regression" if self.is_regression else "classification")

    @property
    def is_prequential(self) -> bool:
        return all(run.is_prequential for run in self.runs)

    @cached_property
    def scored_families(self) -> list[Family]:
        return [family for family in self.families if all(m.models for m in family.members)]

    @cached_property
    def best(self) -> tuple[LearnerResults, str] | None:
        """The learner and the model that a report leads with: the best of each run's best."""
        found = {}
        for run in self.runs:
            learners = self.learners_of(run)
            if best := choose_best(run.results, learners, self.choice.models):
                # Validation errors can be compared only if every run has them.
                found[learners[best.learner], best.model] = best.errors[not self.has_validation :]
        return min(found, key=found.__getitem__, default=None)

    @property
    def leader(self) -> tuple[LearnerResults, str] | None:
        """`best`, if it has been scored on a test or validation set."""
        return self.best if self.best and self.best[1] in self.best[0].models else None

    def require_leader(self) -> tuple[LearnerResults, str]:
        if self.leader is None:
            raise NothingToShowError("none of these models has been scored yet")
        return self.leader

    def kept(self, variable: str, needed: str) -> tuple[LearnerResults, str, xr.DataArray]:
        """A variable that the leading run has for one model only, with that learner and model."""
        run = self.require_leader()[0].run
        if variable not in run.results:
            raise NothingToShowError(f"this figure needs all {run.problem.noun}s of {needed}")
        name, model = (run.results[variable].attrs[key] for key in ("learner", "model"))
        learner = self.learners_of(run).get(name)
        if not (learner and model in learner.models):
            raise NothingToShowError(f"the run kept this for {name} ({model}) only")
        return learner, model, run.results[variable]

    @cached_property
    def stream_key(self) -> str:
        """Parts that leave classes out skip examples. Only for one part is it known how many."""
        skips = any(2 < len(run.problem.classes) < len(run.class_names) for run in self.runs)
        return "position" if skips else "examples"

    @property
    def stream_label(self) -> str:
        return "Position in the stream" if self.stream_key == "position" else "Examples seen"

    def along_stream(self, run: Run, positions: np.ndarray) -> np.ndarray:
        """These positions of the run's stream, in the unit of `stream_label`."""
        if self.stream_key == "position" or not (run.has_one_part and len(positions)):
            return positions
        seen = run.results.seen.values[:, 0].max(axis=0)
        return np.interp(positions, run.results.point.values, seen).round().astype(np.int64)
