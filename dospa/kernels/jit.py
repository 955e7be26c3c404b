"""The numba options of every kernel, where compiled code is kept, and the time that it takes."""

import contextlib
import functools
import hashlib
import os
import platform
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import llvmlite.binding
import locket
import numba
import platformdirs
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime (`_nrt`) a kernel cannot allocate, and pays no atomic reference count
# each time it passes an array to a helper.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_OPTIONS["no_cfunc_wrapper"] = True
_CONFIG: Any = numba.config  # it makes its attributes at run time


def _cache_folder() -> str:
    # Numba notices edits to a kernel's own file only, not to the helpers inlined from others.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("dospa")
    return os.path.join(root, f"kernels-{hashlib.sha256(sources).hexdigest()[:12]}")


_CACHE_FOLDER = _cache_folder()
# numba takes the folder from a global, and a worker's threads may import kernels at the same time.
_SETTING_FOLDER = threading.Lock()


class _Compiling(threading.local):
    """For each thread, its time in numba's compiler, and what to call when it starts compiling."""

    seconds = 0.0
    announce: Callable[[], object] = staticmethod(lambda: None)


compiling = _Compiling()


class _CompilerClock(event.Listener):
    """Times the lock that numba holds while it compiles or loads any function, a user's too."""

    _thread = threading.local()

    def on_start(self, event: Any) -> None:
        vars(self._thread).setdefault("starts", []).append(time.perf_counter())

    def on_end(self, event: Any) -> None:
        started = self._thread.starts.pop()
        if not self._thread.starts:
            compiling.seconds += time.perf_counter() - started


event.register("numba:compiler_lock", _CompilerClock())


def clock() -> float:
    """Seconds on a clock that stands still while this thread compiles."""
    return time.perf_counter() - compiling.seconds


class _SharedCache(FunctionCache):
    """The first process that misses a kernel compiles it, and the others wait and load it."""

    def __init__(self, dispatcher: Any) -> None:
        super().__init__(dispatcher.py_func)
        self._turn, load_or_compile = contextlib.ExitStack(), dispatcher.compile

        def compile_in_turn(signature: Any) -> Any:
            with global_compiler_lock, self._turn:
                return load_or_compile(signature)

        dispatcher.compile, dispatcher._cache = compile_in_turn, self

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import its whole library for compiling, which takes half a second.
        with contextlib.suppress(Exception):  # damaged files are dealt with under the lock
            if found := self._load_overload(sig, target_context):
                return found
        compiling.announce()
        with contextlib.suppress(OSError):
            lock = locket.lock_file(os.path.join(self.cache_path, f"{self._py_func.__name__}.lock"))
            self._turn.enter_context(lock)
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # unpickling a file that a crash has cut short can raise anything
            self._remove_files()
            return None

    def _remove_files(self) -> None:
        """Remove the index and the code, since a new index would reuse the names of the files."""
        start = f"{self._impl.filename_base}."
        with contextlib.suppress(OSError):
            for file in Path(self.cache_path).iterdir():
                if file.name.startswith(start):
                    file.unlink()

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):  # the disk is full, or a damaged index is read-only
            super().save_overload(sig, data)


class _KernelLibrary(JITCodeLibrary):
    """One round of optimisation is enough. Numba's other two serve to prune reference counts."""

    def _optimize_functions(self, ll_module: Any) -> None: ...

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    """A helper never runs alone, so it is optimised and assembled only as a part of its kernels."""

    codegen = SimpleNamespace(set_env=lambda *_: None)  # there is no machine code to write it to

    def _optimize_final_module(self) -> None: ...

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _jit(library: type[JITCodeLibrary], **options: Any) -> Callable[[Any], Any]:
    class Pipeline(Compiler):
        def define_pipelines(self) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), "kernel")
            self.state.library.enable_object_caching()
            return super().define_pipelines()

    return numba.njit(**_OPTIONS | options, pipeline_class=Pipeline)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result on disk where that is possible."""
    dispatcher = _jit(_KernelLibrary)(function)
    with _SETTING_FOLDER:
        default_folder, _CONFIG.CACHE_DIR = _CONFIG.CACHE_DIR, _CACHE_FOLDER
        with contextlib.suppress(RuntimeError):  # nowhere to write: compile in each process
            _SharedCache(dispatcher)
        _CONFIG.CACHE_DIR = default_folder
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a helper that only kernels call."""
    dispatcher = _jit(_HelperLibrary, forceinline=True, no_cpython_wrapper=True)(function)
    # Numba would compile it again for each constant that it is given. Inlining folds those anyway.
    resolve, unliteral = dispatcher.get_call_template, numba.types.unliteral
    dispatcher.get_call_template = lambda args, kws: resolve(tuple(map(unliteral, args)), kws)
    return cast(Function, dispatcher)


@functools.cache
def cpu_name() -> str:
    """The processor, and the instruction set that the kernels are compiled for."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    target = _CONFIG.CPU_NAME or llvmlite.binding.get_host_cpu_name()
    return f"{models[0] if models else platform.machine()} ({target})"
