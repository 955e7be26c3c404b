"""Migrations from format version 2 to version 3. Keep them frozen when other code changes."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from dospa.storage.from_v1 import Json, Tensors


def _seen_classes(n_classes: int, pairs: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Infer the classes seen from per-pair counts. That needs all pairs of 3+ classes."""
    classes, found = np.unique(pairs), np.ones(n_classes, bool)
    if len(classes) > 2 and len(pairs) == len(classes) * (len(classes) - 1) // 2:
        of_class = np.bincount(pairs.ravel(), seen.repeat(2))[classes]
        found[classes] = of_class > seen.sum() / (len(classes) - 1)
    return found


def new_history(seen_classes: np.ndarray) -> dict[str, np.ndarray]:
    """The arrays that version 2 lacked."""
    return {
        "seen_labels": np.array([seen_classes, seen_classes], np.int64),
        "validation_errors": np.zeros(0),
        "losses_at": np.zeros(0, np.int64),
        "losses": np.zeros((0, 5)),
        "loss_classes": np.zeros((2, len(seen_classes)), np.int64),
    }


def _data(data: Json) -> Json:
    """Version 2 kept three keys where there is now a schema."""
    data = dict(data)
    table, fill = data.pop("columns", None), data.pop("fill", None)
    schema: Json = {"zero_based": data.pop("zero_based", False)}
    fills = [fill] if isinstance(fill, int | float) else list(fill or ())
    columns: list[Json] = [{"name": "", "width": data["n_features"], "fill": fills}]
    if table:
        words = {int(place): values for place, values in table["words"].items()}
        count, names, place = table["count"], table["names"], table["label_place"]
        schema["has_names"] = bool(names) and names != list(map(str, range(count)))
        columns = [{"name": name.strip()} for name in names or [""] * count]
        numbers = [column for k, column in enumerate(columns) if k not in words]
        for k, values in words.items():
            columns[k] |= {"role": "category", "width": 0, "values": values}
        if numbers:  # a column of lists gave several
            spare = data["n_features"] - len(numbers) - sum(map(len, words.values()))
            numbers[0]["width"] = 1 + spare
            for k, column in enumerate(numbers):
                column["fill"] = fills if spare or len(fills) == 1 else fills[k : k + 1]
        if place is not None:
            columns.insert(place, {"name": table["label_name"] or "", "role": "label"})
        seen: list[str] = []
        for k, column in enumerate(columns, 1):
            seen.append(name := (schema["has_names"] and column["name"]) or f"column {k}")
            column["name"] = name + f".{seen.count(name) - 1}" * (seen.count(name) > 1)
    is_plain = not (table or fills or schema["zero_based"])
    return data | {"input_schema": None if is_plain else schema | {"columns": columns}}


def store(attributes: Json) -> Json:
    has_data = isinstance(attributes.get("data"), dict)  # the reader names any damage
    return (
        attributes | {"data": _data(attributes["data"]), "inputs": []} if has_data else attributes
    )


def learner_file(content: Tensors) -> Tensors:
    header, sections = content
    header["learner"].pop("same_as", None)
    history, n_classes = sections["history"], len(header["data"]["classes"])
    seen = history["counts"][-1, :, 0]
    sections["problem"] = {"sides": np.array(header["pairs"])}
    history |= new_history(_seen_classes(n_classes, sections["problem"]["sides"], seen))
    history["part_errors"] = history.pop("pair_errors")
    if header["learner"].get("started_from"):  # the saved learner may have met the others
        history["seen_labels"][:] = 1
    return header | {
        "run_settings": {},
        "problem": "ovo",
        "data": _data(header["data"]),
    }, sections


def run(record: Json, _: Any, list_files: Callable[[], list[str]]) -> Json:
    """Drop version 2's `pairs`, and list its `NAME@POSITION` files in `files`."""
    previous = record.get("previous") and run(record["previous"], _, list)
    files = [name for name in list_files() if re.search(r"@\d+\.safetensors$", name)]
    for entry in record["learners"]:
        entry.pop("same_as", None)
    record = {key: value for key, value in record.items() if key != "pairs"}
    if record["spec"]["features"]["kind"] in ("pca", "gradient"):
        record["default_features"] = {"whitening": 0.15, "bias": 0.3}
    return record | {"data": _data(record["data"]), "previous": previous, "files": files}


def results(dataset: Any, pass_length: int | None) -> Any:
    """Version 2 counted later passes in cumulative error, and identical repeats as seeds."""
    dataset.attrs |= {"pass_length": pass_length or 0, "code": {}, "data": _data(dataset.data)}
    dataset.attrs |= {"problem": "ovo", "stopped": {}}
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
