"""Migrations from format version 2 to version 3. They may not follow later changes to the code."""

from typing import Any

import numpy as np

from dospa.storage.from_v1 import Json, Tensors


def _seen_classes(n_classes: int, pairs: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Each pair counted both its classes together. Three or more pairs tell them apart."""
    classes, found = np.unique(pairs), np.ones(n_classes, bool)
    if len(classes) > 2 and len(pairs) == len(classes) * (len(classes) - 1) // 2:
        of_class = np.bincount(pairs.ravel(), seen.repeat(2))[classes]
        found[classes] = of_class > seen.sum() / (len(classes) - 1)
    return found


def learner_file(content: Tensors) -> Tensors:
    header, sections = content
    history, n_classes = sections["history"], len(header["data"]["classes"])
    seen = history["counts"][-1, :, 0]
    history["seen_classes"] = _seen_classes(n_classes, np.array(header["pairs"]), seen)
    if header["learner"].get("started_from"):  # the saved learner may have met the others
        history["seen_classes"][:] = True
    return header | {"run_settings": {}}, sections


def run(record: Json, *_: Any) -> Json:
    """Version 3 adds keys to the learners, whose defaults say what version 2 did."""
    return record


def results(dataset: Any, pass_length: int | None) -> Any:
    """Version 2 counted later passes in the cumulative error, and equal repeats as a spread."""
    dataset.attrs |= {"pass_length": pass_length or 0, "code": {}}
    errors, count = dataset.cumulative_error.values, dataset.sizes["learner"]
    if pass_length:
        first = dataset.point.values.searchsorted(pass_length, "right")
        held = errors[:, first - 1 : first] if first else np.nan
        errors[:, first:] = np.where(np.isnan(errors[:, first:]), np.nan, held)
    families, first_with = dataset.family.values.astype(object), dict[tuple[str, str], str]()
    for k, name in enumerate(dataset.learner.values):
        digest = dataset.model_sha256.values[k] or name
        if (same := first_with.setdefault((families[k], digest), name)) != name:
            families[k] = f"{name} (same as {same})"
    return dataset.assign(family=("learner", families), first_unseen=("learner", [0] * count))
