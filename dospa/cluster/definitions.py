"""A fingerprint of a class in a script or a notebook: text that changes when its code does.

A digest of the file cannot serve: a notebook has none, and a script also holds the run's settings.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

# Where properties, decorators and numba keep the function that they wrap.
_WRAPPED = ("fget", "func", "__func__", "py_func", "__wrapped__")


def describe_in_main(name: str) -> tuple[str, list[str]]:
    """The class of this name in `__main__` with all that it uses there, and the modules it uses."""
    found = getattr(sys.modules["__main__"], name.partition(".")[0], None)
    modules: list[str] = []
    return " ".join(_describe(found, modules, {})), modules


def _describe(value: Any, modules: list[str], visited: dict[int, Any]) -> Iterator[str]:
    if isinstance(value, bool | int | float | complex | str | bytes | np.generic | None):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield hashlib.sha256(value.tobytes()).hexdigest()
    elif isinstance(value, set | frozenset):
        yield from sorted(" ".join(_describe(item, modules, visited)) for item in value)
    elif isinstance(value, ModuleType):
        modules.append(value.__name__)
    elif isinstance(value, type | FunctionType) and value.__module__ != "__main__":
        modules.append(value.__module__ or "")
        yield value.__qualname__
    elif isinstance(value, list | tuple | dict):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _describe(item, modules, visited)
    elif id(value) not in visited:
        visited[id(value)] = value
        yield from _describe(_contents(value), modules, visited)


def _contents(value: Any) -> list[Any]:
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, FunctionType):
        used = {n: value.__globals__.get(n) for n in _names(value.__code__)}
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, used, cells]
    if isinstance(value, type):
        body = {k: v for k, v in vars(value).items() if not k.startswith(("__", "model_fields"))}
        defaults = {k: field.default for k, field in getattr(value, "model_fields", {}).items()}
        return [value.__bases__, body, defaults]
    wrapped = [getattr(value, key) for key in _WRAPPED if inspect.getattr_static(value, key, None)]
    if not wrapped and type(value).__module__ == "__main__":
        return [type(value), getattr(value, "__dict__", None)]
    return wrapped[:1]


def _names(code: CodeType) -> list[str]:
    inner = (const for const in code.co_consts if isinstance(const, CodeType))
    return [*code.co_names, *(name for nested in inner for name in _names(nested))]
