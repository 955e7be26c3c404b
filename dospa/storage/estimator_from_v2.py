"""The migration of saved estimators from format version 2 to version 3."""

import numpy as np

from dospa.storage.from_v1 import Tensors

# The parameters of `KernelSVC` that are not options of its solver.
_NOT_OPTIONS = ("normalize", "random_state", "class_weight")


def estimator(content: Tensors) -> Tensors:
    """Version 2 never shuffled in `fit`, and let every class win a vote."""
    header, sections = content
    header = {"resolved": {}} | header
    columns = [{"name": name} for name in header.pop("columns", ())]
    header["schema"] = {"columns": columns, "has_names": True} if columns else None
    header["seen_classes"] = [True] * len(header["classes"])
    given = header["parameters"]
    if header["class"] in ("LinearPAClassifier", "DoSClassifier"):
        given["shuffle"] = False
        sections["fitted"].setdefault("largest_weight", np.ones(1))
    if header["class"] == "KernelSVC":  # version 1 resolved nothing
        options = {key: value for key, value in given.items() if key not in _NOT_OPTIONS}
        assumed = {"options": options, "normalize": given["normalize"], "unit": 1.0}
        header["resolved"] = assumed | header["resolved"]
    return header, sections
