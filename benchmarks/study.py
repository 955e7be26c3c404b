"""A study of 100 small runs, against their training and scoring spread over all cores."""

import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from sklearn.datasets import make_classification

import dospa
from benchmarks.common import Line

LEARNERS = ["linear/variant=pa1", "dos-8/variant=sgd", "dos-16/variant=polyak", "arow"]


def measure(scratch: Path) -> Iterator[Line]:
    frames = []
    for seed in range(5):
        x, y = make_classification(10_000, 20, n_informative=8, n_classes=3, random_state=seed)
        frames.append(pd.DataFrame(x).add_prefix("x").assign(label=y))
    with dospa.connect() as client:
        dospa.study(data=frames[:2], learners=LEARNERS, out=scratch / "warm", cluster=client)
        cores, started = sum(client.nthreads().values()), time.perf_counter()
        out = scratch / "study"
        results = dospa.study(data=frames, learners=LEARNERS, repeats=5, out=out, cluster=client)
        wall = time.perf_counter() - started
    stages = pd.DataFrame(dospa.inspect(run)["stage_seconds"] for run in results.folder.values.flat)
    for what, keys in (
        ("", ["train", "evaluate"]),
        (", with reading", ["read", "train", "evaluate"]),
    ):
        title = f"A study of 100 small runs, against their training and scoring{what}"
        yield Line(title, wall, stages[keys].values.sum() / cores, "s")
