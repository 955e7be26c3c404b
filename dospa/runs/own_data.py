"""Importing the files or frames that a run is given, to a store in the run's folder."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dospa.data.ingest.readers.listing import is_path, is_paths
from dospa.data.ingest.recipe import ImportRecipe
from dospa.data.sources import is_name
from dospa.data.store.reader import Store
from dospa.display import schema_lines
from dospa.errors import DospaError
from dospa.progress import Event, Progress
from dospa.runs.defaults import FOLLOWING_DATA
from dospa.runs.output.folder import RunFolder
from dospa.runs.spec import OWN_STORE, Spec
from dospa.settings import PathLike, read_toml
from dospa.storage.folder import Folder, folder_and_name

IMPORT_KEYS = ImportRecipe.model_fields.keys() - Spec.model_fields.keys() - {"train", "append"}


def is_input(data: Any) -> bool:
    """Whether it must be imported: anything but a source's name, a store or a run."""
    if not is_path(data):
        return data is not None
    if is_name(data := os.fspath(data)) or data.rstrip("/").endswith(".zarr"):
        return False
    folder = Folder.at(data)
    return Path(folder.url).is_file() or not (Store.find(folder) or RunFolder(folder).manifest())


@contextlib.contextmanager
def spec_with_store(
    spec: Spec | PathLike | None, keys: dict[str, Any], progress: Progress, is_trial: bool = False
) -> Iterator[Spec]:
    """The spec, with any files or frames in `data` replaced by their imported store.

    A new store is removed again if the `with` block raises, and always after a trial.
    """
    in_file = read_toml(spec) if spec and not isinstance(spec, Spec) else {}
    given = in_file | {key: value for key, value in keys.items() if value is not None}
    recipe = {key: value for key, value in given.items() if key in IMPORT_KEYS}
    data = given.get("data", spec.data if isinstance(spec, Spec) else None)
    keys = {key: value for key, value in keys.items() if key not in IMPORT_KEYS}
    if not is_input(data):
        if recipe:
            raise DospaError(f"{min(recipe)} says how to import a file, and the data is not one")
        yield Spec.load(spec, **keys)
        return
    if in_file:
        rest = {key: value for key, value in in_file.items() if key not in {*recipe, "data"}}
        spec = Spec.parse(rest, str(spec))
    loaded = Spec.load(spec, **keys | {"data": "input"})
    recipe |= {"task": loaded.task, "protocol": loaded.protocol}
    if is_trial:
        with tempfile.TemporaryDirectory() as folder:
            store = _imported(os.path.join(folder, OWN_STORE), data, recipe, progress)
            out = loaded.out or _default_out(loaded, data, store)
            yield Spec.load(loaded, data=store.folder.url, out=out)
    else:
        yield from _in_run_folder(loaded, data, recipe, progress)


def _imported(out: str, data: Any, recipe: dict[str, Any], progress: Progress) -> Store:
    from dospa.data.ingest.importing import import_data  # Arrow is slow to import

    store = Store.open(import_data(out, data, progress=progress, **recipe))
    for line in schema_lines(store.describe()["columns"]):
        progress(Event(line))
    return store


def _default_out(spec: Spec, data: Any, store: Store | None = None) -> str:
    """The name covers which keys were given, as the others take defaults from the data."""
    first = (data if is_path(data) else data[0]) if is_paths(data) else "data"
    schema = store and store.info.input_schema
    about = store and schema and (store.info.identity, schema.model_dump(exclude_defaults=True))
    name = spec.name or folder_and_name(first)[1].partition(".")[0]
    return spec.folder_named(name, sorted(spec.model_fields_set & FOLLOWING_DATA), about)


def _in_run_folder(
    spec: Spec, data: Any, recipe: dict[str, Any], progress: Progress
) -> Iterator[Spec]:
    parent = Folder.at(spec.out or "runs")
    if spec.out:
        is_run = RunFolder(parent).require_manifest_or_room()
        has_store = Store.find(place := parent / OWN_STORE)
        if is_run and not has_store:
            raise DospaError(f"{parent} holds a run on other data; choose another --out")
        if has_store or not parent.is_local:
            yield Spec.load(spec, data=_imported(place.url, data, recipe, progress).folder.url)
            return
    # The default folder is named from the store's content, so the import goes elsewhere first.
    digest = hashlib.sha256(_default_out(spec, data).encode()).hexdigest()[:32]
    staging = parent / f".{digest}.partial"
    new = [folder for folder in Path(staging.url).parents if not folder.exists()]
    if (earlier := Store.find(staging)) and earlier.complete:
        staging.remove_tree()
    with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as on_error:
        cleanup.callback(_remove_empty, new)
        store = _imported(staging.url, data, recipe, progress)
        cleanup.callback(staging.remove_tree)
        out = spec.out or _default_out(spec, data, store)
        RunFolder(Folder.at(out)).require_manifest_or_room()
        if not Store.find(place := Folder.at(out) / OWN_STORE):
            os.renames(staging.url, place.url)
            on_error.callback(os.renames, place.url, staging.url)
        yield Spec.load(spec, out=out, data=place.url)
        on_error.pop_all()


def _remove_empty(folders: list[Path]) -> None:
    with contextlib.suppress(OSError):
        for folder in folders:
            folder.rmdir()
