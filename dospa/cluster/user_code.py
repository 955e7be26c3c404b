"""The code behind a user's `module:Class`: its digest, and loading that version of it.

The digest is of the files on disk. A process that imported a file before an edit executes it again.
"""

import ast
import contextlib
import functools
import hashlib
import importlib
import importlib.util
import os
import pkgutil
import re
import sys
import threading
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import PurePath
from typing import Any

import psutil

from dospa.cluster.definitions import describe_in_main
from dospa.errors import DospaError
from dospa.settings import Settings

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_CLOCK_ERROR_SECONDS = 2.0  # of a process's start time
# For each module, the digests that it and its imports had when this process executed it.
_executed: dict[str, dict[str, str]] = {}
_LOCK = threading.RLock()


@dataclass(frozen=True)
class UserCode:
    modules: dict[str, str]  # the digest of each, after those that it imports
    in_main: str = ""  # what a script or a notebook defines, which Dask sends by value

    @classmethod
    def of(cls, kind: str) -> "UserCode":
        """The module of a `module:Class`, and what it imports other than libraries."""
        module, _, name = kind.partition(":")
        importlib.invalidate_caches()
        if not name or _is_of_another_library(kind):
            return cls({})
        in_main, roots = describe_in_main(name) if module == "__main__" else ("", [module])
        modules: dict[str, str] = {}
        visited: set[str] = set()
        for root in roots:
            _collect(root, module.partition(".")[0], modules, visited)
        return cls(modules, in_main)

    @property
    def digest(self) -> str | None:
        """None if all the code is dospa's own, whose upgrades must not discard work."""
        if not (self.modules or self.in_main):
            return None
        return _sha256(repr((sorted(self.modules.items()), self.in_main)).encode())

    def load(self) -> None:
        """Make this process run exactly this code, or raise `DospaError`."""
        importlib.invalidate_caches()
        needed: dict[str, str] = {}
        edited = set()
        with _LOCK:
            for name, digest in self.modules.items():
                if (spec := _find(name)) is None:
                    continue  # importing the class will say so
                if _read(spec)[0] != digest:
                    raise DospaError(f"its {spec.origin} differs from the driver's copy")
                needed[name], before = digest, _executed.setdefault(name, {})
                edited |= {name} if _was_edited_since_start(spec) else set()
                changed = (before[m] != needed[m] if m in before else m in edited for m in needed)
                if name in sys.modules and any(changed):
                    _execute_again(spec)
                before |= needed


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _find(name: str) -> ModuleSpec | None:
    try:
        spec = importlib.util.find_spec(name)
    except Exception:  # importing the class will name the cause
        return None
    return spec if spec and spec.has_location else None


def _content(spec: Any) -> bytes:
    try:
        return spec.loader.get_data(spec.origin)
    except OSError as error:
        raise DospaError(f"cannot read {spec.origin}: {error.strerror}") from None


def _is_source(spec: ModuleSpec) -> bool:
    return str(spec.origin).endswith(".py")


def _read(spec: ModuleSpec) -> tuple[str, list[str]]:
    """A module's digest, and the names that it imports."""
    if not _is_source(spec):
        return _sha256(_content(spec)), []
    try:
        return _parse(_content(spec), spec.parent or "")
    except (SyntaxError, ValueError) as error:
        raise DospaError(f"cannot import {spec.origin}: {error}") from None


@functools.lru_cache(1024)
def _parse(source: bytes, package: str) -> tuple[str, list[str]]:
    """Comments and layout leave the digest as it is."""
    tree, names = ast.parse(source), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level <= package.count(".") + bool(package):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [*(f"{module}.{alias.name}" for alias in node.names), module]
    return _sha256(ast.unparse(tree).encode()), names


def _is_library(package: str) -> bool:
    spec = importlib.util.find_spec(package) if package not in sys.modules else None
    spec = spec or getattr(sys.modules.get(package), "__spec__", None)
    if spec is None:
        return True
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(_LIBRARY_FOLDERS & set(PurePath(place).parts) for place in places)


def _is_of_another_library(kind: str) -> bool:
    """Whether it is an installed class that was not written for dospa, such as River's."""
    with contextlib.suppress(Exception):  # importing the class will name the cause
        is_installed = _is_library(re.split("[.:]", kind)[0]) and not kind.startswith("__main__")
        return is_installed and not issubclass(pkgutil.resolve_name(kind), Settings)
    return False


def _collect(name: str, user_package: str, modules: dict[str, str], visited: set[str]) -> None:
    package = name.partition(".")[0]
    if name in visited or package in ("", "dospa", "__main__"):
        return
    visited.add(name)
    if package != user_package and (package in sys.stdlib_module_names or _is_library(package)):
        return
    if spec := _find(name):
        digest, imports = _read(spec)
        for imported in imports:
            _collect(imported, user_package, modules, visited)
        modules[name] = digest


def _was_edited_since_start(spec: ModuleSpec) -> bool:
    try:
        status = os.stat(spec.origin or "")
    except OSError:  # it is inside an archive
        return True
    started = psutil.Process().create_time() - _CLOCK_ERROR_SECONDS
    return max(status.st_mtime, status.st_ctime) > started


def _execute_again(spec: ModuleSpec) -> None:
    """`importlib.reload` would trust cached bytecode, which misses an edit in the same second."""
    if not _is_source(spec):
        raise DospaError(f"{spec.origin} has changed since it was loaded; restart the process")
    try:
        exec(compile(_content(spec), spec.origin or "", "exec"), vars(sys.modules[spec.name]))
    except Exception as error:
        raise DospaError(f"cannot import {spec.origin}: {type(error).__name__}: {error}") from None
