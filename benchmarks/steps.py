"""One learner's step, on a first pass over pair 4-9 at positions 1M to 2M.

Every contender gets its rows ready-made in main memory, in the form that suits it best.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numba
import numpy as np
import vowpalwabbit
from river.linear_model import PAClassifier
from scipy import sparse
from sklearn.linear_model import SGDClassifier
from threadpoolctl import threadpool_limits

from benchmarks.common import Line, medians
from dospa.data.infimnist.generator import Infimnist
from dospa.data.stream import Stream
from dospa.kernels.rows import aligned_zeros
from dospa.kernels.simd import vectors as simd
from dospa.learners.averaging import WINDOWS
from dospa.learners.base import Setup
from dospa.learners.batch import Batch
from dospa.learners.one_vs_one import Pairs
from dospa.learners.registry import make_entry
from dospa.learners.rows import SparsePacker

START, STOP = 1_000_000, 2_000_000
PAIR, SETUP = Pairs(((4, 9),)), Setup(785, 0.1)
# The slow peers get the first rows only.
RIVER_ROWS, VOWPAL_ROWS = 2_000, 50_000
BARE_PASSES = 100_000


def averaged_pa() -> SGDClassifier:
    return SGDClassifier(
        learning_rate="pa1",
        eta0=1e9,
        penalty=None,
        fit_intercept=False,
        average=True,
        shuffle=False,
    )


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """Vowpal Wabbit's two threads are no faster on two cores, and often much slower."""
    usual = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(usual)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, usual)


def dospa_pass(name: str, batches: list[Batch]) -> None:
    entry = make_entry(name, 0, SETUP, PAIR)
    setup = replace(SETUP, prepared=entry.learner.prepare(SETUP, batches[0]))
    state = entry.trainer.start(setup, PAIR)
    for batch in batches:
        entry.trainer.train(setup, state, batch)


def _passive_pass(name: str, batch: Batch) -> Callable[[], object]:
    """Next to no updates: a trained model, made very sure of itself, meets its own predictions."""
    entry = make_entry(name, 0, SETUP, PAIR)
    learner = entry.trainer
    state = learner.start(SETUP, PAIR)
    learner.train(SETUP, state, batch)
    weights = learner.snapshot(SETUP, state, PAIR, STOP)["last"]
    says_nine = entry.learner.score(SETUP, weights, PAIR, batch.rows)[:, 0] < 0
    state["weights"] *= 30
    # Within one window, so that no average is taken.
    agreeable = replace(batch, labels=np.where(says_nine, 9, 4).astype(np.int16), start=0, stop=1)
    return partial(learner.train, SETUP, state, agreeable)


def _river_pass(rows: list[dict[int, float]], signs: np.ndarray) -> None:
    model = PAClassifier(C=1e9, mode=1, learn_intercept=False)
    for row, sign in zip(rows, signs, strict=False):
        model.learn_one(row, sign > 0)


def vowpal_pass(*arguments: str) -> None:
    workspace = vowpalwabbit.Workspace(arg_list=["--quiet", "--loss_function=hinge", *arguments])
    workspace.run_parser()
    workspace.finish()


@numba.njit(_nrt=False)
def _bare_multiply_adds(weights: np.ndarray, values: np.ndarray) -> None:
    """The two loads and the multiply-add of each value, from the fastest cache."""
    a = b = c = d = e = f = g = h = simd.splat(0)
    for _ in range(BARE_PASSES):
        for k in range(0, len(values), 8):
            a = simd.multiply_add(simd.load(weights, 16 * k), simd.splat(simd.item(values, k)), a)
            b = simd.multiply_add(
                simd.load(weights, 16 * k + 16), simd.splat(simd.item(values, k + 1)), b
            )
            c = simd.multiply_add(
                simd.load(weights, 16 * k + 32), simd.splat(simd.item(values, k + 2)), c
            )
            d = simd.multiply_add(
                simd.load(weights, 16 * k + 48), simd.splat(simd.item(values, k + 3)), d
            )
            e = simd.multiply_add(
                simd.load(weights, 16 * k + 64), simd.splat(simd.item(values, k + 4)), e
            )
            f = simd.multiply_add(
                simd.load(weights, 16 * k + 80), simd.splat(simd.item(values, k + 5)), f
            )
            g = simd.multiply_add(
                simd.load(weights, 16 * k + 96), simd.splat(simd.item(values, k + 6)), g
            )
            h = simd.multiply_add(
                simd.load(weights, 16 * k + 112), simd.splat(simd.item(values, k + 7)), h
            )
    simd.store(weights, 0, a + b + c + d + e + f + g + h)


def pair_rows() -> tuple[Batch, sparse.csr_matrix, np.ndarray]:
    """The pair's examples for dospa, and the same rows and their signs for scikit-learn."""
    parts = [p for _, _, p in Stream(Infimnist(), STOP).read(START, STOP, PAIR.classes)]
    x, label, position = (
        np.concatenate([getattr(p, n) for p in parts]) for n in ("x", "label", "position")
    )
    batch = Batch(SparsePacker(True, 0.1)(x, np.arange(len(x))), label, position, PAIR, START, STOP)
    unit = x / np.linalg.norm(x.astype(np.float32), axis=1, keepdims=True)
    csr = sparse.csr_matrix(np.column_stack([unit, np.full(len(x), 0.1, np.float32)]))
    return batch, csr, np.where(label == 4, 1, -1)


def as_dicts(csr: sparse.csr_matrix) -> list[dict[int, float]]:
    return [dict(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in csr]


def vowpal_cache(scratch: Path, csr: sparse.csr_matrix, signs: np.ndarray, rows: int) -> str:
    """The argument that reads the first rows, in the namespace `x`."""
    text, cache = scratch / f"{rows}.vw", f"--cache_file={scratch / f'{rows}.cache'}"
    lines = (" ".join(f"{k}:{v:.6g}" for k, v in row.items()) for row in as_dicts(csr[:rows]))
    text.write_text(
        "".join(f"{sign} |x {line}\n" for sign, line in zip(signs, lines, strict=False))
    )
    vowpal_pass(f"--data={text}", cache)
    return cache


def measure(scratch: Path) -> Iterator[Line]:
    batch, csr, signs = pair_rows()
    batches, cache = list(batch.split(WINDOWS)), vowpal_cache(scratch, csr, signs, VOWPAL_ROWS)
    ours = ("linear", "dos-8", "dos-32")
    contenders = {name: partial(dospa_pass, name, batches) for name in ours} | {
        "passive": _passive_pass("dos-8", batch),
        "peer": lambda: averaged_pa().partial_fit(csr, signs, classes=[-1, 1]),
        "river": partial(_river_pass, as_dicts(csr[:RIVER_ROWS]), signs),
        "vowpal": partial(vowpal_pass, cache),
        "bare": partial(_bare_multiply_adds, aligned_zeros((256, 16)), aligned_zeros((256,))),
    }
    with threadpool_limits(1), one_core():
        times = medians(contenders, rounds=9)
    rows = {
        "river": RIVER_ROWS,
        "vowpal": VOWPAL_ROWS,
        "bare": BARE_PASSES * 256 * len(signs) / csr.nnz,
    }
    ns = {name: 1e9 * time / rows.get(name, len(signs)) for name, time in times.items()}

    for name in ours:
        yield Line(
            f"`{name}` step, against scikit-learn's averaged linear PA",
            ns[name],
            ns["peer"],
            "ns",
            True,
        )
    yield Line("`linear` step, against Vowpal Wabbit", ns["linear"], ns["vowpal"], "ns", True)
    yield Line("`linear` step, against River", ns["linear"], ns["river"], "ns", True)
    yield Line(
        "`dos-8` step, against bare float32 loads and multiply-adds", ns["dos-8"], ns["bare"], "ns"
    )
    yield Line("Passive `dos-8` step, against the same", ns["passive"], ns["bare"], "ns")
