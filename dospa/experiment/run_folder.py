"""The files of a run."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from dospa.errors import DospaError, require_version
from dospa.experiment.plan import Plan
from dospa.experiment.record import RUN_VERSION, Record
from dospa.experiment.saved import Kind, Saved
from dospa.folder import Folder, PathLike, folder_and_name
from dospa.learners.registry import family_of
from dospa.settings import suggest

RECORD = "run.json"
_LONGEST_FILE_STEM = 150


@dataclass(frozen=True)
class RunFolder:
    folder: Folder

    @classmethod
    def open(cls, location: PathLike) -> tuple["RunFolder", Record]:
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
        require_version(content.get("format_version"), RUN_VERSION, self.folder)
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


def load_models(location: PathLike, names: Sequence[str] | None = None) -> list[Saved]:
    """The final models in a run folder or in one model file. A name also selects all its seeds."""
    parent, file = folder_and_name(location)
    if file.endswith(".safetensors"):
        try:
            return [Saved.decode("model", parent.read(file), os.fspath(location))]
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


def as_paths(runs: PathLike | Iterable[PathLike]) -> list[PathLike]:
    paths = [runs] if isinstance(runs, str | os.PathLike) else list(runs)
    if not paths:
        raise DospaError("name at least one run")
    return paths
