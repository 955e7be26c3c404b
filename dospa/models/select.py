"""Which learner, and which of its models, a command means."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dospa.cluster.user_code import UserCode
from dospa.errors import DospaError
from dospa.learners.registry import family_of
from dospa.progress import warn
from dospa.runs.output.best import choose_best
from dospa.runs.output.folder import RunFolder
from dospa.runs.output.learner_files import FittedModel
from dospa.runs.output.manifest import RunManifest
from dospa.runs.output.results import build_results
from dospa.runs.output.saved import SavedLearners
from dospa.settings import PathLike, suggest
from dospa.storage.folder import folder_and_name


def as_paths(runs: PathLike | Iterable[PathLike]) -> list[PathLike]:
    is_several = isinstance(runs, Iterable) and not isinstance(runs, str | Mapping)
    paths: list[Any] = list(runs) if is_several else [runs]  # type: ignore[arg-type]
    if not paths:
        raise DospaError("name at least one run")
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise DospaError(f"expected a run's folder, and not {type(path).__name__}")
    return paths


def load_models(location: PathLike, names: Sequence[str] | None = None) -> list[FittedModel]:
    """The models of a run's result, or of one model file. A name also selects all its seeds."""
    found, _ = _read_models(location, names.split(",") if isinstance(names, str) else names or ())
    if not (own := [fitted for fitted in found if not fitted.entry.is_foreign]):
        raise _not_saved(found[0])
    for fitted in (fitted for fitted in found if fitted.entry.is_foreign):
        warn(f"{fitted.name} is left out, as dospa does not save another library's model")
    _load_code(own)
    return own


def _not_saved(fitted: FittedModel) -> DospaError:
    return DospaError(
        f"{fitted.name} is another library's model, which dospa does not save; name another learner"
    )


def _load_code(models: list[FittedModel]) -> None:
    for fitted in {fitted.entry.kind: fitted for fitted in models}.values():
        code = UserCode.of(fitted.entry.kind)
        code.load()
        if code.digest and fitted.entry.code.get("learner", code.digest) != code.digest:
            warn(f"the code of {fitted.entry.kind} has changed since its model was trained")


def _read_models(
    location: PathLike, names: Sequence[str]
) -> tuple[list[FittedModel], RunManifest | None]:
    """The models, and the manifest of their run. A model file has no manifest."""
    parent, file = folder_and_name(location)
    if file.endswith(".safetensors"):
        try:
            model = FittedModel.decode(parent.read(file), os.fspath(location))
        except FileNotFoundError:
            raise DospaError(f"the model {location} does not exist") from None
        if not model.entry.models:  # a KernelSVC, or a file with only an estimator's state
            raise DospaError(f"{location} holds an estimator that only load_estimator can read")
        if names and not {model.name, family_of(model.name)} & set(names):
            raise DospaError(f"{location} holds {model.name}, not {names[0]!r}")
        return [model], None
    run, manifest = RunFolder.open(location)
    saved, known, models = SavedLearners(run.folder, manifest), list(manifest.spec.learners), []
    chosen = [name for name in known if not names or {name, family_of(name)} & set(names)]
    chosen = [name for name in chosen if names or name not in manifest.stopped] or chosen
    families = set(map(family_of, known))
    # A learner that was dropped from the spec keeps its files, and may be named like a family.
    unknown = [
        name
        for name in names
        if name not in known and (name not in families or next(saved.read(FittedModel, name), None))
    ]
    for name in unknown + chosen:
        if found := saved.final_model(name):
            if name in manifest.stopped:
                warn(f"halving stopped {name} after {found.position:,} examples")
            models.append(found)
        elif name in names and (found := next(saved.read(FittedModel, name), None)):
            warn(f"{name} has only a model of {found.position:,} examples, which is used")
            models.append(found)
        elif name in unknown:
            raise DospaError(f"{run.folder} has no learner {name!r}{suggest(name, known)}")
        elif name in manifest.failures:
            warn(f"{name} is left out: {manifest.failures[name]}")
        else:
            raise DospaError(f"{run.folder} is unfinished: {name} has no final model yet")
    if not models:
        raise DospaError(f"{run.folder} has no model: {manifest.failures[chosen[0]]}")
    return models, manifest


def select(location: PathLike, learner: str | None, model: str | None) -> tuple[FittedModel, str]:
    """One learner, and the name of one of its models. Each defaults to the run's best."""
    found, manifest = _read_models(location, [learner] if learner else [])
    found = [fitted for fitted in found if fitted.name == learner] or found
    fitted, saved = found[0], {fitted.name: fitted for fitted in found}
    if manifest and (len(saved) > 1 or (manifest.spec.validation and not model)):
        results = build_results(manifest, saved)
        if best := choose_best(results, saved, [model] if model else None):
            fitted, model = saved[best.learner], best.model
    if fitted.entry.is_foreign:
        raise _not_saved(fitted)
    model = model or fitted.entry.main_model
    fitted.weights(model)  # refuses an unknown name
    _load_code([fitted])
    return fitted, model
