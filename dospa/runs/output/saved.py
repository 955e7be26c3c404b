"""The checkpoints and models in a run's folder. Only this module knows their names.

A learner has one current checkpoint and one current model. Where that file must make way for one
at another position, and still has a use, it is *set aside* as `NAME@POSITION.safetensors`.
"""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar
from urllib.parse import quote

from dospa.errors import DospaError
from dospa.learners.registry import Entry, split_name
from dospa.runs.output.learner_files import Checkpoint, FittedModel, LearnerFile
from dospa.runs.output.manifest import RunManifest
from dospa.storage.folder import Folder

_KEPT = "kept_models"
_LONGEST_FILE_STEM = 150
File = TypeVar("File", bound=LearnerFile)


def file_name(kind: type[LearnerFile], learner: str, set_aside_at: int = 0) -> str:
    stem = quote(learner.replace("/", ","), safe=",=")
    if len(stem) > _LONGEST_FILE_STEM:
        stem = stem[: _LONGEST_FILE_STEM - 16] + hashlib.sha256(stem.encode()).hexdigest()[:16]
    return f"{kind.kind}s/{stem}{f'@{set_aside_at}' if set_aside_at else ''}.safetensors"


def list_files(folder: Folder, kind: type[LearnerFile]) -> list[str]:
    names = (folder / f"{kind.kind}s").names()
    return [f"{kind.kind}s/{name}" for name in names if name.endswith(".safetensors")]


def read_file(folder: Folder, kind: type[File], learner: str, set_aside_at: int = 0) -> File | None:
    name = file_name(kind, learner, set_aside_at)
    try:
        return kind.decode(folder.read(name), folder.path(name))
    except FileNotFoundError:
        return None


@dataclass(frozen=True)
class SavedLearners:
    """The files as one manifest sees them.

    A file of another run is refused. One that other code of the user's made counts as absent.
    """

    folder: Folder
    manifest: RunManifest

    def current(self, kind: type[File], learner: str) -> File | None:
        return self._read(kind, learner, 0)

    def furthest(self, kind: type[File], learner: str, fits: Callable[[int], bool]) -> File | None:
        """Of the learner's files whose position fits, current or set aside, the furthest."""
        current = self.current(kind, learner)
        current = current if current and fits(current.position) else None
        further = (
            at for at in self._set_aside(kind, learner) if not current or at > current.position
        )
        files = (
            self._read(kind, learner, at) for at in sorted(filter(fits, further), reverse=True)
        )
        return next(filter(None, files), current)

    def final_model(self, learner: str) -> FittedModel | None:
        return self.furthest(FittedModel, learner, lambda at: at == self.manifest.length)

    def progress_of(self, learner: str, settled: int) -> LearnerFile | None:
        """The final model, or else the furthest checkpoint up to `settled`."""
        model = self.final_model(learner)
        return model or self.furthest(Checkpoint, learner, lambda position: position <= settled)

    def has_files(self, learner: str) -> bool:
        """Whichever code made them."""
        return any(self.folder.exists(file_name(k, learner)) for k in (Checkpoint, FittedModel))

    def save(self, file: LearnerFile) -> None:
        if isinstance(file, FittedModel):  # the finished result may still need the old model
            self.set_aside(FittedModel, file.name, lambda position: position != file.position)
        self._write(file_name(type(file), file.name), file)

    def keep(self, model: FittedModel) -> None:
        """Write the models of one test point."""
        name = file_name(FittedModel, model.name, model.position)
        self._write(_KEPT + name.removeprefix("models"), model)

    def set_aside(self, kind: type[File], learner: str, is_due: Callable[[int], bool]) -> None:
        if (file := self.current(kind, learner)) and is_due(file.position):
            self._write(file_name(kind, learner, file.position), file)

    def make_current(self, model: FittedModel) -> None:
        """Once a result is finished, its files are the current ones, and those behind it go."""
        for kind in (FittedModel, Checkpoint):
            behind = [at for at in self._set_aside(kind, model.name) if at <= model.position]
            if behind and (
                file := self.furthest(kind, model.name, lambda at: at <= model.position)
            ):
                self.save(file)
            for position in behind:
                self.folder.remove(file_name(kind, model.name, position))

    def record_code(self, entry: Entry) -> None:
        """Note the digests in files that have none, so that the next edit is noticed."""
        for kind in (Checkpoint, FittedModel):
            for position in (0, *self._set_aside(kind, entry.name)):
                if file := self._read(kind, entry.name, position):
                    noted = replace(file, entry=file.entry.model_copy(update={"code": entry.code}))
                    self._write(file_name(kind, entry.name, position), noted)

    def remove_checkpoints(self, learner: str) -> None:
        for position in (0, *self._set_aside(Checkpoint, learner)):
            self.folder.remove(file_name(Checkpoint, learner, position))

    def _write(self, name: str, file: LearnerFile) -> None:
        content = replace(file, run_settings=self.manifest.run_settings).encode()
        self.folder.write(name, content, durable=True)

    def _read(self, kind: type[File], learner: str, set_aside_at: int) -> File | None:
        file = read_file(self.folder, kind, learner, set_aside_at)
        if file is None:
            return None
        if differing := self._differences(file, learner, set_aside_at):
            raise DospaError(
                f"{self.folder.path(file_name(kind, learner, set_aside_at))} is from another run:"
                f" it differs in {', '.join(differing)}. Move it away to train {learner} again"
            )
        wanted = (entry for entry in self.manifest.learners if entry.name == learner)
        return None if file.entry.has_other_code_than(next(wanted, file.entry)) else file

    def _differences(self, file: LearnerFile, learner: str, set_aside_at: int) -> list[str]:
        manifest, settings = self.manifest, self.manifest.run_settings
        seed = manifest.spec.seed
        # A second name for a learner has the options of the first.
        has_own_seed = "seed" in split_name(learner)[1] or file.entry.same_as
        is_same = {
            "data": file.info.identity == manifest.data.identity,
            "pairs": file.pairs == manifest.pairs,
            "features": file.features == manifest.spec.features,
            "learner": file.name == learner,
            "position": set_aside_at in (0, file.position),
            "seed": has_own_seed or file.entry.options.get("seed", seed) == seed,
            **{key: value == settings.get(key) for key, value in file.run_settings.items()},
        }
        return [key for key, same in is_same.items() if not same]

    def _set_aside(self, kind: type[LearnerFile], learner: str) -> list[int]:
        stem = re.escape(file_name(kind, learner).removesuffix(".safetensors"))
        names = list_files(self.folder, kind)
        matches = (re.fullmatch(rf"{stem}@(\d+)\.safetensors", name) for name in names)
        return [int(match[1]) for match in matches if match]
