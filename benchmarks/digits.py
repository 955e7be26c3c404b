"""A whole `dos-8` run from a store, against scikit-learn's bare PA loop and against dask-ml."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import dask
import dask.array
import numpy as np
from dask_ml.wrappers import Incremental
from scipy import sparse

import dospa
from benchmarks.common import Line, Timed, best_error, digits_store, seconds, timed_run
from benchmarks.steps import averaged_pa, bare_pass, unit_rows
from dospa.data.source import BLOCK
from dospa.data.store.reader import Store
from dospa.data.stream import Stream
from dospa.learners.one_vs_one import Pairs

EXAMPLES, PAIRS = 20_000_000, Pairs.of(10)
DASK_ML_EXAMPLES = 12 * BLOCK  # the CSR rows of all its pairs must fit in memory
_BLOCKS = 4  # in a stretch
Rows = tuple[sparse.csr_matrix, np.ndarray]


def _stretches(store: str, examples: int) -> Iterator[list[Rows]]:
    """Each pair's rows and signs, in stretches so long that the cost of a call is slight."""
    blocks = Stream(Store.open(store), examples).read(0, examples, PAIRS.classes)
    while stretch := [block for *_, block in islice(blocks, _BLOCKS)]:
        z = sparse.vstack([unit_rows(block.in_order()) for block in stretch], "csr")
        targets = PAIRS.targets(np.concatenate([block.label for block in stretch]))
        yield [(z[own], y[own]) for y in targets for own in [np.flatnonzero(~np.isnan(y))]]


def _test_error(store: str, models: list[Any]) -> float:
    test = Store.open(store).read("test", 0)
    z = unit_rows(test.in_order())
    scores = np.column_stack([model.decision_function(z) for model in models])
    return float(np.mean(PAIRS.predict(PAIRS.tally(scores, np.ones((2, 10)))) != test.label))


def _bare_loop(store: str, meanwhile: Callable[[], object]) -> tuple[float, float]:
    """Seconds on two cores and the test error. The clock stops while the rows are made.

    It stops for `meanwhile` too, in the middle of each third, so that both meet the same noise.
    """
    models, spent, count = [averaged_pa() for _ in PAIRS], 0.0, EXAMPLES // (_BLOCKS * BLOCK)
    with ThreadPoolExecutor(2) as threads:
        for number, rows in enumerate(_stretches(store, EXAMPLES)):
            started = time.perf_counter()
            list(threads.map(bare_pass, models, *zip(*rows, strict=True)))
            spent += time.perf_counter() - started
            if number in (count // 6, count // 2, 5 * count // 6):
                meanwhile()
    return spent, _test_error(store, models)


def _dask_ml(store: str, client: Any) -> tuple[float, float]:
    """The same, from CSR rows that are already in the workers' memory."""
    workers, chunks = list(client.nthreads()), [list[Any]() for _ in PAIRS]
    for rows in _stretches(store, DASK_ML_EXAMPLES):
        for pair, both in enumerate(rows):
            futures = client.scatter(list(both), workers=workers[pair % 2], hash=False)
            as_array = zip(futures, both, strict=True)
            chunks[pair].append([dask.array.from_delayed(f, a.shape, meta=a) for f, a in as_array])

    def fit(own: list[Any]) -> Any:
        z, y = map(dask.array.concatenate, zip(*own, strict=True))
        return Incremental(averaged_pa(), shuffle_blocks=False).fit(z, y, classes=[-1, 1])

    with dask.config.set(scheduler=client), ThreadPoolExecutor(6) as threads:
        list(threads.map(fit, [own[:1] for own in chunks[:4]]))  # warms the workers up
        models: list[Any] = []
        spent = seconds(lambda: models.extend(threads.map(fit, chunks)))
    return spent, _test_error(store, [model.estimator_ for model in models])


def _stages(run: Timed) -> Iterator[Line]:
    stages = run.results.attrs["stage_seconds"]
    stages["scheduling and saving"] = 2 * run.seconds - sum(stages.values())
    for stage, spent in stages.items():
        yield Line(f"— share of worker time: {stage}", 50 * spent / run.seconds, None, "%")


def _against(title: str, run: Timed, peer: tuple[float, float]) -> Line:
    errors = best_error(run.results.attrs["folder"]), peer[1]
    return Line(title, run.seconds, peer[0], "s", True, errors)


def measure(scratch: Path) -> Iterator[Line]:
    store = digits_store(scratch, EXAMPLES)
    jobs: dict[str, dict[str, Any]] = {
        "A whole `dos-8` run of 20M, against the bare loop": {},
        "The same with one pair a task": {"pairs_per_task": 1, "shared_memory": 0},
        "The same for `linear`": {"learners": "linear"},
    }
    turns: list[list[Timed]] = []
    with dospa.connect(useful_workers=2) as client:
        run = partial(timed_run, scratch, client, data=store, learners="dos-8", examples=EXAMPLES)

        def take_turn() -> None:
            dospa.verify(store, cluster=client)  # which brings it into the page cache
            turns.append([run(**keys) for keys in jobs.values()])

        peer = _bare_loop(store, take_turn)
        for title, runs in zip(jobs, zip(*turns, strict=True), strict=True):
            middle = sorted(runs, key=lambda timed: timed.seconds)[1]
            yield _against(title, middle, peer)
            yield from _stages(middle)
        short = run(learners="linear", examples=DASK_ML_EXAMPLES)
        yield _against("A `linear` run of 786k, against dask-ml", short, _dask_ml(store, client))
