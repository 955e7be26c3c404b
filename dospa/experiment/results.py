"""A run's results as an xarray Dataset. docs/formats.md has the schema."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import xarray as xr

from dospa.experiment.history import MISTAKES, SEEN, UPDATES, History
from dospa.experiment.record import Record
from dospa.experiment.saved import Saved
from dospa.learners.registry import family_of, split_name
from dospa.learners.voting import is_vote, pair_sizes

RESULTS_VERSION = 1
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

    pair_size = pair_sizes(record.pairs, labels)
    size = len(labels)
    if not is_vote(record.pairs):
        wrong, size = np.maximum(pair_wrong.sum(1), MISSING), int(pair_size.sum())
        predictions[:] = MISSING
    by_model = "learner", "model", "test_point"
    by_pair = "learner", "pair", "model", "test_point"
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
