"""The spec key `start_from`: a new run whose learners begin with the weights of saved models."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import comb

from dospa.cluster.blas import one_blas_thread
from dospa.errors import DospaError
from dospa.features.base import CLASS_WEIGHTS
from dospa.features.stages import final_stage
from dospa.learners.averaging import continued_state
from dospa.learners.registry import Entry
from dospa.models.select import load_models
from dospa.progress import warn
from dospa.runs.output.folder import RunFolder
from dospa.runs.output.learner_files import Checkpoint, FittedModel, LearnerFile
from dospa.runs.output.saved import SavedLearners
from dospa.runs.plan import Plan
from dospa.runs.spec import Spec
from dospa.storage.folder import Folder


def _used(file: LearnerFile) -> int | None:
    return file.info.sparsity.used_crc32c if file.info.sparsity else None


def _seen_by(saved: FittedModel, blank: Checkpoint) -> dict[str, int]:
    """For each data set, a position from which the new learner's examples are all new to it."""
    files, seen = (saved, blank), dict(saved.entry.seen_before)
    window = max(file.entry.order_window if file.entry.shuffle else 1 for file in files)
    reached = -(-saved.position // window) * window
    if any(file.run_settings.get("stream", {}).get("reshuffle") is True for file in files):
        reached = 2**62  # the examples that it has seen lie anywhere
    return seen | {saved.info.identity: max(reached, seen.get(saved.info.identity, 0))}


@dataclass(frozen=True)
class SavedStart:
    """The models are read only if needed, so a run that has begun can go on without them."""

    location: str | None

    @cached_property
    def _saved(self) -> list[FittedModel]:
        return load_models(self.location or "")

    def _refusal(self, why: str) -> DospaError:
        return DospaError(f"cannot start from {self.location}: {why}")

    def complete(self, spec: Spec) -> Spec:
        """Where a spec leaves out the learners, features or problem, the saved models give them."""
        if self.location is None:
            return spec
        name = spec.name or (None if "learners" in spec.model_fields_set else "continued")
        out = spec.out or spec.model_copy(update={"name": name}).default_out
        earlier = RunFolder(Folder.at(out)).manifest()
        if earlier and earlier.spec.start_from == Folder.at(self.location).url:
            keys = {
                key: getattr(earlier.spec, key)
                for key in ("learners", "features", "multiclass", "pairs")
            }
        else:
            first, classes = self._saved[0], self._saved[0].info.classes
            keys = {"learners": [fitted.name for fitted in self._saved], "features": first.features}
            keys |= {"multiclass": first.problem.kind} if classes else {}
            if first.problem.kind == "ovo" and len(first.problem) < comb(len(classes), 2):
                keys["pairs"] = first.problem.names(classes)
        missing = {key: value for key, value in keys.items() if key not in spec.model_fields_set}
        return Spec.load(spec, out=out, **missing)

    def check(self, plan: Plan) -> None:
        """Refuse before anything runs, unless each learner has begun or has a model that fits."""
        saved = SavedLearners(plan.folder, RunFolder(plan.folder).admit(plan))
        for name, entry in plan.entries.items() if self.location else ():
            if not saved.progress_of(name, plan.stream.settled):
                self(Checkpoint.blank(plan, entry))

    def _counterpart(self, entry: Entry) -> FittedModel:
        """The saved learner of the same name, or else the only one of its kind, rank and seed."""
        alike = [f for f in self._saved if (f.entry.kind, f.entry.rank) == (entry.kind, entry.rank)]
        seeded = [f for f in alike if f.entry.learner.seed == entry.learner.seed]
        for found in ([f for f in alike if f.name == entry.name], seeded, alike):
            if len(found) == 1:
                return found[0]
        names = ", ".join(fitted.name for fitted in alike or self._saved)
        if alike:
            raise self._refusal(f"{entry.name} could start from {names}; name one's model file")
        raise self._refusal(f"it has no learner of the kind and rank of {entry.name}, only {names}")

    def __call__(self, blank: Checkpoint) -> Checkpoint:
        if self.location is None:
            return blank
        saved, entry, learner = self._counterpart(blank.entry), blank.entry, blank.entry.learner
        problem, numbers = blank.problem, {sides: k for k, sides in enumerate(saved.problem)}
        columns = saved.info.column_difference(blank.info)
        differences = {
            f"data for {saved.info.task}; see --task": saved.info.task != blank.info.task,
            "other classes": saved.info.classes != blank.info.classes,
            "examples of another size": saved.info.n_features != blank.info.n_features,
            f"{columns}": columns,
            "other features of sparse data, and has no weights for the rest": (
                _used(saved) != _used(blank)
            ),
            f"other features, {saved.features.model_dump()}": saved.features != blank.features,
            f"multiclass {saved.problem.kind}": type(saved.problem) is not type(problem),
            "only some of the pairs; list them": not numbers.keys() >= set(problem),
        }
        for what in filter(differences.get, differences):
            raise self._refusal(f"{saved.name} was trained on {what}")
        iterate = learner.models[0]  # a merged file does not have it
        model = iterate if iterate in saved.entry.models else saved.entry.main_model
        weights = saved.arrays[model][[numbers[sides] for sides in problem]]

        first, setup = problem.take([0]), saved.setup
        expected = learner.snapshot(setup, learner.start(setup, first), first, 0)[iterate]
        if expected.shape[1:] != weights.shape[1:]:
            raise self._refusal(f"the weights of {saved.name} do not fit {entry.name}")
        for key in learner.model_options:
            if entry.options[key] != saved.entry.learner.model_dump(mode="json")[key]:
                raise self._refusal(f"{saved.name} was trained with another {key}")
        if entry.started_from not in (None, saved.sha256()):
            warn(f"{entry.name} has no checkpoint, and starts again from models that have changed")
        with one_blas_thread():
            state = continued_state(learner, setup, problem, {iterate: weights}, 0, 0)
        origin = {"started_from": saved.sha256(), "seen_before": _seen_by(saved, blank)}
        return replace(
            blank,
            entry=entry.model_copy(update=origin),
            history=replace(blank.history, seen_labels=saved.history.seen_labels),
            fitted=final_stage({k: v for k, v in saved.fitted.items() if k != CLASS_WEIGHTS}),
            calibration=saved.calibration,
            prepared=saved.prepared,
            arrays=learner.export_state(setup, state),
        )
