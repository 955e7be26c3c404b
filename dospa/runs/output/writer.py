"""Changing a run's folder: new files are written, and one write of the manifest commits them."""

import math
from collections.abc import Sequence
from typing import Any

import xarray as xr

from dospa.runs.output.folder import RunFolder
from dospa.runs.output.learner_files import Checkpoint, FittedModel, LearnerFile
from dospa.runs.output.manifest import RunManifest
from dospa.runs.output.results_file import write_results, write_summary
from dospa.runs.output.saved import (
    SavedLearners,
    file_name,
    furthest,
    in_parallel,
    list_files,
    new_file_name,
    position_in,
)
from dospa.storage.lock import Lock


class RunWriter:
    """Whatever the last finished result rests on stays, until a later one is published."""

    def __init__(self, lock: Lock, manifest: RunManifest, settled: int) -> None:
        self._lock, self.manifest, self._settled = lock, manifest, settled
        self.folder, self.run = lock.folder, RunFolder(lock.folder)
        self._positions: dict[str, dict[str, int]] = {}  # of the checkpoints, by learner and file

    @property
    def saved(self) -> SavedLearners:
        return SavedLearners(self.folder, self.manifest)

    def change(self, **facts: Any) -> None:
        """Set in memory only."""
        self.manifest = self.manifest.model_copy(update=facts)

    def commit(self, added: Sequence[str] = (), dropped: Sequence[str] = (), **facts: Any) -> None:
        gone = set(dropped)
        kept = [name for name in self.manifest.files if name not in gone]
        self.change(files=(*kept, *added), **facts)
        self._lock.check()
        self.run.write_manifest(self.manifest)
        in_parallel(self.folder.remove, dropped)

    def progress_of(self, learner: str) -> LearnerFile | None:
        """The learner's final model, or else the checkpoint that it goes on from."""
        checkpoints = list(self.saved.checkpoints(learner))
        self._positions[learner] = {found.file: found.position for found in checkpoints}
        return self.saved.final_model(learner) or furthest(checkpoints, self._settled)

    def forget_checkpoints(self, learner: str) -> None:
        self._positions[learner] = {}
        self.commit(dropped=self.saved.names(Checkpoint, learner))

    def _superseded(self, learner: str) -> list[str]:
        """Checkpoints to drop: all but the latest, the last result's, and any past the end."""
        positions, previous = self._positions[learner], self.manifest.previous
        ends = self._settled, previous.length if previous else 0
        needed = {max((at for at in positions.values() if at <= end), default=0) for end in ends}
        found = [name for name, at in positions.items() if at <= self._settled and at not in needed]
        self._positions[learner] = {name: at for name, at in positions.items() if name not in found}
        return found

    def add(self, files: Sequence[LearnerFile], **facts: Any) -> list[str]:
        """Commit final models, or checkpoints whose pieces are written. Gives their names."""
        taken = set((self.folder / "models").names())
        names = []
        for file in files:
            name = file.file or file_name("model", file.name)
            is_taken = name.removeprefix("models/") in taken
            names.append(new_file_name("model", file.name, file.position) if is_taken else name)
            if isinstance(file, Checkpoint):
                self._positions[file.name][name] = file.position
        in_parallel(lambda k: self.saved.write(files[k], names[k]), range(len(files)))
        dropped = [name for file in files for name in self._superseded(file.name)]
        for learner in facts.get("stopped", {}).keys() & self._positions.keys():
            dropped += self._positions[learner]  # it never goes on
            self._positions[learner] = {}
        self.commit([name for name in names if "@" in name], dropped, **facts)
        self.saved.remove_unlisted(up_to=files[0].position)  # later pieces are still being written
        return names

    def keep(self, model: FittedModel) -> None:
        self.saved.write(model, file_name("kept_model", model.name, f"@{model.position}"))

    def publish(
        self, results: xr.Dataset, models: Sequence[FittedModel], has_analyses: bool
    ) -> None:
        """Make the finished manifest the folder's result, and its models `models/NAME`."""
        # Without analyses, the models hold all the results, and Zarr would only take time.
        (write_results if has_analyses else write_summary)(self.run, results)
        self.commit()
        dropped, present = list[str](), list_files(self.folder)
        for model in models:
            if model.file != (name := file_name("model", model.name)):
                self.saved.write(model, name)
            copies = self.saved.names(FittedModel, model.name)[:-1]
            dropped += [copy for copy in copies if position_in(copy) <= model.position]
            self._superseded(model.name)  # those made by older user code are dropped too
            stale = (
                set(self.saved.names(Checkpoint, model.name)) - self._positions[model.name].keys()
            )
            dropped += stale & {*present, *self.manifest.files}
        if dropped:
            self.commit(dropped=dropped)
        self.saved.remove_unlisted(up_to=math.inf)
        (self.folder / "checkpoints").remove_partial_files()
