"""Writing a run's results to `results.zarr`, and loading them."""

import xarray as xr
import zarr

from dospa.errors import require_version
from dospa.experiment.record import Record
from dospa.experiment.results import RESULTS_VERSION, build_results
from dospa.experiment.run_folder import RunFolder
from dospa.folder import Folder, PathLike
from dospa.zarr_files import zarr_files

RESULTS = "results.zarr"


def write_results(folder: Folder, results: xr.Dataset) -> None:
    files = zarr_files(lambda store: results.to_zarr(store, consolidated=False, zarr_format=3))
    target = folder / RESULTS
    # Without its root the folder does not open, so a torn write cannot pass for results.
    for name in ["zarr.json", *(set(target.files()) - files.keys())]:
        target.remove(name)
    for name in sorted(files, key=lambda name: name == "zarr.json"):
        target.write(name, files[name])


def results_so_far(run: RunFolder, record: Record) -> xr.Dataset:
    found = [run.furthest(name, record.spec["examples"]) for name in record.spec["learners"]]
    finished = {saved.name for kind, saved in found if saved and kind == "model"}
    return build_results(record, [saved for _, saved in found], finished)


def load_results(run: PathLike) -> xr.Dataset:
    """The results of a run folder, in memory. An unfinished run gives what it has saved so far."""
    folder, record = RunFolder.open(run)
    source = folder.folder / RESULTS
    root = source.read_json("zarr.json") if record.complete else None
    if root is None:
        return results_so_far(folder, record)
    require_version(root["attributes"].get("format_version"), RESULTS_VERSION, source)
    buffer = zarr.core.buffer.default_buffer_prototype().buffer
    files = {name: buffer.from_bytes(source.read(name)) for name in source.files()}
    return xr.open_zarr(zarr.storage.MemoryStore(files), chunks=None).load()
