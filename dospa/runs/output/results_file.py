"""Writing a run's results to its folder, and loading them."""

import json
from typing import Any

import xarray as xr
import zarr

from dospa.progress import warn
from dospa.runs.output.folder import RESULTS, SPEC, SUMMARY, RunFolder
from dospa.runs.output.manifest import RunManifest
from dospa.runs.output.results import build_results
from dospa.runs.output.summary import summarize
from dospa.settings import PathLike
from dospa.storage import formats
from dospa.storage.zarr_files import zarr_files

# Zarr reads a missing chunk as its fill value, so the root lists those that were written.
_CHUNKS = "chunk_files"


def write_summary(run: RunFolder, results: xr.Dataset) -> None:
    run.folder.write(SPEC, results.attrs["spec_toml"].encode())
    run.folder.write_json(SUMMARY, summarize(results))


def read_summary(run: RunFolder, manifest: RunManifest) -> dict[str, Any]:
    """From its file, which is quick, unless a kill has left that out of step with the manifest."""
    summary = run.folder.read_json(SUMMARY)
    if summary:
        formats.migrations("summary", summary.get("format_version"), run.folder.path(SUMMARY))
        learners = tuple(summary.get("learners", ()))
        found = summary.get("complete"), summary.get("planned_examples"), learners
        if found == (manifest.succeeded, manifest.length, manifest.spec.learners):
            return summary
    return summarize(results_so_far(run, manifest))


def write_results(run: RunFolder, results: xr.Dataset) -> None:
    files = zarr_files(lambda store: results.to_zarr(store, consolidated=False, zarr_format=3))
    root = json.loads(files["zarr.json"])
    root["attributes"][_CHUNKS] = sorted(name for name in files if not name.endswith("zarr.json"))
    files["zarr.json"] = json.dumps(root).encode()
    target = run.folder / RESULTS
    # Without its root the folder does not open, so a torn write cannot pass for results.
    for name in ["zarr.json", *(set(target.files()) - files.keys())]:
        target.remove(name)
    for name in sorted(files, key=lambda name: name == "zarr.json"):
        target.write(name, files[name])
    write_summary(run, results)


def _decode(files: dict[str, bytes]) -> xr.Dataset:
    buffer = zarr.core.buffer.default_buffer_prototype().buffer
    store = zarr.storage.MemoryStore({name: buffer.from_bytes(own) for name, own in files.items()})
    results = xr.open_zarr(store, chunks=None).load()
    for name in results.attrs.pop(_CHUNKS, ()):
        if name not in files:
            raise ValueError(f"{name} is missing")
    return results


def results_so_far(run: RunFolder, manifest: RunManifest) -> xr.Dataset:
    names, length = (entry.name for entry in manifest.learners), manifest.length
    return build_results(manifest, {name: run.progress_of(name, length, length) for name in names})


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
        manifest = manifest.previous
    source = folder.folder / RESULTS
    root = source.read_json("zarr.json") if manifest.finished and source.can_list else None
    if manifest.finished and not source.can_list:
        warn("these results come from the models alone, without merged seeds and previews")
    if root is not None:
        version = root.get("attributes", {}).get("format_version")
        formats.migrations("results", version, source)  # a newer version may not open at all
        files = {name: source.read(name) for name in source.files()}
        try:
            results = _decode(files)
        except (RuntimeError, ValueError) as error:
            warn(f"{source} is damaged ({error}), so these results come from the models alone")
            return results_so_far(folder, manifest)
        about = results.attrs
        # A kill may have come between the writing of the results and that of their manifest.
        found = about["complete"], about["examples"], tuple(about["spec"]["learners"])
        if found == (manifest.succeeded, manifest.length, manifest.spec.learners):
            return formats.upgrade("results", version, source, results)
    return results_so_far(folder, manifest)
