"""What a store or a run holds."""

from typing import Any

from dospa.data.source import count_blocks
from dospa.data.store import Store
from dospa.errors import DospaError
from dospa.experiment.results_file import load_results
from dospa.experiment.run_folder import RunFolder
from dospa.experiment.summary import summarize
from dospa.folder import Folder, PathLike


def describe_store(store: Store) -> dict[str, Any]:
    return {
        "kind": "store",
        "store": str(store.folder),
        "complete": store.complete,
        "source": store.info.description,
        "examples": store.n_train,
        "test_examples": store.n_test,
        "blocks": count_blocks(store.n_train),
        "features": store.info.n_features,
        "dtype": store.info.dtype,
        "image_shape": store.info.image_shape,
        "classes": list(store.info.classes),
        "compression": store.compression,
    }


def inspect(location: PathLike) -> dict[str, Any]:
    """The description of a store, or the summary of a run, finished or not."""
    folder = Folder.at(location)
    if store := Store.find(folder):
        return describe_store(store)
    if RunFolder(folder).record():
        return {"kind": "run", **summarize(load_results(location))}
    raise DospaError(
        f"{folder} {'is not a dospa store or run' if folder.exists() else 'does not exist'}"
    )
