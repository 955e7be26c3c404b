"""What the measures cost, and the gradient step against PA. Each pair of learners shares a run."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import dospa
from benchmarks.common import Line, digits_store, timed_run
from dospa.kernels.jit import clock
from dospa.learners.pa.dos import DoS

EXAMPLES, ROUNDS = 2_000_000, 3


class Clocked(DoS):
    """Reports the time that its own measures take, which is too short to see in a difference."""

    measures: ClassVar = ("seconds",)

    def start(self, setup: dospa.Setup, pairs: dospa.Problem) -> Any:
        state = super().start(setup, pairs)
        return state | {"seconds": state["totals"][:, 0].copy()}

    def take_measures(self, setup: dospa.Setup, state: Any) -> Any:
        started = clock()
        super().take_measures(setup, state)
        state["seconds"] += (clock() - started) / len(state["seconds"])
        return {"seconds": state["seconds"]}


def measure(scratch: Path) -> Iterator[Line]:
    keys = {"data": digits_store(scratch, EXAMPLES), "examples": EXAMPLES}
    with dospa.connect(useful_workers=2) as client:
        run = timed_run(scratch, client, learners=f"{__name__}:Clocked", **keys)
        spent = run.results["seconds"].isel(point=-1).sum().item()
        yield Line("Taking the measures, against a `dos-8` run of 2M", spent, 2 * run.seconds, "s")
        rules = ["dos-8/variant=sgd", "dos-8"]
        runs = [
            [timed_run(scratch, client, learners=r, **keys) for r in rules] for _ in range(ROUNDS)
        ]
    sgd, pa = (
        statistics.median(run.results.train_seconds[0, -1].item() for run in own)
        for own in zip(*runs, strict=True)
    )
    yield Line("Training time of `dos-8/variant=sgd` on 2M, against `dos-8`", sgd, pa, "s")
