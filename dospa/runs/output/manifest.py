"""What `run.json` says of a run, and the rule for what may change when it is resumed."""

import hashlib
import json
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from pydantic import field_serializer

from dospa.data.alterations import StreamOptions
from dospa.data.source import DataInfo
from dospa.data.sources import open_source, reopen
from dospa.data.stream import Stream
from dospa.errors import DospaError
from dospa.features.registry import parse_features
from dospa.grid import Grid
from dospa.learners.problem import Problem
from dospa.learners.problems import make_problem
from dospa.learners.registry import Entry
from dospa.runs.spec import REVISION, Spec
from dospa.settings import Settings

if TYPE_CHECKING:  # predicting must not need Dask
    from dospa.runs.plan import Plan

_RUN_WIDE_KEYS = {"protocol", "delay", "window", "class_weight"}


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def fingerprint(identity: str, spec: Spec, code: dict[str, dict[str, str]]) -> str:
    """Equal for two results only if they have the same data, settings and code."""
    keys = spec.model_dump(mode="json", exclude_defaults=True, include=set(spec.stored_keys()))
    return _digest([identity, keys, code])


class RunUsage(Settings):
    """What a run has used so far, over all the times that it was started."""

    versions: dict[str, str] = {}
    cpus: tuple[str, ...] = ()
    threads: int = 0
    seconds: float = 0.0  # on the wall
    stage_seconds: dict[str, float] = {}  # on the workers
    driver_bytes: int = 0


class RunManifest(RunUsage):
    """What was last asked of a run folder, in resolved form, and how far that has come."""

    spec: Spec
    data: DataInfo
    test_grid: Grid
    pass_length: int | None  # of a store that is read more than once, or reshuffled
    learners: tuple[Entry, ...]
    finished: bool = False  # whether the results are written
    failures: dict[str, str] = {}  # the cause, by learner
    default_features: dict[str, Any] = {}  # the options' defaults when the run began
    rungs: tuple[int, ...] = ()
    rungs_passed: int = 0
    stopped: dict[str, int] = {}  # the rung of each learner that `halving` has stopped
    files: tuple[str, ...] = ()  # the checkpoints and models that count, besides `models/NAME`
    # The digests that are assumed, by learner, for files which do not say what code made them.
    assumed_code: dict[str, dict[str, str]] = {}
    # The manifest that finished before. It stays the folder's result until this one finishes.
    previous: "RunManifest | None" = None

    @field_serializer("spec")
    def _stored_spec(self, spec: Spec) -> dict[str, Any]:
        return spec.stored_keys()

    @classmethod
    def of(cls, plan: "Plan") -> Self:
        return cls(
            spec=plan.spec,
            data=plan.info,
            test_grid=plan.test_grid,
            pass_length=plan.stream.pass_length if plan.stream.has_passes else None,
            default_features=parse_features(plan.spec.features.kind).model_dump(),
            rungs=plan.rungs,
            learners=tuple(plan.entries.values()),
        )

    @cached_property
    def problem(self) -> Problem:
        return make_problem(self.spec.multiclass, self.data.classes, self.spec.pairs)

    def problem_of(self, info: DataInfo) -> Problem:
        """The problem on the classes that the data had, or has, after some other append."""
        if info.classes == self.data.classes:
            return self.problem
        return make_problem(self.spec.multiclass, info.classes, self.spec.pairs)

    @property
    def length(self) -> int:
        return self.spec.examples or 0

    @property
    def succeeded(self) -> bool:
        return self.finished and not self.failures

    @property
    def result(self) -> "RunManifest | None":
        """The last manifest that finished."""
        return self if self.finished else self.previous and self.previous.with_files_of(self)

    def with_files_of(self, other: "RunManifest") -> Self:
        return self.model_copy(update={"files": other.files, "assumed_code": other.assumed_code})

    @property
    def usage(self) -> dict[str, Any]:
        return self.model_dump(include=set(RunUsage.model_fields))

    @property
    def code(self) -> dict[str, dict[str, str]]:
        """The digests of the user's code, by learner."""
        return {entry.name: entry.code for entry in self.learners if entry.code}

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.data.identity, self.spec, self.code)

    @property
    def run_settings(self) -> dict[str, Any]:
        """Run-wide settings that a learner's file must match to belong to this run."""
        stream = self.spec.stream or StreamOptions()
        return {
            "stream": stream.model_dump(mode="json", exclude_defaults=True),
            "validation": self.spec.validation,
            "scored_on": self.spec.scored_set,
            "passes": self.pass_length,
            "evaluation": [self.test_grid.per_doubling, self.test_grid.shortest],
            "start_from": self.spec.start_from and _digest(self.spec.start_from),  # and not a path
            **self.spec.model_dump(mode="json", include=_RUN_WIDE_KEYS),
        }

    def stream(self) -> Stream:
        """The run's data, for its test or validation examples."""
        source = reopen(self.data, self.spec.data, self.learners[0].code.get("source"))
        return Stream(source, self.length, self.spec.validation or 0)

    def training_stream(self) -> Stream:
        """The very examples that the run learned from, in their order."""
        options = self.spec.stream or StreamOptions()
        stream = replace(self.stream(), options=options, passes=self.spec.passes)
        if self.pass_length in (None, stream.pass_length):
            return stream
        store = open_source(self.spec.data or "")  # `reopen` may give an endless generator
        if (store.info.identity, store.length("train")) != (self.data.identity, self.pass_length):
            raise DospaError(f"{self.spec.data} has changed: it had {self.pass_length:,} examples")
        return replace(stream, source=store)

    @property
    def has_work(self) -> bool:
        return bool(self.result or self.files or self.stopped)

    def differences(self, new: "RunManifest") -> list[str]:
        """Why `new` is another experiment, and not this one continued."""
        before, now = self.spec.stored_keys(), new.spec.stored_keys()
        keys = Spec.keys_marked(None) | (
            {"evaluation"} if self.test_grid != new.test_grid else set()
        )
        found = [
            f"{key} was {before.get(key, 'unset')} and is now {now.get(key, 'unset')}"
            for key in sorted(keys)
            if before.get(key) != now.get(key)
        ]
        if self.data.identity != new.data.identity:
            found.append(f"the data was {self.data.description} and is now {new.data.description}")
        elif not (new.data.extends(self.data) or self.data.extends(new.data)):
            found.append("the store has had other appends")
        elif self.problem.kind != (problem := new.problem_of(self.data)).kind:
            found.append(f"multiclass was {self.problem.kind} and is now {new.problem.kind}")
        elif self.problem != problem:
            old_pairs, new_pairs = (",".join(m.spec.pairs or ["all"]) for m in (self, new))
            found.append(f"pairs was {old_pairs} and is now {new_pairs}")
        elif self.pass_length != new.pass_length and not found:
            found.append(f"the data had {self.pass_length} examples and now has {new.pass_length}")
        if self.stopped.keys() >= set(new.spec.learners):
            found.append("halving has stopped all of these learners")
        if new.length <= (rung := max(self.stopped.values(), default=0)):
            found.append(f"examples must exceed {rung}, where halving has stopped learners")
        if self.result and new.length < self.result.length:
            found.append(f"examples was {self.result.length} and can only grow")
        return found

    def is_finished_with(self, new: "RunManifest") -> bool:
        """Whether this has finished, and `new` asks for the same."""
        revisable = Spec.keys_marked(REVISION)
        is_same = all(getattr(self.spec, k) == getattr(new.spec, k) for k in revisable)
        return self.succeeded and is_same and self.code == new.code

    def revised_to(self, new: "RunManifest") -> "RunManifest":
        """`new`, with the work and the last result of this one."""
        previous = self.result and self.result.with_files_of(new)
        kept = self.usage | {"previous": previous, "failures": self.failures}
        kept |= {"default_features": self.default_features}
        kept |= {"rungs_passed": self.rungs_passed, "stopped": self.stopped}
        return new.with_files_of(self).model_copy(update=kept)
