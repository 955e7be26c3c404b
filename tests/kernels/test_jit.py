import importlib
import os
import pkgutil
import subprocess
import sys
import time

import numba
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
