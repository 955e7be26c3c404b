"""Making a store from people's own files or arrays."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dospa.data.ingest.intake import Intake, Split
from dospa.data.ingest.readers import npz
from dospa.data.ingest.readers.base import Request
from dospa.data.ingest.readers.formats import is_path, name_of, read_examples
from dospa.data.ingest.readers.input_file import InputFile
from dospa.data.ingest.recipe import ImportRecipe
from dospa.data.source import GROUPS, DataInfo, Group
from dospa.data.store import writer
from dospa.data.store.reader import Store, file_name
from dospa.errors import DospaError
from dospa.progress import Event, Progress, ignore, warn
from dospa.settings import PathLike
from dospa.storage.folder import Folder
from dospa.storage.lock import Lock, locked

DEFAULT_TEST_SHARE = 0.2
# Data counts as sorted if its label changes this much less often than it would in a shuffle.
_SORTED_RATIO = 0.25


def import_data(
    out: PathLike | None = None,
    train: Any = None,
    train_labels: Any = None,
    test: Any = None,
    test_labels: Any = None,
    *,
    recipe: ImportRecipe | PathLike | None = None,
    progress: Progress = ignore,
    **keys: Any,
) -> str:
    """Write labelled examples to the store `out` in bounded memory, and return its path or URL.

    Each input is a file (IDX, LIBSVM, CSV, Parquet, .npy or .npz), a pandas frame, or a NumPy,
    SciPy, Dask or xarray array whose first axis runs over examples. Without `test`, a seeded share
    is held out. The arguments and `keys` override the `recipe`, as in
    `import_data("own.zarr", "own.csv", label="species", shuffle=True)`.
    """
    given = {"train": train, "train_labels": train_labels, "test": test, "test_labels": test_labels}
    paths = {key: value for key, value in given.items() if is_path(value)}
    recipe = ImportRecipe.load(recipe, out=out, **paths, **keys)
    inputs = {key: getattr(recipe, key) if value is None else value for key, value in given.items()}
    if recipe.out is None:
        raise DospaError("say where the store goes, as in --out own.zarr")
    if inputs["train"] is None:
        raise DospaError("say what to import, as in --train own.csv")
    if inputs["test"] is None and inputs["test_labels"] is not None:
        raise DospaError("--test-labels needs --test")
    for path in filter(is_path, inputs.values()):
        InputFile(path)  # a wrong name should not wait for the files before it
    folder = Folder.at(recipe.out)
    _replaceable(folder)
    with locked(folder) as lock:
        # Beside the store by default, since the system's temporary folder is often memory.
        place = recipe.scratch or (folder.url if folder.is_local else tempfile.gettempdir())
        try:
            with tempfile.TemporaryFile(dir=place) as scratch:
                intake = Intake(scratch)
                split = _take_in(intake, inputs, recipe, progress)
                content = _Content(
                    intake, split, recipe.stated_features() or intake.spool.n_features
                )
                info = _describe(content, inputs, recipe, progress)
                sizes: dict[str, Any] = {"n_train": split.n_train, "n_test": split.n_test}
                store = Store(folder=folder, data=info, compression=recipe.compression, **sizes)
                _write(store, content, lock, progress)
        except OSError as error:
            raise DospaError(
                f"cannot keep a temporary copy in {place}: {error.strerror}; see --scratch"
            ) from None
    return folder.url


def _replaceable(folder: Folder, identity: str | None = None) -> Store | None:
    """The store that is there, if it is an unfinished import or may hold the same data."""
    existing = Store.find(folder)
    if existing is None:
        if not folder.is_unused():
            raise DospaError(f"{folder} exists and is not a dospa store; choose another --out")
    elif existing.can_grow or (
        existing.complete and identity not in (None, existing.info.identity)
    ):
        raise DospaError(
            f"{folder} holds other data: {existing.info.description}; choose another --out"
        )
    return existing


def _take_in(
    intake: Intake, inputs: dict[str, Any], recipe: ImportRecipe, progress: Progress
) -> Split:
    request = Request(recipe, "inside", n_features=recipe.stated_features(), progress=progress)

    def add(group: Group, data: Any) -> int:
        pieces = read_examples(data, inputs[f"{group}_labels"], replace(request, group=group))
        return intake.add(pieces, name_of(data, group), progress)

    train, test = inputs["train"], inputs["test"]
    is_alone = is_path(train) and test is None and inputs["train_labels"] is None
    if is_alone and npz.has_test_set(InputFile(train), request):
        test = train
    if test is not None and recipe.test_share:
        raise DospaError("--test-share applies only where there is no test data")
    length = add("train", train)
    if test is not None:
        seed = recipe.seed if recipe.shuffle else None
        return Split(length, add("test", test), np.empty(0, np.int64), seed)
    share = recipe.test_share or DEFAULT_TEST_SHARE
    return Split.holding_out(length, share, recipe.seed, recipe.shuffle)


@dataclass(frozen=True)
class _Content:
    intake: Intake
    split: Split
    n_features: int

    def blocks(
        self, stage: str, progress: Progress
    ) -> Iterator[tuple[Group, int, np.ndarray, np.ndarray]]:
        spool, (_, label_of), done = self.intake.spool, self.intake.classes.settle(), 0
        for group in GROUPS:
            for block, rows in enumerate(self.split.blocks(group)):
                x, codes = spool.take(rows, self.n_features)
                yield group, block, x, label_of[codes]
                del x  # so that two blocks are never held at once
                done += len(rows)
                progress(Event(stage, done, spool.length))


def _describe(
    content: _Content, inputs: dict[str, Any], recipe: ImportRecipe, progress: Progress
) -> DataInfo:
    intake, split = content.intake, content.split
    classes, _ = intake.classes.settle()
    digest = hashlib.sha256(
        repr((classes, content.n_features, split.n_train, split.n_test)).encode()
    )
    counts, changes = np.zeros(len(classes), np.int64), 0
    for group, _, x, label in content.blocks("Checking", progress):
        digest.update(label.data)
        digest.update(x.data)
        del x
        if group == "train":
            counts += np.bincount(label, minlength=len(classes))
            changes += int(np.count_nonzero(np.diff(label)))
    for warning in _doubts(intake, classes, counts, changes, recipe.shuffle):
        warn(warning, progress)

    names = [os.path.basename(name_of(v, "input")) for v in inputs.values() if v is not None]
    notes = [f"{split.n_test:,} held out"] * bool(len(split.held)) + ["shuffled"] * recipe.shuffle
    notes += [f"seed {recipe.seed}"] * bool(notes) + [f"content {digest.hexdigest()[:12]}"]
    return DataInfo(
        identity=f"imported {digest.hexdigest()}",
        description=f"{', '.join(dict.fromkeys(names))} ({', '.join(notes)})",
        classes=classes,
        n_features=content.n_features,
        dtype="float32" if intake.spool.holds_floats else "uint8",
        image_shape=recipe.image_shape or intake.image_shape,
        period=split.n_train,
    )


def _doubts(
    intake: Intake, classes: tuple[str, ...], counts: np.ndarray, changes: int, shuffled: bool
) -> Iterator[str]:
    changes_if_shuffled = counts.sum() * (1 - np.square(counts / counts.sum()).sum())
    fewest_changes = np.count_nonzero(counts) - 1
    is_sorted = changes < _SORTED_RATIO * changes_if_shuffled or (
        changes == fewest_changes < changes_if_shuffled / 2
    )
    if is_sorted and not shuffled:
        yield (
            "the training examples are sorted or grouped by class, which ruins an online learner;"
            " import them with --shuffle"
        )
    if rare := [name for name, count in zip(classes, counts, strict=True) if count < 2]:
        others = f", and so have {len(rare) - 1} more" * (len(rare) > 1)
        yield (
            f"the class {rare[0]!r} ({intake.classes.first_place(rare[0])})"
            f" has fewer than two training examples{others}"
        )


def _write(store: Store, content: _Content, lock: Lock, progress: Progress) -> None:
    existing = _replaceable(store.folder, store.info.identity)
    if existing and existing.complete:
        # The same data: runs may be reading it, so it stays whole, and is only repaired.
        shape = store.info.image_shape or existing.info.image_shape
        info = existing.info.model_copy(update={"image_shape": shape})
        store = existing.model_copy(update={"data": info})
        progress(Event(f"{store.folder} already holds this data"))
    else:
        if existing:
            _remove_blocks(existing)
        writer.begin(store)
    for group, block, x, label in content.blocks("Writing", progress):
        if not store.complete or store.damage(group, block):
            writer.write_block(store, group, block, x, label)
        del x
    lock.check()
    writer.finish(store)


def _remove_blocks(store: Store) -> None:
    for group, block in store.places:
        for array in ("manifest", "x", "label", "position"):
            store.folder.remove(file_name(group, array, block))
