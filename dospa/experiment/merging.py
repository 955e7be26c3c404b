"""Merging the models of several seeds or runs into one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dospa.errors import DospaError
from dospa.experiment.saved import Saved
from dospa.learners import symmetry
from dospa.learners.dos import DoS
from dospa.learners.linear import Linear
from dospa.settings import suggest

METHODS = ("plain", "invariant", "mean_form_cut", "mean_form")


def can_merge(saved: Saved) -> bool:
    return isinstance(saved.learner, Linear | DoS)


def merge_models(members: Sequence[Saved], model: str = "average") -> Saved:
    """One learner whose models are `METHODS`. For linear models all four are the plain mean."""
    first = members[0]
    for other in members:
        _require_compatible(first, other, model)
    stack = np.stack([member.arrays[model] for member in members]).astype(np.float64)
    merged = dict.fromkeys(METHODS, stack.mean(axis=0))
    if isinstance(first.learner, DoS):
        models, weights = list(stack), [1.0] * len(stack)
        merged["invariant"] = symmetry.invariant_average(models, weights)
        merged["mean_form"] = symmetry.mean_form(models, weights)
        merged["mean_form_cut"] = symmetry.canonical(merged["mean_form"], stack.shape[-2])
    arrays = {method: weights.astype(np.float32) for method, weights in merged.items()}
    return replace(first, model_names=METHODS, arrays=arrays)


def _require_compatible(first: Saved, other: Saved, model: str) -> None:
    if not can_merge(other):
        raise DospaError(f"only linear and DoS models can be merged, and {other.name} is neither")
    if model not in other.model_names:
        raise DospaError(f"unknown model {model!r}{suggest(model, list(other.model_names))}")
    same_fit = all(
        np.array_equal(first.fitted[key], other.fitted.get(key, ())) for key in first.fitted
    )
    differences = {
        "classes or pairs": (first.info.classes, first.pairs) != (other.info.classes, other.pairs),
        "features": first.features != other.features or not same_fit,
        "ranks or widths": first.arrays[model].shape != other.arrays[model].shape,
    }
    for what, differs in differences.items():
        if differs:
            raise DospaError(f"the models of {first.name} and {other.name} have different {what}")
