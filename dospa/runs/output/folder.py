"""A run's folder: its manifest, and which requests it admits."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from dospa.data.store.reader import Store
from dospa.errors import DospaError
from dospa.runs.output.learner_files import FittedModel
from dospa.runs.output.manifest import RunManifest
from dospa.runs.output.saved import SavedLearners, file_name, list_files, read_file
from dospa.runs.spec import OWN_STORE
from dospa.settings import PathLike
from dospa.storage import formats
from dospa.storage.folder import Folder

if TYPE_CHECKING:  # predicting must not need Dask
    from dospa.runs.plan import Plan

MANIFEST, SUMMARY, SPEC, RESULTS = "run.json", "summary.json", "spec.toml", "results.zarr"
REGRET, REPORT = "regret.safetensors", "report.html"
_CERTIFICATES = "certificates.json"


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
        return run, manifest if latest else manifest.result or manifest

    def manifest(self) -> RunManifest | None:
        content = self.folder.read_json(MANIFEST)
        if content is None or content.pop("format", None) != "dospa run":
            return None

        def saved_model(learner: str) -> tuple[int, list[str]] | None:
            model = read_file(self.folder, FittedModel, file_name("model", learner))
            return (model.position, list(model.entry.models)) if model else None

        version = content.pop("format_version", None)
        helpers = saved_model, partial(list_files, self.folder)
        content = formats.upgrade("run", version, self.folder, content, *helpers)
        return RunManifest.parse(content, self.folder.path(MANIFEST))

    def write_manifest(self, manifest: RunManifest) -> None:
        self.folder.write_json(MANIFEST, formats.stamp("run") | manifest.model_dump(mode="json"))

    def require_manifest_or_room(self) -> RunManifest | None:
        """A new run's folder may hold only the store that was imported for it."""
        manifest = self.manifest()
        if manifest is None and not self.folder.is_unused(
            but=OWN_STORE * bool(Store.find(self.folder / OWN_STORE))
        ):
            raise DospaError(f"{self.folder} exists and is not a dospa run; choose another --out")
        return manifest

    def begun(self) -> RunManifest | None:
        """The manifest, if the folder holds any work."""
        manifest = self.manifest()
        return manifest if manifest and (manifest.has_work or self._plain_files()) else None

    def _plain_files(self) -> set[str]:
        return {name for name in list_files(self.folder) if "@" not in name}

    def admit(self, plan: "Plan") -> RunManifest:
        """The manifest with which the plan starts or goes on here. Writes nothing."""
        earlier, new = self.require_manifest_or_room(), RunManifest.of(plan)
        files = self._plain_files()
        if not (earlier and (earlier.has_work or files)):
            return new  # the folder holds no work
        if differences := earlier.differences(new):
            raise DospaError(
                f"{self.folder} holds a different run: {'; '.join(differences)}."
                " Choose another --out"
            )
        # A kill may have come before the last models got their plain names.
        models = (
            SavedLearners(self.folder, earlier).names(FittedModel, n) for n in new.spec.learners
        )
        is_done = earlier.is_finished_with(new) and all(names[0] in files for names in models)
        return earlier if is_done else earlier.revised_to(new)

    def certificates(self, manifest: RunManifest) -> list[dict[str, Any]]:
        """Ignored if the data, or the code of the user's source, has since changed."""
        content, where = self.folder.read_json(_CERTIFICATES), self.folder.path(_CERTIFICATES)
        if not content:
            return []
        content = formats.upgrade("certificates", content.get("format_version"), where, content)
        is_ours = content.get("data", _data_of(manifest)) == _data_of(manifest)
        return content["certificates"] if is_ours else []

    def write_certificates(self, manifest: RunManifest, listed: list[dict[str, Any]]) -> None:
        content = {"data": _data_of(manifest), "certificates": listed}
        self.folder.write_json(_CERTIFICATES, formats.stamp("certificates") | content)


def _data_of(manifest: RunManifest) -> list[str | None]:
    return [manifest.data.identity, manifest.learners[0].code.get("source")]
