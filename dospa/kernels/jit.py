"""The numba options of every kernel, and where compiled code is kept."""

import contextlib
import functools
import hashlib
import os
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import locket
import numba
import platformdirs
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime (`_nrt`) a kernel cannot allocate, and pays no atomic reference count
# each time it hands an array to a helper.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_CONFIG: Any = numba.config  # it makes its attributes at run time


def _cache_folder() -> str:
    # Numba notices edits to a kernel's own file only, not to the helpers inlined from others.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("dospa")
    return os.path.join(root, f"kernels-{hashlib.sha256(sources).hexdigest()[:12]}")


_CACHE_FOLDER = _cache_folder()


class _SharedCache(FunctionCache):
    """A cache that many workers can fill at once: numba's index update is not atomic."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import its whole library for compiling, which takes half a second.
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError), locket.lock_file(os.path.join(self.cache_path, "lock")):
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result on disk where that is possible."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    usual_folder, _CONFIG.CACHE_DIR = _CONFIG.CACHE_DIR, _CACHE_FOLDER
    with contextlib.suppress(RuntimeError):  # nowhere to write: compile in each process
        dispatcher._cache = _SharedCache(function)
    _CONFIG.CACHE_DIR = usual_folder
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a helper that only kernels call."""
    options: dict[str, Any] = dict.fromkeys(
        ("forceinline", "no_cpython_wrapper", "no_cfunc_wrapper"), True
    )
    return cast(Function, numba.njit(**_OPTIONS | options)(function))


@functools.cache
def cpu_name() -> str:
    """The processor, and the instruction set that the kernels are compiled for."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    target = _CONFIG.CPU_NAME or llvmlite.binding.get_host_cpu_name()
    return f"{models[0] if models else platform.machine()} ({target})"
