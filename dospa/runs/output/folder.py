"""The files in which a run keeps its work. Only this module knows their names.

A learner has one current checkpoint and one current model. Where that file must make way for one
at another position, and still has a use, it is *set aside* as `NAME@POSITION.safetensors`.
"""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

from dospa.errors import DospaError
from dospa.runs.output.learner_files import Checkpoint, FittedModel, LearnerFile
from dospa.runs.output.manifest import RunManifest
from dospa.runs.plan import Plan
from dospa.settings import PathLike
from dospa.storage import formats
from dospa.storage.folder import Folder

MANIFEST, SUMMARY, SPEC, RESULTS = "run.json", "summary.json", "spec.toml", "results.zarr"
REGRET, REPORT = "regret.safetensors", "report.html"
_CERTIFICATES, _KEPT = "certificates.json", "kept_models"
_LONGEST_FILE_STEM = 150
File = TypeVar("File", bound=LearnerFile)


@dataclass(frozen=True)
class RunFolder:
    folder: Folder

    @classmethod
    def open(cls, location: PathLike, latest: bool = False) -> tuple["RunFolder", RunManifest]:
        """The manifest is that of the last finished result, unless `latest` is set."""
        run = cls(Folder.at(location))
        manifest = run.manifest()
        if manifest is None:
            state = "is not a dospa run" if run.folder.exists() else "does not exist"
            raise DospaError(f"the run {run.folder} {state}")
        return run, manifest if latest else manifest.previous or manifest

    def manifest(self) -> RunManifest | None:
        content = self.folder.read_json(MANIFEST)
        if content is None or content.pop("format", None) != "dospa run":
            return None

        def length_of_model(learner: str) -> int | None:
            return model.position if (model := self.current(FittedModel, learner)) else None

        version = content.pop("format_version", None)
        content = formats.upgrade("run", version, self.folder, content, length_of_model)
        return RunManifest.parse(content, self.folder.path(MANIFEST))

    def write_manifest(self, manifest: RunManifest) -> None:
        self.folder.write_json(MANIFEST, formats.stamp("run") | manifest.model_dump(mode="json"))

    def admit(self, plan: Plan) -> RunManifest:
        """The manifest with which the plan starts or goes on here. Writes nothing."""
        earlier, new = self.manifest(), RunManifest.of(plan)
        if earlier is None and not self.folder.is_unused():
            raise DospaError(f"{self.folder} exists and is not a dospa run; choose another --out")
        models = self._files(FittedModel)
        if not (earlier and (earlier.result or models or self._files(Checkpoint))):
            return new  # nothing was reached, so nothing is in the way
        if differences := earlier.differences(new):
            raise DospaError(
                f"{self.folder} holds a different run: {'; '.join(differences)}."
                " Choose another --out"
            )
        has_models = {_file_name(FittedModel, name) for name in new.spec.learners} <= set(models)
        return earlier if has_models and earlier.answers(new) else earlier.followed_by(new)

    def current(self, kind: type[File], learner: str) -> File | None:
        return self._read(kind, _file_name(kind, learner))

    def furthest(self, kind: type[File], learner: str, fits: Callable[[int], bool]) -> File | None:
        """Of the learner's files whose position fits, current or set aside, the furthest."""
        current = self.current(kind, learner)
        current = current if current and fits(current.position) else None
        aside = max(filter(fits, self._set_aside(kind, learner)), default=0)
        if aside > (current.position if current else 0):
            return self._read(kind, _file_name(kind, learner, aside))
        return current

    def progress_of(self, learner: str, length: int, settled: int) -> LearnerFile | None:
        """The model at `length`, or else the furthest checkpoint up to `settled`."""
        model = self.furthest(FittedModel, learner, lambda position: position == length)
        return model or self.furthest(Checkpoint, learner, lambda position: position <= settled)

    def save(self, file: LearnerFile) -> None:
        if isinstance(file, FittedModel):  # the finished result may still need the old model
            self.set_aside(FittedModel, file.name, lambda position: position != file.position)
        self.folder.write(_file_name(type(file), file.name), file.encode(), durable=True)

    def keep(self, model: FittedModel) -> None:
        """Write the models of one test point."""
        name = _file_name(FittedModel, model.name, model.position)
        self.folder.write(_KEPT + name.removeprefix("models"), model.encode(), durable=True)

    def set_aside(self, kind: type[File], learner: str, is_due: Callable[[int], bool]) -> None:
        if (file := self.current(kind, learner)) and is_due(file.position):
            self.folder.write(_file_name(kind, learner, file.position), file.encode(), durable=True)

    def make_current(self, model: FittedModel) -> None:
        """Once a result is finished, its files are the current ones, and those behind it go."""
        for kind in (FittedModel, Checkpoint):
            behind = [at for at in self._set_aside(kind, model.name) if at <= model.position]
            if behind and (
                file := self.furthest(kind, model.name, lambda at: at <= model.position)
            ):
                self.save(file)
            for position in behind:
                self.folder.remove(_file_name(kind, model.name, position))

    def remove_checkpoints(self, learner: str) -> None:
        for position in (0, *self._set_aside(Checkpoint, learner)):
            self.folder.remove(_file_name(Checkpoint, learner, position))

    def certificates(self) -> list[dict[str, Any]]:
        content, where = self.folder.read_json(_CERTIFICATES), self.folder.path(_CERTIFICATES)
        if not content:
            return []
        content = formats.upgrade("certificates", content.get("format_version"), where, content)
        return content["certificates"]

    def write_certificates(self, listed: list[dict[str, Any]]) -> None:
        content = formats.stamp("certificates") | {"certificates": listed}
        self.folder.write_json(_CERTIFICATES, content)

    def _read(self, kind: type[File], name: str) -> File | None:
        try:
            return kind.decode(self.folder.read(name), self.folder.path(name))
        except FileNotFoundError:
            return None

    def _files(self, kind: type[LearnerFile]) -> list[str]:
        names = (self.folder / f"{kind.kind}s").names()
        return [f"{kind.kind}s/{name}" for name in names if name.endswith(".safetensors")]

    def _set_aside(self, kind: type[LearnerFile], learner: str) -> list[int]:
        stem = re.escape(_file_name(kind, learner).removesuffix(".safetensors"))
        matches = (re.fullmatch(rf"{stem}@(\d+)\.safetensors", name) for name in self._files(kind))
        return [int(match[1]) for match in matches if match]


def _file_name(kind: type[LearnerFile], learner: str, set_aside_at: int = 0) -> str:
    stem = quote(learner.replace("/", ","), safe=",=")
    if len(stem) > _LONGEST_FILE_STEM:
        stem = stem[: _LONGEST_FILE_STEM - 16] + hashlib.sha256(stem.encode()).hexdigest()[:16]
    return f"{kind.kind}s/{stem}{f'@{set_aside_at}' if set_aside_at else ''}.safetensors"
