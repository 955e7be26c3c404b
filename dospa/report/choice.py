"""Which learners, pairs and models a figure or a report shows, and under which labels."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import xarray as xr

from dospa.errors import DospaError
from dospa.learners.one_vs_one import Pairs
from dospa.runs.output.results import MISSING, cumulative_errors, rate
from dospa.runs.spec import Names
from dospa.settings import Settings, suggest

# These were worked out from all pairs, and cannot be again from some.
_OF_ALL_PAIRS = ("merge_", "factor_", "misread_", "strongest_", "column", "word")


class Choice(Settings):
    """What is left out means all."""

    learners: Names | None = None  # a family's name chooses all its seeds
    pairs: Names | None = None
    models: Names | None = None
    labels: dict[str, str] = {}  # by the name of a run, a learner, a family or a model

    @classmethod
    def of(cls, learners: Any, pairs: Any, models: Any, labels: Any) -> Self:
        labels = {} if labels is None else labels
        return cls(learners=learners, pairs=pairs, models=models, labels=labels)

    def label(self, name: str) -> str:
        return self.labels.get(name, name)

    def check(self, runs: list[str], learners: list[str], models: list[str]) -> None:
        _require_known("learner", self.learners or (), learners)
        _require_known("model", self.models or (), models)
        _require_known("run, learner or model", self.labels, runs + learners + models)

    def places_of_pairs(self, results: xr.Dataset, title: str) -> list[int]:
        own = zip(results.first_class.values, results.second_class.values, strict=True)
        places = {pair: place for place, pair in enumerate(own)}
        if self.pairs is None:
            return list(places.values())
        classes = tuple(results["class"].values)
        wanted = list(Pairs.named(self.pairs, classes))
        if untrained := [pair for pair in wanted if pair not in places]:
            raise DospaError(f"{title} did not train the pair {Pairs(untrained).names(classes)[0]}")
        return [places[pair] for pair in wanted]


def _require_known(what: str, names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            hint = suggest(name, list(dict.fromkeys(known))) if known else " yet"
            raise DospaError(f"these results have no {what} {name!r}{hint}")


def only_pairs(results: xr.Dataset, places: list[int]) -> xr.Dataset:
    """The results of some pairs. They cannot vote again, so their own errors are pooled."""
    own = results.isel(pair=places)
    own = own.drop_vars([name for name in own.variables if str(name).startswith(_OF_ALL_PAIRS)])
    wrong = np.maximum(own.pair_test_mistakes.values.sum(axis=1), MISSING)
    size = int(own.pair_test_size.sum())
    return own.assign(
        cumulative_error=cumulative_errors(own),
        test_size=size,
        test_mistakes=(own.test_mistakes.dims, wrong),
        test_error=(own.test_error.dims, rate(wrong, size)),
        prediction=xr.full_like(own.prediction, MISSING),
        parameters=own.parameters * len(places) // results.sizes["pair"],
    ).assign_attrs(scored_by="pairs", trained_pairs=results.sizes["pair"])
