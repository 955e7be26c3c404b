"""`--dry-run` for many classes against few, as whole commands."""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import dospa
from benchmarks.common import DOSPA, Line, medians


def measure(scratch: Path) -> Iterator[Line]:
    x, commands = np.random.default_rng(0).normal(size=(5120, 32)), {}
    for classes in (10, 256):
        store = dospa.import_data(scratch / f"classes-{classes}", x, np.arange(len(x)) % classes)
        command = [*DOSPA, "run", "--data", store, "--dry-run", "--features=pixels"]
        command += ["--learners=linear,dos-2,dos-4,dos-8"]
        commands[str(classes)] = partial(subprocess.run, command, check=True, capture_output=True)
    times = medians(commands)
    yield Line("`--dry-run` for 256 classes, against 10", times["256"], times["10"], "s")
