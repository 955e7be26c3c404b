"""A run on files or frames: they are imported to a store in its folder, and then it is any run."""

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
from dospa.runs.plan import make_plan
from dospa.runs.spec import OWN_STORE, Spec
from dospa.settings import PathLike, read_toml
from dospa.storage.folder import Folder, folder_and_name

_IMPORT_KEYS = ImportRecipe.model_fields.keys() - Spec.model_fields.keys() - {"train"}


def _is_input(data: Any) -> bool:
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
    """The spec, whose `data` is no longer an input. A trial's store goes afterwards."""
    in_file = read_toml(spec) if spec and not isinstance(spec, Spec) else {}
    given = in_file | {key: value for key, value in keys.items() if value is not None}
    own = {key: value for key, value in given.items() if key in _IMPORT_KEYS}
    data = given.get("data", spec.data if isinstance(spec, Spec) else None)
    keys = {key: value for key, value in keys.items() if key not in _IMPORT_KEYS}
    if not _is_input(data):
        if own:
            raise DospaError(f"{min(own)} says how to import a file, and the data is not one")
        yield Spec.load(spec, **keys)
        return
    if in_file:
        rest = {key: value for key, value in in_file.items() if key not in {*own, "data"}}
        spec = Spec.parse(rest, str(spec))
    loaded = Spec.load(spec, **keys | {"data": "input"})
    if is_trial:
        with tempfile.TemporaryDirectory() as folder:
            store = _imported(os.path.join(folder, OWN_STORE), data, own, progress)
            yield Spec.load(
                loaded, data=store.folder.url, out=loaded.out or _named(loaded, data, store)
            )
    else:
        yield _in_folder(loaded, data, own, progress)


def _imported(out: str, data: Any, keys: dict[str, Any], progress: Progress) -> Store:
    from dospa.data.ingest.importing import import_data  # Arrow is slow to import

    store = Store.open(import_data(out, data, progress=progress, **keys))
    for line in schema_lines(store.describe()["columns"]):
        progress(Event(line))
    return store


def _named(spec: Spec, data: Any, store: Store | None = None) -> str:
    """A key that is given counts even at its usual default, since the data has others."""
    first = (data if is_path(data) else data[0]) if is_paths(data) else "data"
    schema = store and store.info.input_schema
    about = store and schema and (store.info.identity, schema.model_dump(exclude_defaults=True))
    name = spec.name or folder_and_name(first)[1].partition(".")[0]
    return spec.folder_named(name, sorted(spec.model_fields_set & FOLLOWING_DATA), about)


def _in_folder(spec: Spec, data: Any, keys: dict[str, Any], progress: Progress) -> Spec:
    """A default folder is named from the content, so changed data makes a new run."""
    parent = Folder.at(spec.out or "runs")
    if spec.out:
        is_run, has_store = (
            RunFolder(parent).require_manifest_or_room(),
            Store.find(parent / OWN_STORE),
        )
        if is_run and not has_store:
            raise DospaError(f"{parent} holds a run on other data; choose another --out")
        if has_store or not parent.is_local:
            return Spec.load(
                spec, data=_imported(parent.path(OWN_STORE), data, keys, progress).folder.url
            )
    # The store gets its place only once the spec has passed, so that a refusal leaves nothing.
    waiting = parent / f".{hashlib.sha256(_named(spec, data).encode()).hexdigest()[:32]}.partial"
    new = [folder for folder in Path(waiting.url).parents if not folder.exists()]
    if (earlier := Store.find(waiting)) and earlier.complete:
        waiting.remove_tree()
    with contextlib.ExitStack() as undo:
        undo.callback(_remove_empty, new)
        store = _imported(waiting.url, data, keys, progress)
        undo.callback(waiting.remove_tree)
        spec = Spec.load(spec, out=spec.out or _named(spec, data, store))
        make_plan(Spec.load(spec, data=waiting.url))
        (run := RunFolder(Folder.at(spec.out or ""))).require_manifest_or_room()
        if not Store.find(own := run.folder / OWN_STORE):
            os.renames(waiting.url, own.url)
    return Spec.load(spec, data=own.url)


def _remove_empty(folders: list[Path]) -> None:
    with contextlib.suppress(OSError):
        for folder in folders:
            folder.rmdir()
