"""The files of a run, and the rule for what may change when it is resumed."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import tomli_w

from dospa.data.source import DataInfo
from dospa.errors import DospaError
from dospa.experiment.plan import Plan
from dospa.experiment.saved import Kind, Saved
from dospa.experiment.spec import EXECUTION_KEYS
from dospa.folder import Folder, resolve
from dospa.learners.batch import Pair
from dospa.learners.registry import family_of
from dospa.settings import Settings, suggest

RUN_VERSION = 1
RECORD = "run.json"
_LONGEST_FILE_STEM = 150
# Keys that may differ on a resume, or that are compared in their resolved form instead.
_LOOSE_KEYS = {"name", "data", "generator", "examples", "learners", "pairs", "certificates"}


class Record(Settings):
    """What a run is, and what it has cost so far."""

    format: str = "dospa run"
    format_version: int = RUN_VERSION
    spec: dict[str, Any]
    data: DataInfo
    pairs: tuple[Pair, ...]
    pass_length: int | None  # of a store that is read more than once
    flags_suffice: bool  # whether the command line can say all that the spec does
    complete: bool = False
    versions: dict[str, str] = {}
    cpus: tuple[str, ...] = ()
    threads: int = 0
    seconds: float = 0.0  # on the wall, over all sittings
    stage_seconds: dict[str, float] = {}  # on the workers
    driver_bytes: int = 0

    @classmethod
    def of(cls, plan: Plan) -> "Record":
        spec = plan.spec.model_dump(mode="json", exclude=EXECUTION_KEYS, exclude_none=True)
        pass_length = plan.stream.source.length("train") if plan.spec.passes > 1 else None
        facts: dict[str, Any] = {
            "pass_length": pass_length,
            "flags_suffice": plan.spec.flags_suffice,
        }
        return cls(spec=spec, data=plan.info, pairs=plan.pairs, **facts)

    @property
    def spec_toml(self) -> str:
        return tomli_w.dumps(self.spec)

    def differences(self, new: "Record") -> list[str]:
        """Why `new` is another experiment, and not this one continued."""
        found = [
            f"{key} was {self.spec.get(key, 'unset')} and is now {new.spec.get(key, 'unset')}"
            for key in sorted((self.spec.keys() | new.spec.keys()) - _LOOSE_KEYS)
            if self.spec.get(key) != new.spec.get(key)
        ]
        if self.data.identity != new.data.identity:
            found.append(f"the data was {self.data.description} and is now {new.data.description}")
        elif self.pairs != new.pairs:
            before, now = (",".join(r.spec.get("pairs", ["all"])) for r in (self, new))
            found.append(f"pairs was {before} and is now {now}")
        elif self.pass_length != new.pass_length and not found:
            found.append(f"the data had {self.pass_length} examples and now has {new.pass_length}")
        if new.spec["examples"] < self.spec["examples"]:
            found.append(f"examples was {self.spec['examples']} and can only grow")
        if gone := [name for name in self.spec["learners"] if name not in new.spec["learners"]]:
            found.append(f"learners can be added but not dropped, and {', '.join(gone)} is missing")
        return found


@dataclass(frozen=True)
class RunFolder:
    folder: Folder

    @classmethod
    def open(cls, location: str | os.PathLike[str]) -> tuple["RunFolder", Record]:
        run = cls(Folder.at(location))
        record = run.record()
        if record is None:
            state = "is not a dospa run" if run.folder.exists() else "does not exist"
            raise DospaError(f"the run {run.folder} {state}")
        return run, record

    def record(self) -> Record | None:
        content = self.folder.read_json(RECORD) if RECORD in self.folder.names() else None
        if not isinstance(content, dict) or content.get("format") != "dospa run":
            return None
        if content.get("format_version") != RUN_VERSION:
            raise DospaError(f"{self.folder} was written by a newer dospa; upgrade to read it")
        return Record.parse(content, self.folder.path(RECORD))

    def admit(self, plan: Plan) -> Record:
        """The record with which the plan starts or goes on here. Writes nothing."""
        earlier, new = self.record(), Record.of(plan)
        if earlier is None:
            if not self.folder.is_unused():
                raise DospaError(
                    f"{self.folder} exists and is not a dospa run; choose another --out"
                )
            return new
        if differences := earlier.differences(new):
            raise DospaError(
                f"{self.folder} holds a different run: {'; '.join(differences)}."
                " Choose another --out"
            )
        is_done = earlier.complete and all(
            earlier.spec.get(key) == new.spec.get(key)
            for key in ("name", "examples", "learners", "certificates")
        )
        return earlier.model_copy(update={"spec": new.spec, "data": new.data, "complete": is_done})

    def write_record(self, record: Record) -> None:
        self.folder.write_json(RECORD, record.model_dump(mode="json"))

    def load(self, kind: Kind, learner: str) -> Saved | None:
        name = file_name(kind, learner)
        try:
            return Saved.decode(kind, self.folder.read(name), self.folder.path(name))
        except FileNotFoundError:
            return None

    def save(self, kind: Kind, saved: Saved) -> None:
        self.folder.write(file_name(kind, saved.name), saved.encode(kind), durable=True)

    def furthest(self, learner: str, length: int) -> tuple[Kind, Saved | None]:
        """The learner's final model if it has reached `length`, and otherwise its checkpoint."""
        model = self.load("model", learner)
        if model and model.position == length:
            return "model", model
        return "checkpoint", self.load("checkpoint", learner)


def file_name(kind: Kind, learner: str) -> str:
    stem = quote(learner.replace("/", ","), safe=",=")
    if len(stem) > _LONGEST_FILE_STEM:
        stem = stem[: _LONGEST_FILE_STEM - 16] + hashlib.sha256(stem.encode()).hexdigest()[:16]
    return f"{kind}s/{stem}.safetensors"


def load_models(
    location: str | os.PathLike[str], names: Sequence[str] | None = None
) -> list[Saved]:
    """The final models in a run folder or in one model file. A name also selects all its seeds."""
    parent, file = resolve(location).rsplit("/", 1)
    if file.endswith(".safetensors"):
        try:
            return [Saved.decode("model", Folder(parent).read(file), os.fspath(location))]
        except FileNotFoundError:
            raise DospaError(f"the model {location} does not exist") from None
    run, record = RunFolder.open(location)
    known = record.spec["learners"]
    for name in names or ():
        if name not in (*known, *map(family_of, known)):
            raise DospaError(f"{run.folder} has no learner {name!r}{suggest(name, known)}")
    models = []
    for name in known:
        if not names or name in names or family_of(name) in names:
            saved = run.load("model", name)
            if saved is None or saved.position != record.spec["examples"]:
                raise DospaError(f"{run.folder} is unfinished: {name} has no final model yet")
            models.append(saved)
    return models
