"""The kernels compile to vector code for processors that need not be here.

Nothing is run on them: `.ci/arm-tests` does that for Arm. Each step has a process of its own,
since numba reads its options once, and LLVM aborts when it finds no instruction for something.
"""

import importlib
import io
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numba.core.dispatcher import Dispatcher
from scipy import sparse

import dospa
import dospa.kernels
import dospa.learners
from dospa.cluster.local import local_cluster
from tests.data.files import write
from tests.support import ROOT

pytestmark = pytest.mark.system

LEARNERS = "linear,dos-4,perceptron,arow,fm-4,kernel-pa"
ARM, X86 = "aarch64-unknown-linux-gnu", "x86_64-unknown-linux-gnu"
TRIPLES = {"neoverse-n1": ARM, "skylake-avx512": X86, "icelake-server": X86}

# A kernel that holds one of these operations must have its instruction, at the full width.
OPERATIONS = {
    "float arithmetic": r"= f(add|sub|mul) <16 x float>",
    "multiply-add": r"call .*@llvm\.fmuladd\.v16f32",
    "square root": r"call .*@llvm\.sqrt\.v16f32",
    "int16 products": r"= mul <32 x i32>",
    "byte shuffle": r"bytes\.kept_lanes(?s:.*)= extractelement <16 x i8> \S+, i8 ",
    "compress": r"call .*@llvm\.experimental\.vector\.compress",
}
NEON = {
    "float arithmetic": r"\bf(add|sub|mul)\s+v\d+\.4s",
    "multiply-add": r"\bfml[as]\s+v\d+\.4s",
    "square root": r"\bfsqrt\s+v\d+\.4s",
    "int16 products": r"\bsm(ull|lal)2?\s+v\d+\.4s",
    "byte shuffle": r"\btbl\s+v\d+\.16b",
    "compress": r"\bcm(eq|tst)\s+v\d+\.",  # NEON cannot compress, and only compares in vectors
}
AVX512 = {
    "float arithmetic": r"\bv(add|sub|mul)ps\s.*%zmm",
    "multiply-add": r"\bvfn?m(add|sub)\d+ps\s.*%zmm",
    "square root": r"\bvsqrtps\s.*%zmm",
    "int16 products": r"\bvp(maddwd|dpwssd)\s.*%zmm",
    "byte shuffle": r"\bvpshufb\s",
    "compress": r"\bvpcompress[wdq]\s",
}
INSTRUCTIONS = {ARM: NEON, X86: AVX512}


def find_kernels():
    """Every `@kernel` by name. Unlike helpers, they can be called from Python."""
    packages = dospa.kernels, dospa.learners
    found = [m for p in packages for m in pkgutil.walk_packages(p.__path__, f"{p.__name__}.")]
    return {
        f"{member.__module__}.{member.__name__}": member
        for module in found
        for member in vars(importlib.import_module(module.name)).values()
        if isinstance(member, Dispatcher) and not member.targetoptions.get("no_cpython_wrapper")
    }


def use_the_kernels(folder):
    """Call them as users do, so that numba compiles the signatures that users get."""
    dospa.export("infimnist", io.BytesIO(), "pat", start=60_000, examples=10)

    random, labels = np.random.default_rng(0), np.arange(30) % 3
    images = random.integers(0, 256, (30, 64), np.uint8)
    wide = random.integers(0, 256, (30, 2**14), np.uint8)  # too wide for 16-bit indices
    for x in (images, wide):
        for form in (x, x.astype(np.float32), sparse.csr_array(x)):
            for classifier in (dospa.LinearPAClassifier(passes=1), dospa.DoSClassifier(passes=1)):
                classifier.fit(form, labels).predict(form)
    for classifier in (dospa.LinearPAClassifier(passes=1), dospa.DoSClassifier(passes=1)):
        classifier.fit(images, labels, sample_weight=labels + 1)
        classifier.set_params(multiclass="joint").fit(images, labels)
        classifier.set_params(multiclass="ovr").fit(images, np.arange(30) % 5)
    for x in (images, images.astype(np.float32)):
        for transformer in (dospa.PixelFeatures(), dospa.PCAFeatures(), dospa.GradientFeatures()):
            transformer.fit_transform(x)

    # Only a run hands dense rows to the learners. Its worker is a thread of this process.
    with (
        local_cluster(processes=False, n_workers=1, protocol="tcp://") as cluster,
        Client(cluster) as client,
    ):
        job = {"examples": 100, "features": "pca", "learners": LEARNERS, "pairs": "4-9"}
        dospa.run(data="infimnist", out=folder / "run", cluster=client, report=False, **job)
        dospa.run(
            out=folder / "stored", cluster=client, report=False, **job | {"features": "pixels"}
        )
        dospa.import_data(folder / "dense", images, labels)
        text = write(folder / "text", "4 1:1 99999:0.5\n9 2:1\n" * 50)
        job |= {"features": "pixels", "data": dospa.import_data(folder / "sparse", text)}
        dospa.run(out=folder / "wide", cluster=client, report=False, **job | {"examples": 50})
        table = pd.DataFrame({"size": images[:, 0], "note": "a few words", "label": labels})
        job = {"data": table, "text": "note", "learners": "linear", "passes": 1}
        dospa.run(out=folder / "table", cluster=client, report=False, **job)
        job = {"data": folder / "dense", "features": "standard", "learners": "linear"}
        dospa.run(out=folder / "standard", cluster=client, report=False, **job)
        job = {"data": table, "text": "note", "learners": "linear,dos-4,fm-4", "task": "regression"}
        dospa.run(out=folder / "numbers", cluster=client, report=False, **job)


def write_ir(folder):
    """Write a file for each signature of each kernel."""
    use_the_kernels(Path(folder))
    for name, kernel in find_kernels().items():
        for number, signature in enumerate(kernel.signatures):
            text = f"; {signature}\n{kernel.inspect_llvm(signature)}"
            Path(folder, f"{name}-{number}.ll").write_text(text)


def write_assembly(folder, cpu):
    """Optimise and compile each file of IR as numba would on that processor."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(TRIPLES[cpu]).create_target_machine(cpu=cpu, opt=3)
    for path in sorted(Path(folder).glob("*.ll")):
        print(path.name, flush=True)  # names the culprit if LLVM aborts
        module = llvm.parse_assembly(path.read_text())
        module.triple, module.data_layout = TRIPLES[cpu], str(machine.target_data)
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization, options.slp_vectorization = True, False
        builder = llvm.create_pass_builder(machine, options)
        builder.getModulePassManager().run(module, builder)
        module.verify()
        path.with_suffix(f".{cpu}.s").write_text(machine.emit_assembly(module))


def in_new_process(function, *arguments, **environment):
    name = function.__name__
    code = f"import sys; from tests.kernels.test_targets import {name}; {name}(*sys.argv[1:])"
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "not a recognized processor" not in done.stderr  # LLVM would go on with a generic one


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The IR of the kernels, which nothing has yet optimised for this machine."""
    folder = tmp_path_factory.mktemp("targets")
    # The cache must be empty, since a cached kernel has no IR.
    in_new_process(write_ir, folder, NUMBA_OPT="0", NUMBA_CACHE_DIR=str(folder / "cache"))
    return folder


def test_every_kernel_is_used(folder):
    unused = [name for name in find_kernels() if not any(folder.glob(f"{name}-*.ll"))]
    assert not unused, "use_the_kernels must reach these"


@pytest.mark.parametrize("operation", OPERATIONS)
def test_every_operation_is_in_some_kernel(folder, operation):
    assert any(re.search(OPERATIONS[operation], path.read_text()) for path in folder.glob("*.ll"))


@pytest.mark.parametrize("cpu", TRIPLES)
def test_the_kernels_compile_to_vector_instructions(folder, cpu):
    llvm.initialize_all_targets()
    try:
        llvm.Target.from_triple(TRIPLES[cpu])
    except RuntimeError:
        pytest.skip(f"this build of llvmlite cannot compile for {TRIPLES[cpu]}")
    in_new_process(write_assembly, folder, cpu)

    instructions, missing = INSTRUCTIONS[TRIPLES[cpu]], []
    for path in sorted(folder.glob("*.ll")):
        ir, assembly = path.read_text(), path.with_suffix(f".{cpu}.s").read_text()
        missing += [
            f"{operation} in {path}"
            for operation, pattern in OPERATIONS.items()
            if re.search(pattern, ir) and not re.search(instructions[operation], assembly)
        ]
    assert not missing, "no vector instruction for:\n" + "\n".join(missing)
