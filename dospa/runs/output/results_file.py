"""Writing a run's results to its folder, and loading them."""

import contextlib
import json
import re
from typing import Any

import xarray as xr
import zarr

from dospa.errors import DospaError
from dospa.progress import warn
from dospa.runs.output.folder import RESULTS, SPEC, SUMMARY, RunFolder
from dospa.runs.output.learner_files import LearnerFile
from dospa.runs.output.manifest import RunManifest
from dospa.runs.output.results import build_results, fingerprint_of
from dospa.runs.output.saved import SavedLearners
from dospa.runs.output.summary import summarize
from dospa.settings import PathLike
from dospa.storage import formats
from dospa.storage.folder import Folder
from dospa.storage.zarr_files import zarr_files

# Zarr reads a missing chunk as its fill value, so the root lists those that were written.
_CHUNKS = "chunk_files"
_ARRAY_FILE = re.compile(r"([^/]+)/(zarr\.json|c(/\d+)*)")


def write_summary(run: RunFolder, results: xr.Dataset) -> None:
    run.folder.write(SPEC, results.attrs["spec_toml"].encode())
    run.folder.write_json(SUMMARY, summarize(results))


def read_summary(run: RunFolder, manifest: RunManifest) -> dict[str, Any]:
    """Read `summary.json`, or rebuild the summary if the file does not match the manifest."""
    summary = run.folder.read_json(SUMMARY)
    if summary:
        formats.migrations("summary", summary.get("format_version"), run.folder.path(SUMMARY))
        found = summary.get("complete"), summary.get("fingerprint")
        if found == (manifest.succeeded, manifest.fingerprint):
            return summary
    return summarize(_stored_results(run, manifest) or results_so_far(run, manifest))


def _stale_files(target: Folder, files: dict[str, bytes]) -> list[str]:
    """The files of earlier results that `files` does not replace. Users' files are left out."""
    earlier: list[str] = []
    with contextlib.suppress(DospaError):  # a damaged root lists nothing
        earlier = (target.read_json("zarr.json") or {}).get("attributes", {}).get(_CHUNKS, [])
    variables = {name.partition("/")[0] for name in (*earlier, *files)}
    matches = (_ARRAY_FILE.fullmatch(name) for name in target.files() if name not in files)
    return [match[0] for match in matches if match and match[1] in variables]


def write_results(run: RunFolder, results: xr.Dataset) -> None:
    files = zarr_files(lambda store: results.to_zarr(store, consolidated=False, zarr_format=3))
    root = json.loads(files["zarr.json"])
    root["attributes"][_CHUNKS] = sorted(name for name in files if not name.endswith("zarr.json"))
    files["zarr.json"] = json.dumps(root).encode()
    target = run.folder / RESULTS
    # The root is removed first and written last, so a half-written folder does not open.
    for name in ["zarr.json", *_stale_files(target, files)]:
        target.remove(name)
    for name in sorted(files, key=lambda name: name == "zarr.json"):
        target.write(name, files[name])
    write_summary(run, results)


def _decode(files: dict[str, bytes]) -> xr.Dataset:
    buffer = zarr.core.buffer.default_buffer_prototype().buffer
    store = zarr.storage.MemoryStore(
        {name: buffer.from_bytes(content) for name, content in files.items()}
    )
    results = xr.open_zarr(store, chunks=None).load()
    for name in results.attrs.pop(_CHUNKS, ()):
        if name not in files:
            raise ValueError(f"{name} is missing")
    return results


def results_so_far(run: RunFolder, manifest: RunManifest) -> xr.Dataset:
    """A running driver may replace a checkpoint meanwhile. Its manifest then lists the new one."""

    def progress_of(name: str, seen: RunManifest) -> LearnerFile | None:
        found = SavedLearners(run.folder, seen).progress_of(name, seen.length)
        if found or (latest := run.manifest() or seen).files == seen.files:
            return found
        return progress_of(name, seen.with_files_of(latest))

    return build_results(manifest, {n: progress_of(n, manifest) for n in manifest.spec.learners})


def _stored_results(run: RunFolder, manifest: RunManifest) -> xr.Dataset | None:
    """The stored results, if they are undamaged and match the manifest."""
    source = run.folder / RESULTS
    root = source.read_json("zarr.json") if manifest.finished and source.can_list else None
    if root is None:
        return None
    version = root.get("attributes", {}).get("format_version")
    formats.migrations("results", version, source)  # a newer version may not open at all
    names = ["zarr.json", *filter(_ARRAY_FILE.fullmatch, source.files())]
    files = {name: source.read(name) for name in names}
    try:
        results = _decode(files)
    except (RuntimeError, ValueError) as error:
        warn(f"{source} is damaged ({error}), so these results come from the models alone")
        return None
    results = formats.upgrade("results", version, source, results, manifest.pass_length)
    # The driver may have been killed between writing the results and writing their manifest.
    found = results.attrs["complete"], fingerprint_of(results)
    return results if found == (manifest.succeeded, manifest.fingerprint) else None


def load_results(run: PathLike, *, latest: bool = False) -> xr.Dataset:
    """The results of a run folder, in memory.

    A run that never finished gives what it has saved so far. One that finished, and was then asked
    for more, gives the finished results.

    Args:
        run: The run's folder, as a path or a URL.
        latest: Give what an unfinished later request has saved, and not the finished results.
    """
    folder, manifest = RunFolder.open(run, latest=True)
    if manifest.previous and not latest:
        warn(
            f"these are the last finished results of {folder.folder}; a later request, for"
            f" {manifest.length:,} examples, is unfinished (see --latest)"
        )
        manifest = manifest.previous.with_files_of(manifest)
    if manifest.finished and not folder.folder.can_list:
        warn("these results come from the models alone, without merged seeds and previews")
    return _stored_results(folder, manifest) or results_so_far(folder, manifest)
