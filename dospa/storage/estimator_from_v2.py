"""The migration of saved estimators from format version 2 to version 3."""

from dospa.storage.from_v1 import Tensors


def estimator(content: Tensors) -> Tensors:
    return content
