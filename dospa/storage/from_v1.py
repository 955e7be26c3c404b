"""Migrations from format version 1 to version 2.

Version 1 left defaults and the kernels' layout unsaid, so they are written out here as they were.
Nothing here may follow later changes to the learners.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Json = dict[str, Any]
Tensors = tuple[Json, dict[str, dict[str, np.ndarray]]]  # a header, and sections of arrays
SavedModel = Callable[[str], tuple[int, list[str]] | None]  # a learner's position and its models

_SOFT_MARGIN_C = {"linear": 0.3, "dos": 0.01}
_PA_MODELS = ["last", "naive", "average", "tail"]
_SVM = {"kernel": "rbf", "gamma": 2.0, "degree": 3, "loss": "squared_hinge", "precondition": True}
_SVM |= {"batch_size": 256, "memory": 10, "eta0": 0.1, "tau": 1e4, "damping": 1e-4}
_AVERAGES = {"naive": "naive", "average": "average", "seen": "seen"}
_AVERAGES |= {"spans": "tail_parts", "span_seen": "tail_seen"}


def _pa_options(kind: str, given: Json) -> Json:
    variant = given.get("variant", "pa")
    c = None if variant == "pa" else given.get("c") or _SOFT_MARGIN_C[kind]
    return given | {"variant": variant, "c": c, "time_averages": True}


def _entry(name: str, seed: int, features: Json, data: Json, models: list[str]) -> Json:
    kind, *settings = name.split("/")
    options: Json = {"seed": seed} | dict(setting.split("=", 1) for setting in settings)
    order, rank = options.pop("order", None), 0
    if kind.startswith("dos-"):
        kind, rank = "dos", int(float(kind.removeprefix("dos-")))
        options = {"rank": rank, "scale": 1.0 if features["kind"] == "pixels" else 0.5} | options
    options["time_averages"] = False  # only PA had them
    if kind in _SOFT_MARGIN_C:
        options = _pa_options(kind, options)
    elif kind == "svm":
        basis = min(500, 5000 // len(data["classes"]))
        options = _SVM | {"basis": basis, "regularization": 1e-6} | options
    entry = {"name": name, "kind": kind, "options": options, "rank": rank, "models": models}
    return entry | {"order": None if order is None else int(float(order))}


def _state(state: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """PA's weights leave their tiles of 8 columns, and its averages get names of their own.

    Version 1 summed no losses. Its learners list no measures, so these sums are never shown.
    """
    if "sigma" in state and "kernel_rows" in state:
        return state | {"hinge_loss": np.zeros((len(state["sigma"]), 1))}
    if state.keys() != {"weights", "lag", "age", *_AVERAGES}:
        return state
    shape = state["naive"].shape
    state["totals"] = np.zeros((shape[0], 3))
    for key in ("weights", "lag"):
        if len(shape) == 2:
            state[key] = state[key][:, : shape[1]]
        else:
            pairs, _, rank, width = shape
            columns = state[key][:, :, :width].transpose(0, 1, 3, 2).reshape(pairs, -1, 2, width)
            state[key] = columns[:, :rank].transpose(0, 2, 1, 3)
    return {f"averages.{_AVERAGES[k]}" if k in _AVERAGES else k: v for k, v in state.items()}


def store(attributes: Json) -> Json:
    """Version 2 adds sparse stores and the names of columns. A store without them is the same."""
    return attributes


def model(content: Tensors) -> Tensors:
    header, sections = content
    name, seed, models = (header.pop(key) for key in ("learner", "seed", "models"))
    header["learner"] = _entry(name, seed, header["features"], header["data"], models)
    if models == _PA_MODELS:  # a subclass of PA
        header["learner"]["options"]["time_averages"] = True
    sections["history"]["measures"] = np.zeros((*sections["history"]["counts"].shape[:2], 0))
    return header, sections


def checkpoint(content: Tensors) -> Tensors:
    header, sections = model(content)
    state = _state(sections["checkpoint"])
    header["learner"]["options"]["time_averages"] = "averages.naive" in state  # subclasses of PA
    return header, sections | {"checkpoint": state}


def estimator(content: Tensors) -> Tensors:
    header, sections = content
    kind = {"LinearPAClassifier": "linear", "DoSClassifier": "dos"}.get(header["class"])
    if kind:
        given = header["parameters"]
        options = {key: given[key] for key in ("variant", "c", "rank", "scale") if key in given}
        bias = (0.1 if given["normalize"] else 1.0) if given["bias"] is None else given["bias"]
        features = {"normalize": given["normalize"], "bias": bias}
        header["resolved"] = {"learner": _pa_options(kind, options), "features": features}
        counts = sections["fitted"].pop("counts")
        sections["fitted"] = _state(sections["fitted"]) | {"counts": counts}
        if "last" in sections["fitted"]:  # from a run, whose counts by pair were not kept
            n_pairs, share = len(sections["fitted"]["last"]), 2 / len(header["classes"])
            sections["fitted"]["seen"] = np.full(n_pairs, int(counts[0] * share))
    return header, sections


def run(record: Json, saved_model: SavedModel, *_: Any) -> Json:
    """Version 1 recorded only what was last asked for. The model files show the rest."""
    spec, data = record["spec"], record["data"]
    del record["flags_suffice"]
    small = min(2**16, 1 << max(data["period"].bit_length() - 5, 0))
    shortest = spec["evaluation"].get("shortest", 2**16 if data["generator"] else small)
    record["test_grid"] = spec["evaluation"] | {"shortest": max(shortest, 16)}
    record["learners"], lengths = [], dict[str, int]()
    for name in spec["learners"]:
        is_pa = name.partition("/")[0].partition("-")[0] in _SOFT_MARGIN_C
        lengths[name], models = saved_model(name) or (0, _PA_MODELS if is_pa else ["last"])
        record["learners"].append(_entry(name, spec["seed"], spec["features"], data, models))
    record["finished"] = record.pop("complete")
    if not record["finished"] and (length := min(filter(None, lengths.values()), default=None)):
        entries = [entry for entry in record["learners"] if lengths[entry["name"]] == length]
        reached = {"examples": length, "learners": [entry["name"] for entry in entries]}
        finished = {"spec": spec | reached, "learners": entries, "finished": True}
        record["previous"] = record | finished
    return record


def results(dataset: Any, *_: Any) -> Any:
    scored = dataset.test_error.notnull().any("test_point").values
    models = [dataset.model.values[mask].tolist() or [""] for mask in scored]
    defaults = ["average" if "average" in names else names[0] for names in models]
    dataset.attrs |= {"failures": {}, "measures": []}
    return dataset.assign(default_model=("learner", np.array(defaults, object)))
