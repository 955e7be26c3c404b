"""The migration of a saved estimator of format version 2 to a model of version 3."""

import json

import google_crc32c
import numpy as np
import safetensors.numpy

from dospa.storage import from_v1, from_v2
from dospa.storage.from_v1 import Json, Tensors

_KINDS = {"LinearPAClassifier": "linear", "DoSClassifier": "dos"}
_MODELS = ("last", "naive", "average", "tail")
_NOT_SOLVER_OPTIONS = ("normalize", "random_state", "class_weight")
_NOT_MEASURED = ["seconds", "measures", "test_at", "errors", "part_errors", "worker_bytes"]
_NOT_MEASURED += ["labels", "predictions"]


def _of_run(arrays: Json) -> Tensors:
    """A `RunClassifier` held the run's model file, and a state if it had trained further."""
    content = arrays["model_file"].tobytes()
    metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
    header, sections = json.loads(metadata["header"]), dict[str, Json]()
    for key, array in safetensors.numpy.load(content).items():
        section, name = key.split(".", 1)
        sections.setdefault(section, {})[name] = array
    if metadata["format_version"] == "1":
        header, sections = from_v1.model((header, sections))
    header, sections = from_v2.learner_file((header, sections))
    sections["history"]["seen_labels"][:] = 1
    if "position" in arrays:
        sections["history"]["count_at"][-1] = arrays["position"][0]
        keys = [key for key in arrays if key.startswith("state.")]
        sections["estimator"] = {key.removeprefix("state."): arrays[key] for key in keys}
    return header, sections


def _of_estimator(old: Json, arrays: Json) -> Tensors:
    name, given, resolved = old["class"], old["parameters"], old.get("resolved", {})
    count = len(old["classes"])
    sides = np.column_stack(np.triu_indices(count, 1))
    counts = np.zeros((1, len(sides), 3), np.int64)
    counts[0, :, 0] = arrays.pop("seen", arrays.get("averages.seen", 0) + arrays.get("age", 0))
    # The mistakes were one total, which goes to the first pair.
    position, counts[0, 0, 1] = arrays.pop("counts", (counts.sum() // (count - 1), 0))
    history = {"count_at": np.array([position]), "counts": counts}
    history |= from_v2.new_history(np.ones(count, bool)) | dict.fromkeys(_NOT_MEASURED, np.zeros(0))
    sections = {"history": history, "problem": {"sides": sides}}

    names = [str(int(c) if isinstance(c, float) else c) for c in old["classes"]]
    data: Json = {"identity": "", "description": f"the rows of a {name}", "dtype": "float32"}
    data |= {"classes": names, "n_features": old["n_features"]}
    if columns := [{"name": column} for column in old.get("columns", ())]:
        data["input_schema"] = {"columns": columns, "has_names": True}
    if (used := arrays.pop("used_features", None)) is not None:
        crc = google_crc32c.value(used.astype("<i4").tobytes())
        data["sparsity"] = {"used_features": len(used), "used_crc32c": crc, "block_entries": 0}
        sections["features"] = {"used_features": used}

    entry: Json = {"name": _KINDS.get(name, name), "kind": _KINDS.get(name, name)}
    if name == "KernelSVC":  # version 1 resolved nothing
        options = {key: value for key, value in given.items() if key not in _NOT_SOLVER_OPTIONS}
        entry["options"] = resolved.get("options", options)
        features = {"normalize": bool(resolved.get("normalize", given["normalize"]))}
    else:
        given["shuffle"], features = False, resolved["features"]
        entry |= {"options": resolved["learner"], "rank": resolved["learner"].get("rank", 0)}
        entry["name"] += f"-{entry['rank']}" if entry["rank"] else ""
        largest = arrays.pop("largest_weight", 1)  # which all pairs shared
        arrays["largest_weight"] = np.full(len(sides), largest, np.float64)
    if "last" in arrays:  # the final models of a run
        sections["model"] = {model: arrays[model] for model in _MODELS if model in arrays}
        entry["models"] = list(sections["model"])
    else:
        sections["estimator"] = arrays
    header = {"learner": entry, "data": data, "features": features}
    return header | {"problem": "ovo", "run_settings": {}}, sections


def estimator(content: Tensors) -> Tensors:
    """Version 2 never shuffled in `fit`, and let every class win a vote."""
    old, arrays = content[0], content[1]["fitted"]
    header, sections = _of_run(arrays) if "model_file" in arrays else _of_estimator(old, arrays)
    kept = {key: old[key] for key in ("class", "parameters", "classes", "feature_names")}
    return header | {"estimator": kept}, sections
