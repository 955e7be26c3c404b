"""A run's results as a Dataset and as `results.zarr`. docs/formats.md has the schema."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import xarray as xr
import zarr

from dospa.errors import DospaError
from dospa.experiment.history import MISTAKES, SEEN, UPDATES, History
from dospa.experiment.run_folder import Record, RunFolder
from dospa.experiment.saved import Saved
from dospa.folder import Folder
from dospa.learners.batch import all_pairs
from dospa.learners.registry import family_of, split_name
from dospa.zarr_files import zarr_files

RESULTS_VERSION = 1
RESULTS = "results.zarr"
MISSING = -1  # a count that was not reached, or of a model that the learner does not have


def text(values: Iterable[str]) -> np.ndarray:
    """Strings that Zarr stores at variable length."""
    return np.array(list(values), object)


def _rate(count: np.ndarray, total: np.ndarray | int) -> np.ndarray:
    return np.where((count >= 0) & (np.asarray(total) > 0), count / np.maximum(total, 1), np.nan)


def _union(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([np.zeros(0, np.int64), *arrays]))


def _training_variables(histories: list[History], n_pairs: int) -> dict[str, Any]:
    points = _union(history.count_at for history in histories)
    counts = np.full((3, len(histories), n_pairs, len(points)), MISSING)
    seconds = np.full((len(histories), len(points)), np.nan)
    for learner, history in enumerate(histories):
        at = points.searchsorted(history.count_at)
        counts[:, learner][..., at] = history.counts.T
        seconds[learner, at] = history.seconds
    by_pair, by_learner = ("learner", "pair", "point"), ("learner", "point")
    return {
        "point": points,
        "seen": (by_pair, counts[SEEN]),
        "mistakes": (by_pair, counts[MISTAKES]),
        "updates": (by_pair, counts[UPDATES]),
        "cumulative_error": (by_learner, _rate(counts[MISTAKES].sum(1), counts[SEEN].sum(1))),
        "train_seconds": (by_learner, seconds),
    }


def _test_variables(learners: list[Saved | None], record: Record) -> dict[str, Any]:
    started = {number: saved for number, saved in enumerate(learners) if saved}
    models = list(dict.fromkeys(model for s in started.values() for model in s.model_names))
    points = _union(saved.history.test_at for saved in started.values())
    labels = max(
        (s.history.labels for s in started.values()), key=len, default=np.zeros(0, np.int16)
    )
    wrong = np.full((len(learners), len(models), len(points)), MISSING)
    pair_wrong = np.full((len(learners), len(record.pairs), len(models), len(points)), MISSING)
    predictions = np.full((len(learners), len(models), len(labels)), MISSING, np.int16)
    memory = np.zeros(len(points), np.int64)
    for learner, saved in started.items():
        history, at = saved.history, points.searchsorted(saved.history.test_at)
        memory[at] = np.maximum(memory[at], history.worker_bytes)
        for own, model in enumerate(map(models.index, saved.model_names)):
            wrong[learner, model, at] = history.errors[:, own]
            pair_wrong[learner, :, model][:, at] = history.pair_errors[:, own].T
            predictions[learner, model, : history.predictions.shape[1]] = history.predictions[own]

    pair_size = np.bincount(labels, minlength=len(record.data.classes))[np.array(record.pairs)].sum(
        1
    )
    size = len(labels)
    if not is_vote(record.pairs):
        wrong, size = np.maximum(pair_wrong.sum(1), MISSING), int(pair_size.sum())
        predictions[:] = MISSING
    by_model, by_pair = (
        ("learner", "model", "test_point"),
        ("learner", "pair", "model", "test_point"),
    )
    return {
        "model": text(models),
        "test_point": points,
        "test_size": size,
        "test_mistakes": (by_model, wrong),
        "test_error": (by_model, _rate(wrong, size)),
        "pair_test_size": ("pair", pair_size),
        "pair_test_mistakes": (by_pair, pair_wrong),
        "pair_test_error": (by_pair, _rate(pair_wrong, pair_size[:, None, None])),
        "test_label": ("example", labels),
        "prediction": (("learner", "model", "example"), predictions),
        "worker_bytes": ("test_point", memory),
    }


def is_vote(pairs: tuple[tuple[int, int], ...]) -> bool:
    """Whether every class meets every other. If not, the pairs' own errors are pooled instead."""
    return len(pairs) == len(all_pairs(len(np.unique(pairs))))


def build_results(record: Record, learners: list[Saved | None], finished: set[str]) -> xr.Dataset:
    """`learners` follows the spec's list, with None for those that have saved nothing yet."""
    names, classes = record.spec["learners"], record.data.classes
    empty = History.empty(len(record.pairs), 0)

    def of_finished(measure: Callable[[Saved], Any], otherwise: Any) -> list[Any]:
        return [measure(s) if s and s.name in finished else otherwise for s in learners]

    first, second = np.array(record.pairs).T
    variables = {
        "learner": text(names),
        "pair": text(f"{classes[i]}-{classes[j]}" for i, j in record.pairs),
        "class": text(classes),
        "first_class": ("pair", first),
        "second_class": ("pair", second),
        "family": ("learner", text(map(family_of, names))),
        "rank": ("learner", [_rank(name) for name in names]),
        "examples": ("learner", [saved.position if saved else 0 for saved in learners]),
        "parameters": ("learner", of_finished(lambda s: s.arrays[s.model_names[0]].size, MISSING)),
        "model_sha256": ("learner", text(of_finished(Saved.sha256, ""))),
        **_training_variables([s.history if s else empty for s in learners], len(record.pairs)),
        **_test_variables(learners, record),
    }
    attributes = record.model_dump(mode="json", exclude={"pairs", "pass_length"}) | {
        "format": "dospa results",
        "format_version": RESULTS_VERSION,
        "examples": record.spec["examples"],
        "spec_toml": record.spec_toml,
        "scored_on": "validation" if record.spec.get("validation") else "test",
        "scored_by": "vote" if is_vote(record.pairs) else "pairs",
    }
    return xr.Dataset(variables, attrs=attributes)


def _rank(name: str) -> int:
    kind, options = split_name(name)
    return int(float(options["rank"])) if kind == "dos" else 0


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


def load_results(run: str | os.PathLike[str]) -> xr.Dataset:
    """The results of a run folder, in memory. An unfinished run gives what it has saved so far."""
    folder, record = RunFolder.open(run)
    source = folder.folder / RESULTS
    root = source.read_json("zarr.json") if record.complete else None
    if root is None:
        return results_so_far(folder, record)
    if root["attributes"].get("format_version") != RESULTS_VERSION:
        raise DospaError(f"{source} was written by a newer dospa; upgrade to read it")
    buffer = zarr.core.buffer.default_buffer_prototype().buffer
    files = {name: buffer.from_bytes(source.read(name)) for name in source.files()}
    return xr.open_zarr(zarr.storage.MemoryStore(files), chunks=None).load()
