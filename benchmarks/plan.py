"""The peak memory of whole commands, against what `--dry-run` says."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import dospa
from benchmarks.common import DOSPA, Line, watch
from benchmarks.sparse import TEST_ROWS, hashed


def jobs(scratch: Path) -> Iterator[tuple[str, list[str]]]:
    yield "The default job", []
    yield "The default job on two workers", ["--workers=2"]

    random = np.random.default_rng(0)
    y = random.permutation(np.arange(24_000) % 256)
    x = random.normal(size=(256, 16))[y] + random.normal(size=(len(y), 16))
    store = dospa.import_data(scratch / "256-classes", x.astype(np.float32), y)
    plain = [
        "--features=pixels",
        "--multiclass=ovo",
        "--set=passes=1",
        "--set=validation=0",
        "--workers=2",
    ]
    six = ",".join(f"linear/order={order}" for order in range(6))
    yield "256 classes", [f"--data={store}", f"--learners={six}", *plain]

    sweep = f'learners=[{{kind="dos", rank=[1, 2, 3], seed={list(range(100))}}}]'
    coarse = "--set=evaluation.per_doubling=1"
    yield (
        "A sweep of 300",
        ["--data=infimnist", "--examples=300k", f"--set={sweep}", coarse, *plain],
    )

    groups = {"train": hashed(1_000_000, 1, 20, 22), "test": hashed(TEST_ROWS, 2, 20, 22)}
    store = dospa.import_data(scratch / "wide", **groups)
    yield "A wide sparse store", [f"--data={store}", "--learners=dos-32", *plain]


def measure(scratch: Path) -> Iterator[Line]:
    for number, (name, flags) in enumerate(jobs(scratch)):
        command = [*DOSPA, "run", *flags, f"--out={scratch / f'planned-{number}'}"]
        plan = json.loads(subprocess.check_output([*command, "--dry-run", "--json"]))
        _, driver, worker = watch(command)
        yield Line(f"{name}: the driver", driver, plan["driver_memory_bytes"] / 1e6, "MB")
        if planned := plan["worker_memory_bytes"]:
            yield Line(f"{name}: the largest worker", worker, planned / 1e6, "MB")
