"""A run's results as an xarray Dataset. docs/formats.md has the schema."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import tomli_w
import xarray as xr

from dospa.learners.problem import Problem, rate
from dospa.learners.problems import PROBLEMS
from dospa.learners.registry import Entry, family_of
from dospa.runs.output.history import count_unseen
from dospa.runs.output.learner_files import FittedModel, LearnerFile
from dospa.runs.output.manifest import RunManifest, fingerprint
from dospa.runs.output.prequential import prequential_variables
from dospa.runs.spec import Spec
from dospa.storage import formats

MISSING = -1  # a count that was not reached, or of a model that the learner does not have
_PART_NAMES = "part", "part_test_size", "part_test_mistakes", "part_test_error", "factor_part"
_PAIR_NAMES = {name: name.replace("part", "pair") for name in _PART_NAMES}


def named_for(problem: Problem, dataset: xr.Dataset) -> xr.Dataset:
    """The dataset as users get it: one-vs-one calls its parts pairs."""
    names = _PAIR_NAMES if problem.noun == "pair" else {}
    return dataset.rename({old: new for old, new in names.items() if old in dataset.variables})


def with_parts(dataset: xr.Dataset) -> xr.Dataset:
    """The inverse of `named_for`, for code that serves every problem."""
    return dataset.rename(
        {new: old for old, new in _PAIR_NAMES.items() if new in dataset.variables}
    )


def problem_of(results: xr.Dataset) -> Problem:
    sides = np.column_stack([results.first_class.values, results.second_class.values])
    return PROBLEMS[results.attrs["problem"]](sides)


def text(values: Iterable[str]) -> np.ndarray:
    """Strings that Zarr stores at variable length."""
    return np.array(list(values), object)


def online_counts(results: xr.Dataset, variable: str, learner: int) -> np.ndarray:
    """`seen` or `mistakes` (part, point), of only the examples that were new to the learner."""
    bounds = results.first_unseen.values[learner], results.attrs["pass_length"] or 2**62
    return count_unseen(results[variable].values[learner], results.point.values, *bounds)


def cumulative_errors(results: xr.Dataset) -> tuple[tuple[str, str], np.ndarray]:
    """The variable `cumulative_error`, from the counts of the parts that the results have."""
    if results.attrs["problem"] == "regression":
        return ("learner", "point"), results.prequential_error.values
    errors = np.empty((results.sizes["learner"], results.sizes["point"]))
    for k, series in enumerate(errors):
        series[:] = rate(*(online_counts(results, name, k).sum(0) for name in ("mistakes", "seen")))
    return ("learner", "point"), errors


def are_whole_results(value: object) -> bool:
    """Whether this is a run's results, and not a selection that its totals no longer fit."""
    if not (isinstance(value, xr.Dataset) and value.attrs.get("format") == "dospa results"):
        return False
    value = with_parts(value)
    dimensions = {"learner", "part", "class", "point", "model", "test_point", "example"}
    variables = {"seen", "mistakes", "first_unseen", "cumulative_error", "test_error"}
    if not (dimensions <= set(value.dims) and variables <= set(value)):
        return False
    over_parts = cumulative_errors(value)[1]
    has_all_parts = np.array_equal(over_parts, value.cumulative_error.values, equal_nan=True)
    return has_all_parts and value.sizes["class"] == len(value.attrs["data"]["classes"])


def _union(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([np.zeros(0, np.int64), *arrays]))


def _training_variables(files: dict[int, LearnerFile], shape: tuple[int, int]) -> tuple[Any, Any]:
    """The counts, and apart from them the measures. `shape` counts the learners and the parts."""
    points = _union(file.history.count_at for file in files.values())
    counts, seconds = (
        np.full((3, *shape, len(points)), MISSING),
        np.full((shape[0], len(points)), np.nan),
    )
    measures = defaultdict[str, np.ndarray](lambda: np.full(counts.shape[1:], np.nan))
    for learner, file in files.items():
        history, at = file.history, points.searchsorted(file.history.count_at)
        counts[:, learner][..., at], seconds[learner, at] = history.counts.T, history.seconds
        for name, values in zip(file.entry.measures, history.measures.T, strict=True):
            measures[name][learner][:, at] = values
    by_part = "learner", "part", "point"
    variables: dict[str, Any] = {"point": points, "train_seconds": (("learner", "point"), seconds)}
    variables |= {
        name: (by_part, counts[k]) for k, name in enumerate(("seen", "mistakes", "updates"))
    }
    return variables, {name: (by_part, values) for name, values in measures.items()}


def _test_variables(
    started: dict[int, LearnerFile], count: int, problem: Problem
) -> dict[str, Any]:
    models = list(dict.fromkeys(model for s in started.values() for model in s.entry.models))
    points = _union(saved.history.test_at for saved in started.values())
    missing = np.int16(MISSING) if len(problem.classes) else np.nan
    labels = max((s.history.labels for s in started.values()), key=len, default=np.full(0, missing))
    wrong = np.full((count, len(models), len(points)), missing + np.int64(0))
    part_wrong = np.full((count, len(problem), len(models), len(points)), MISSING, np.int32)
    predictions = np.full((count, len(models), len(labels)), missing)
    memory, validated = np.zeros(len(points), np.int64), np.full((count, len(models)), np.nan)
    for learner, saved in started.items():
        history, at = saved.history, points.searchsorted(saved.history.test_at)
        memory[at] = np.maximum(memory[at], history.worker_bytes)
        for k, model in enumerate(map(models.index, saved.entry.models)):
            wrong[learner, model, at] = history.errors[:, k]
            part_wrong[learner, :, model][:, at] = history.part_errors[:, k].T
            predictions[learner, model, : history.predictions.shape[1]] = history.predictions[k]
            if len(history.validation_errors):
                validated[learner, model] = history.validation_errors[k]

    part_size = problem.sizes(labels)
    wrong, size = problem.test_mistakes(wrong, np.moveaxis(part_wrong, 1, -1), labels)
    wrong = np.maximum(wrong, MISSING)
    if not problem.can_predict:
        predictions[:] = MISSING
    by_model = "learner", "model", "test_point"
    by_part = "learner", "part", "model", "test_point"
    variables = {
        "model": text(models),
        "test_point": points,
        "test_size": size,
        "test_error": (by_model, problem.error(wrong, size)),
        "test_label": ("example", labels),
        "prediction": (("learner", "model", "example"), predictions),
        "worker_bytes": ("test_point", memory),
        "validation_error": (by_model[:2], validated),
    }
    if not len(problem.classes):
        residuals, spread = predictions - labels, np.var(labels) if size else 0
        return variables | {
            "test_mae": (by_model[:2], rate(np.abs(residuals).sum(axis=-1), size)),
            "test_r2": (by_model[:2], 1 - rate(np.square(residuals).sum(axis=-1), size * spread)),
        }
    return variables | {
        "test_mistakes": (by_model, wrong),
        "part_test_size": ("part", part_size),
        "part_test_mistakes": (by_part, part_wrong),
        "part_test_error": (by_part, rate(part_wrong, part_size[:, None, None])),
    }


def validation_errors(results: xr.Dataset) -> np.ndarray:
    """The errors (learner, model, test point), which are NaN in a run without validation."""
    if results.attrs["scored_on"] == "validation":
        return results.test_error.values
    if "validation_error" in results:
        return results.validation_error.values[..., None]
    return np.full((results.sizes["learner"], results.sizes["model"], 0), np.nan)


def _families(entries: Iterable[Entry], digests: list[str]) -> list[str]:
    """A repeat that changed nothing is not another seed."""
    families, first_with = [], dict[tuple[str, str], str]()
    for entry, digest in zip(entries, digests, strict=True):
        family = family_of(entry.name)
        same = first_with.setdefault((family, digest or entry.name), entry.name)
        families.append(family if same == entry.name else f"{entry.name} (same as {same})")
    return families


def build_results(manifest: RunManifest, saved: Mapping[str, LearnerFile | None]) -> xr.Dataset:
    """`saved` has the furthest file of each learner that has one."""
    entries, classes, problem = manifest.learners, manifest.data.classes, manifest.problem
    files = [saved.get(entry.name) for entry in entries]
    started = {
        number: file.with_classes(classes, problem) for number, file in enumerate(files) if file
    }
    training, measures = _training_variables(started, (len(files), len(problem)))

    def of_finished(read: Callable[[FittedModel], Any], otherwise: Any) -> list[Any]:
        return [read(file) if isinstance(file, FittedModel) else otherwise for file in files]

    first, second = problem.array.T
    digests, identity = of_finished(FittedModel.sha256, ""), manifest.data.identity
    variables = {
        "learner": text(entry.name for entry in entries),
        "part": text(problem.names(classes)),
        "class": text(classes),
        "first_class": ("part", first),
        "second_class": ("part", second),
        "family": ("learner", text(_families(entries, digests))),
        "rank": ("learner", [entry.rank for entry in entries]),
        "default_model": ("learner", text(f.entry.main_model if f else "" for f in files)),
        "examples": ("learner", [file.position if file else 0 for file in files]),
        "parameters": (
            "learner",
            of_finished(lambda f: f.numeric_arrays[f.entry.models[0]].size or MISSING, MISSING),
        ),
        "model_sha256": ("learner", text(digests)),
        "first_unseen": (
            "learner",
            [f.entry.seen_before.get(identity, 0) if f else 0 for f in files],
        ),
        **training,
        **_test_variables(started, len(files), problem),
        **prequential_variables(manifest, started, training["point"]),
    }
    if not (manifest.spec.validation and manifest.spec.scored_set == "test"):
        del variables["validation_error"]
    taken = {*variables, *_PAIR_NAMES.values(), "cumulative_error"}
    measures = {f"{name}_measure" if name in taken else name: v for name, v in measures.items()}
    spec = manifest.spec.stored_keys()
    attributes = manifest.model_dump(
        mode="json", include={"data", "failures", "stopped", *manifest.usage}
    ) | {
        **formats.stamp("results"),
        "spec": spec,
        "spec_toml": tomli_w.dumps(spec),
        "complete": manifest.succeeded,
        "examples": manifest.length,
        "pass_length": manifest.pass_length or 0,
        "code": manifest.code,
        "measures": list(measures),
        "scored_on": manifest.spec.scored_set,
        "problem": problem.kind,
        "scored_by": "vote" if problem.can_predict else "pairs",
    }
    results = xr.Dataset(variables | measures, attrs=attributes)
    return named_for(problem, results.assign(cumulative_error=cumulative_errors(results)))


def fingerprint_of(results: xr.Dataset) -> str:
    about = results.attrs
    return fingerprint(about["data"]["identity"], Spec.parse(about["spec"]), about["code"])


def online_errors(results: xr.Dataset, learners: Any = slice(None)) -> np.ndarray:
    """By learner and point: prequential if these learners all have those, or else cumulative."""
    has_all = "prequential_error" in results and (
        np.isfinite(results.prequential_error.values[learners]).any(axis=1).all()
    )
    return (results.prequential_error if has_all else results.cumulative_error).values


def last_value(series: np.ndarray) -> float | None:
    """The latest rate that was measured, if any."""
    measured = series[np.isfinite(series)]
    return float(measured[-1]) if len(measured) else None


def held_out_scored(results: xr.Dataset) -> int:
    """How many held-out examples the run is scored on: 0 if it is scored on the test set."""
    about = results.attrs
    return about["spec"]["validation"] if about["scored_on"] == "validation" else 0
