"""Other libraries' models as Python objects: their names, and untrained copies with a seed."""

import contextlib
import copy
import inspect
from collections.abc import Iterator
from typing import Any

from dospa.errors import DospaError

OBJECT = "object"  # the option that holds the digest of such a model
SEED_NAMES = ("random_state", "seed")
objects: dict[str, Any] = {}  # those that this process was given, by their digests


def _is_estimator(value: Any) -> bool:
    """Those of River and scikit-learn keep each argument as an attribute of its name."""
    can_clone = hasattr(value, "clone") or hasattr(value, "get_params")
    return can_clone and not isinstance(value, type)


def _arguments(model: Any) -> dict[str, Any]:
    return {key: getattr(model, key, None) for key in inspect.signature(type(model)).parameters}


def _walk(value: Any) -> Iterator[Any]:
    """The value and all that it is built from, such as the steps of a pipeline."""
    yield value
    inner = _arguments(value) if _is_estimator(value) else value
    if isinstance(inner, dict | list | tuple):
        for item in inner.items() if isinstance(inner, dict) else inner:
            yield from _walk(item)


def unseeded(model: Any) -> list[tuple[Any, str]]:
    """Each estimator in the model that takes a seed and has none, with its name for that."""
    return [
        (part, key)
        for part in filter(_is_estimator, _walk(model))
        for key, value in _arguments(part).items()
        if key in SEED_NAMES and value is None
    ]


def untrained(model: Any, seed: int | None = None) -> Any:
    from sklearn.base import clone  # slow to import

    model = copy.deepcopy(model)
    for part, key in unseeded(model):
        setattr(part, key, seed)
    return model.clone() if hasattr(model, "clone") else clone(model)


def _identity(value: Any) -> tuple[Any, ...]:
    """What tells one piece of a model from others. An edit to its code makes it another."""
    code, source = value if inspect.isroutine(value) or inspect.isclass(value) else type(value), ""
    with contextlib.suppress(OSError, TypeError):
        source = inspect.getsource(code)
    if _is_estimator(value):
        return code, source
    return code, source, len(value) if isinstance(value, dict | list | tuple) else value


def options_of_object(model: Any) -> dict[str, Any]:
    """Keep the model for this process. The options name it, and show its plain arguments."""
    from dask.base import tokenize  # predicting must not need Dask

    if not _is_estimator(model):
        raise DospaError(f"a {type(model).__name__} has no clone or get_params; pass its class")
    model, defaults = untrained(model), inspect.signature(type(model)).parameters
    objects[digest := tokenize(*map(_identity, _walk(model)))[:8]] = model
    return {OBJECT: digest} | {
        key: value
        for key, value in _arguments(model).items()
        if isinstance(value, str | float | int) and value != defaults[key].default
        if key not in ("seed", "order")
    }
