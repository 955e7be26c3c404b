"""Which learners, pairs and models a figure or a report shows, and under which labels."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from dospa.errors import DospaError
from dospa.learners.one_vs_one import Pairs
from dospa.learners.problem import rate
from dospa.runs.output.results import MISSING, cumulative_errors, problem_of
from dospa.runs.spec import Names
from dospa.settings import Settings, suggest

# These variables were computed from all parts, and cannot be recomputed from some.
_OF_ALL_PARTS: tuple[str, ...] = ("merge_", "factor_", "misread_", "strongest_", "column", "word")
_OF_ALL_PARTS += (
    "prequential_",
    "baseline",
    "window_",
    "kappa",
    "bin_",
    "test_log_loss",
    "test_auc",
)


class Choice(Settings):
    """What is left out means all."""

    learners: Names | None = None  # a family's name chooses all its seeds
    pairs: Names | None = None
    models: Names | None = None
    labels: dict[str, str] | None = None  # by the name of a run, a learner, a family or a model

    def label(self, name: str, otherwise: str | None = None) -> str:
        return (self.labels or {}).get(name, otherwise or name)

    def check(self, runs: list[str], learners: list[str], models: list[str]) -> None:
        _require_known("learner", self.learners or (), learners)
        _require_known("model", self.models or (), models)
        _require_known("run, learner or model", self.labels or (), runs + learners + models)


def _require_known(what: str, names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            hint = suggest(name, list(dict.fromkeys(known))) if known else " yet"
            raise DospaError(f"these results have no {what} {name!r}{hint}")


def only_pairs(results: xr.Dataset, names: tuple[str, ...], title: str) -> xr.Dataset:
    """The results of some pairs. They cannot vote again, so their errors are pooled."""
    classes, trained = tuple(results["class"].values), problem_of(results)
    if not isinstance(trained, Pairs):
        raise DospaError(f"pairs: {title} is not one-vs-one, so it has no pairs to choose from")
    places, wanted = {pair: k for k, pair in enumerate(trained)}, Pairs.named(names, classes)
    for pair, name in zip(wanted, wanted.names(classes), strict=True):
        if pair not in places:
            raise DospaError(f"{title} did not train the pair {name}")
    if len(wanted) == len(trained):
        return results
    some = results.isel(part=[places[pair] for pair in wanted])
    some = some.drop_vars([name for name in some.variables if str(name).startswith(_OF_ALL_PARTS)])
    wrong = np.maximum(some.part_test_mistakes.values.sum(axis=1), MISSING)
    size = int(some.part_test_size.sum())
    return some.assign(
        cumulative_error=cumulative_errors(some),
        test_size=size,
        test_mistakes=(some.test_mistakes.dims, wrong),
        test_error=(some.test_error.dims, rate(wrong, size)),
        prediction=xr.full_like(some.prediction, MISSING),
        parameters=some.parameters * len(wanted) // len(trained),
    ).assign_attrs(scored_by="pairs", trained_pairs=len(trained))
