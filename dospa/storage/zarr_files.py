"""Small Zarr hierarchies as plain files, so that dospa decides in which order they are written."""

import warnings
from collections.abc import Callable
from typing import Any


def zarr_files(fill: Callable[[Any], object]) -> dict[str, bytes]:
    """The files that `fill` writes to a Zarr store, with the metadata consolidated in the root."""
    import zarr  # workers never need Zarr

    buffers: dict[str, Any] = {}
    memory = zarr.storage.MemoryStore(buffers)
    fill(memory)
    with warnings.catch_warnings():
        # xarray warns without consolidated metadata, and Zarr warns about writing it.
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(memory)
    return {name: buffer.to_bytes() for name, buffer in buffers.items()}
