"""Uneven workers, and two runs on one cluster. The learner only sleeps."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, get_worker

import dospa
from benchmarks.common import Line, seconds, timed_run
from benchmarks.efficiency import EXAMPLES, Blanks, Sleeper
from dospa.cluster.local import local_cluster

PAIR_SECONDS, SLOWNESS = 2.0, 4


class UnevenSleeper(Sleeper):
    pair_seconds: float = PAIR_SECONDS
    slowness: float = 1.0  # of the first worker

    def train(self, setup: dospa.Setup, state: Any, batch: dospa.Batch) -> np.ndarray:
        work = self.pair_seconds * len(batch.pairs) * (batch.stop - batch.start) / EXAMPLES
        time.sleep(work * (self.slowness if get_worker().name == 0 else 1))
        return np.zeros((len(batch.pairs), 2), int)


def measure(scratch: Path) -> Iterator[Line]:
    learner = f"{__name__}:UnevenSleeper"
    keys = {"data": f"{Blanks.__module__}:Blanks", "examples": EXAMPLES}
    with local_cluster(n_workers=3) as cluster, Client(cluster) as client:
        run = timed_run(scratch, client, learners=f"{learner}/slowness={SLOWNESS}", **keys)
        ideal = 45 * PAIR_SECONDS / (2 + 1 / SLOWNESS)
        text = "One of three workers at a quarter speed, against the ideal for their total speed"
        yield Line(text, run.seconds, ideal, "s")

        def one_pair(name: str) -> None:
            own = {"learners": f"{learner}/pair_seconds=15", "pairs": "4-9", "report": False}
            dospa.run(cluster=client, out=scratch / name, **keys | own)

        alone = seconds(partial(one_pair, "alone"))
        with ThreadPoolExecutor(2) as drivers:
            both = seconds(lambda: list(drivers.map(one_pair, ("first", "second"))))
        yield Line("Two runs of one pair at once on three workers, against one", both, alone, "s")
