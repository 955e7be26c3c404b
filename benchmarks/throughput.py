"""A whole dos-8 run from Zarr against dask-ml's `Incremental`, on one store and two workers."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import dask
import dask.array
import numpy as np
import zarr
from dask_ml.wrappers import Incremental

import dospa
from benchmarks.common import Line, Timed, digits_store, past_startup, seconds
from benchmarks.steps import averaged_pa
from dospa.data.source import BLOCK

EXAMPLES = 20_000_000
# The peer fits a few pairs over a shorter stretch, enough at once to keep both workers busy.
PEER_PAIRS, PEER_BLOCKS = [(4, 9), (0, 1), (3, 5), (2, 7), (6, 8), (1, 7)], 24


def _read_pair(store: str, ranges: list[slice], order: np.ndarray) -> np.ndarray:
    """Only the pair's two row ranges of a block, as unit rows with a bias."""
    x = zarr.open_array(store, path="train/x", mode="r")
    z = np.empty((len(order), x.shape[1] + 1), np.float32)
    z[:, :-1], z[:, -1] = np.concatenate([x[rows] for rows in ranges])[order], 0
    z /= np.sqrt(np.einsum("ij,ij->i", z, z))[:, None]
    z[:, -1] = 0.1
    return z


def _pair_arrays(store: str, pair: tuple[int, int], blocks: int) -> tuple[dask.array.Array, ...]:
    train = zarr.open_group(store, path="train", mode="r")
    zs, ys = [], []
    for start in range(0, blocks * BLOCK, BLOCK):
        label, position = (
            train["label"][start : start + BLOCK],
            train["position"][start : start + BLOCK],
        )
        ranges = [slice(*(start + label.searchsorted([c, c + 1]))) for c in pair]
        own = np.isin(label, pair)
        order = np.argsort(position[own]).astype(np.uint16)
        z = dask.delayed(partial(_read_pair, store, ranges, order))()
        zs.append(dask.array.from_delayed(z, (len(order), 785), np.float32))
        ys.append(dask.array.from_array(label[own][order], chunks=-1))
    return dask.array.concatenate(zs), dask.array.concatenate(ys)


def _peer_nanoseconds(stores: list[str]) -> float:
    """From whichever store suits the peer best."""
    return min(map(_peer_on, stores))


def _peer_on(store: str) -> float:
    def fit(pair: tuple[int, int], z: dask.array.Array, y: dask.array.Array) -> None:
        Incremental(averaged_pa(), shuffle_blocks=False).fit(z, y, classes=pair)

    with dospa.connect(useful_workers=2) as client, dask.config.set(scheduler=client):
        for blocks in (2, PEER_BLOCKS):  # the first round warms the workers up
            zs, ys = zip(*(_pair_arrays(store, pair, blocks) for pair in PEER_PAIRS), strict=True)
            with ThreadPoolExecutor(len(PEER_PAIRS)) as threads:
                elapsed = seconds(partial(list, threads.map(fit, PEER_PAIRS, zs, ys)))
    return 1e9 * elapsed / sum(map(len, ys))


def _stages(run: Timed) -> Iterator[Line]:
    stages = run.results.attrs["stage_seconds"]
    stages["scheduling and saving"] = 2 * run.seconds - sum(stages.values())
    for stage, spent in stages.items():
        yield Line(f"— share of worker time: {stage}", 50 * spent / run.seconds, None, "%")


def measure(scratch: Path) -> Iterator[Line]:
    store = digits_store(scratch, EXAMPLES)
    stores = [store, digits_store(scratch, PEER_BLOCKS * BLOCK, "zstd")]
    keys = {"data": store, "examples": EXAMPLES, "learners": "dos-8"}
    shapes = {
        "Step of a whole `dos-8` run of 20M": {},
        "The same with one pair a task and nothing shared": {
            "pairs_per_task": 1,
            "shared_memory": 0,
        },
    }
    peers, runs = [_peer_nanoseconds(stores)], []
    for name, shape in shapes.items():
        runs.append(past_startup(scratch, **keys | shape))
        peers.append(_peer_nanoseconds(stores))  # before and after, as the machine's speed drifts
        ours = 1e9 * runs[-1].seconds / (9 * EXAMPLES)
        yield Line(f"{name}, against dask-ml", ours, sum(peers[-2:]) / 2, "ns", True)
        yield from _stages(runs[-1])
    short = past_startup(scratch, **keys | {"examples": EXAMPLES // 10})
    yield Line("Time for 20M examples, against 2M", runs[0].seconds, short.seconds, "s")
