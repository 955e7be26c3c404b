import importlib
import os
import pkgutil
import subprocess
import sys
import time

import numba
import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

import dospa.kernels
from dospa.kernels import jit
from tests.support import ROOT


def test_no_kernel_holds_the_gil():
    names = [module.name for module in pkgutil.iter_modules(dospa.kernels.__path__)]
    members = [
        v for n in names for v in vars(importlib.import_module(f"dospa.kernels.{n}")).values()
    ]
    kernels = [member for member in members if isinstance(member, Dispatcher)]
    assert len(kernels) > 10
    assert all(kernel.targetoptions["nogil"] for kernel in kernels)


@pytest.mark.slow
def test_the_kernels_are_correct_on_a_generic_cpu():
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-n0", "-p", "no:cacheprovider", "-m", "kernel"],
        cwd=ROOT,
        env=os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_clock_stands_still_while_anything_compiles():
    started, wall, before = jit.clock(), time.perf_counter(), jit.compiling.seconds
    assert numba.njit(lambda x: x + 1)(1) == 2
    compiled = jit.compiling.seconds - before
    assert compiled > 0 and jit.clock() - started <= time.perf_counter() - wall - compiled + 0.05


def total(values):
    result = 0.0
    for k in range(len(values)):
        result += values[k]
    return result


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda whole: whole[: len(whole) // 2], lambda whole: bytes(len(whole))],
    ids=["empty", "cut", "zeros"],
)
def test_a_damaged_cache_is_a_miss_and_is_written_again(tmp_path, monkeypatch, ending, damage):
    def hits():
        kernel = jit.kernel(total)
        assert kernel(np.arange(5.0)) == 10
        return sum(kernel.stats.cache_hits.values())

    monkeypatch.setattr(jit, "_CACHE_FOLDER", str(tmp_path))
    assert [hits(), hits()] == [0, 1]
    (file,) = tmp_path.rglob(f"*.{ending}")
    file.write_bytes(damage(file.read_bytes()))
    assert [hits(), hits()] == [0, 1]
