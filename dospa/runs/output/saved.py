"""The checkpoints and models in a run's folder. Only this module knows their names.

Each file gets a name that was never used, and counts once the manifest lists it. So a writer that
has lost its lock can replace nothing. The exception is `models/NAME.safetensors`, which users
refer to: it is replaced once, when a later result has finished.
"""

import hashlib
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from urllib.parse import quote

from dospa.errors import DospaError
from dospa.learners.registry import split_name
from dospa.runs.output.learner_files import Checkpoint, FittedModel, LearnerFile
from dospa.runs.output.manifest import RunManifest
from dospa.runs.output.pieces import Piece
from dospa.storage.folder import Folder
from dospa.storage.outages import give_up_if_interrupted

_SUFFIX = ".safetensors"
_LONGEST_STEM = 150
_NEW_NAME = re.compile(r"(.+@\d+-[0-9a-f]{16})(\.\d+)?\.safetensors")
_ENDING = re.compile(r"[\w-]+\.safetensors")  # so that no manifest can name a file elsewhere
_REQUESTS_AT_ONCE = 16
File = TypeVar("File", bound=LearnerFile)


def file_name(kind: str, learner: str, tail: str = "") -> str:
    stem = quote(learner.replace("/", ","), safe=",=")
    if len(stem) > _LONGEST_STEM:
        stem = stem[: _LONGEST_STEM - 16] + hashlib.sha256(stem.encode()).hexdigest()[:16]
    return f"{kind}s/{stem}{tail}{_SUFFIX}"


def new_file_name(kind: str, learner: str, position: int) -> str:
    return file_name(kind, learner, f"@{position}-{uuid.uuid4().hex[:16]}")


def piece_name(checkpoint: str, number: int) -> str:
    return f"{checkpoint.removesuffix(_SUFFIX)}.{number}{_SUFFIX}"


def position_in(name: str) -> int:
    return int(re.split(r"\D", name.rpartition("@")[2])[0] or 0)


def list_files(folder: Folder) -> list[str]:
    paths = (f"{kind}/{n}" for kind in ("checkpoints", "models") for n in (folder / kind).names())
    return [path for path in paths if path.endswith(_SUFFIX)]


def read_file(folder: Folder, kind: type[File], name: str) -> File | None:
    try:
        return replace(kind.decode(folder.read(name), folder.path(name)), file=name)
    except FileNotFoundError:
        return None


def furthest(checkpoints: Iterable[Checkpoint], limit: int) -> Checkpoint | None:
    fitting = (found for found in checkpoints if found.position <= limit)
    return max(fitting, key=lambda found: found.position, default=None)


def in_parallel(request: Callable[[Any], object], items: Iterable[Any]) -> None:
    """Storage takes about as long for several small requests as for one."""
    give_up_if_interrupted()
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        try:
            list(threads.map(request, items))
        finally:
            give_up_if_interrupted()


@dataclass(frozen=True)
class SavedLearners:
    """The files as one manifest sees them.

    A file of another run is refused. One made before the user's code changed is ignored, and so
    is one with the classes or features of a later append.
    """

    folder: Folder
    manifest: RunManifest

    def names(self, kind: type[LearnerFile], learner: str) -> list[str]:
        """Of the learner's files that may exist, the latest first."""
        plain = file_name(kind.kind, learner)
        start = plain.removesuffix(_SUFFIX) + "@"
        listed = (name for name in reversed(self.manifest.files) if name.startswith(start))
        return [*(name for name in listed if _ENDING.fullmatch(name, len(start))), plain]

    def read(self, kind: type[File], learner: str) -> Iterator[File]:
        wanted = next((entry for entry in self.manifest.learners if entry.name == learner), None)
        for name in self.names(kind, learner):
            if file := read_file(self.folder, kind, name):
                self._require_ours(file, learner)
                code = self.manifest.assumed_code.get(learner, {}) | file.entry.code
                entry = file.entry.model_copy(update={"code": code})
                is_later = file.info.sizes > self.manifest.data.sizes
                if not (is_later or (wanted and entry.has_other_code_than(wanted))):
                    yield replace(file, entry=entry)

    def checkpoints(self, learner: str) -> Iterator[Checkpoint]:
        """The checkpoints with all their pieces. A user may have deleted a damaged one."""
        for found in self.read(Checkpoint, learner):
            pieces = {
                number: Piece(
                    piece.parts, file=(Folder(self.folder.url), piece_name(found.file, number))
                )
                for number, piece in found.pieces.items()
            }
            if all(self.folder.exists(piece_name(found.file, number)) for number in pieces):
                yield replace(found, pieces=pieces)

    def final_model(self, learner: str) -> FittedModel | None:
        end = self.manifest.stopped.get(learner, self.manifest.length)
        return next((m for m in self.read(FittedModel, learner) if m.position == end), None)

    def progress_of(self, learner: str, limit: int) -> LearnerFile | None:
        """The final model, or else the furthest checkpoint up to a position."""
        return self.final_model(learner) or furthest(self.checkpoints(learner), limit)

    def has_files(self, learner: str) -> bool:
        """Even from outdated code."""
        names = self.names(Checkpoint, learner) + self.names(FittedModel, learner)
        return any(map(self.folder.exists, names))

    def write(self, file: LearnerFile, name: str) -> None:
        content = replace(file, run_settings=self.manifest.run_settings).encode()
        self.folder.write(name, content, durable=True)

    def remove_unlisted(self, up_to: float) -> None:
        """Remove the files up to a position that no commit lists, and their pieces."""
        listed = set(self.manifest.files)
        matches = filter(None, map(_NEW_NAME.fullmatch, list_files(self.folder)))
        unlisted = (match[0] for match in matches if match[1] + _SUFFIX not in listed)
        in_parallel(self.folder.remove, [name for name in unlisted if position_in(name) <= up_to])

    def _require_ours(self, file: LearnerFile, learner: str) -> None:
        manifest, settings = self.manifest, self.manifest.run_settings
        seed = manifest.spec.seed
        has_own_seed = "seed" in split_name(learner)[1]
        is_same = {
            "data": file.info.extends(manifest.data) or manifest.data.extends(file.info),
            f"{manifest.problem.noun}s": file.problem == manifest.problem_of(file.info),
            "features": file.features == manifest.spec.features,
            "learner": file.name == learner,
            "seed": has_own_seed or file.entry.options.get("seed", seed) == seed,
            **{key: value == settings.get(key) for key, value in file.run_settings.items()},
        }
        if differing := [key for key, same in is_same.items() if not same]:
            raise DospaError(
                f"{self.folder.path(file.file)} is from another run: it differs in"
                f" {', '.join(differing)}. Move it away to train {learner} again"
            )
