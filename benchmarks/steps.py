"""One learner's step, on a first pass over pair 4-9 at positions 1M to 2M.

Every contender gets its rows ready-made in main memory, in the form that suits it best.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import sklearn
from river.linear_model import PAClassifier
from scipy import sparse
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import normalize

from benchmarks.common import Line, medians, one_core
from dospa.data.infimnist.generator import Infimnist
from dospa.data.stream import Stream
from dospa.learners.averaging import WINDOWS
from dospa.learners.base import Setup
from dospa.learners.batch import Batch
from dospa.learners.one_vs_one import Pairs
from dospa.learners.registry import Entry, make_entry
from dospa.learners.rows import SparsePacker

START, STOP = 1_000_000, 2_000_000
PAIR, SETUP = Pairs(((4, 9),)), Setup(785, 0.1)
# River gets the first rows only.
RIVER_ROWS = 2_000


def averaged_pa() -> SGDClassifier:
    return SGDClassifier(
        learning_rate="pa1",
        eta0=1e9,
        penalty=None,
        fit_intercept=False,
        average=True,
        shuffle=False,
    )


def bare_pass(model: SGDClassifier, csr: sparse.csr_matrix, signs: np.ndarray) -> SGDClassifier:
    """Without its checks of the input, this is a call of scikit-learn's compiled loop."""
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        return model.partial_fit(csr, signs, classes=[-1, 1])


@cache
def _entry(name: str) -> Entry:
    return make_entry(name, 0, SETUP, PAIR)


def dospa_pass(name: str, batches: list[Batch]) -> None:
    entry = _entry(name)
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


def unit_rows(x: np.ndarray) -> sparse.csr_matrix:
    """The rows that dospa makes of these digits, as CSR float32."""
    x = np.pad(x, ((0, 0), (0, 1)), constant_values=1)
    entries = np.flatnonzero(x != 0).astype(np.int32)
    ends = entries.searchsorted(np.arange(len(x) + 1) * x.shape[1]).astype(np.int32)
    z = sparse.csr_matrix((x.take(entries).astype("f4"), entries % x.shape[1], ends), x.shape)
    z.data[ends[1:] - 1] = 0
    normalize(z, copy=False).data[ends[1:] - 1] = SETUP.bias
    return z


def pair_rows() -> tuple[Batch, sparse.csr_matrix, np.ndarray]:
    """The pair's examples for dospa, and the same rows and their signs for scikit-learn."""
    parts = [p for _, _, p in Stream(Infimnist(), STOP).read(START, STOP, PAIR.classes)]
    x, label, position = (
        np.concatenate([getattr(p, n) for p in parts]) for n in ("x", "label", "position")
    )
    batch = Batch(SparsePacker(True, 0.1)(x, np.arange(len(x))), label, position, PAIR, START, STOP)
    return batch, unit_rows(x), np.where(label == 4, 1, -1)


def as_dicts(csr: sparse.csr_matrix) -> list[dict[int, float]]:
    return [dict(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in csr]


def _peer_error(csr: sparse.csr_matrix, signs: np.ndarray) -> float:
    """The peer counts no mistakes, so this is the error of its mean on the last tenth."""
    cut = len(signs) * 9 // 10
    return 1 - bare_pass(averaged_pa(), csr[:cut], signs[:cut]).score(csr[cut:], signs[cut:])


def _own_error(name: str, batch: Batch) -> float:
    """As `_peer_error`."""
    entry, cut = make_entry(name, 0, SETUP, PAIR), len(batch.labels) * 9 // 10
    state, position = entry.trainer.start(SETUP, PAIR), int(batch.positions[cut])
    entry.trainer.train(SETUP, state, batch.between(START, position))
    mean = entry.trainer.snapshot(SETUP, state, PAIR, position)["average"]
    scores = entry.learner.score(SETUP, mean, PAIR, batch.rows)[cut:, 0]
    return float(np.mean((scores >= 0) != (batch.labels[cut:] == 4)))


def measure(scratch: Path) -> Iterator[Line]:
    batch, csr, signs = pair_rows()
    batches, ours = list(batch.split(WINDOWS)), ("dos-8", "linear", "dos-32")
    contenders = {name: partial(dospa_pass, name, batches) for name in ours} | {
        "passive": _passive_pass("dos-8", batch),
        "peer": lambda: bare_pass(averaged_pa(), csr, signs),
        "river": partial(_river_pass, as_dicts(csr[:RIVER_ROWS]), signs),
    }
    with one_core():
        times = medians(contenders, rounds=15)
    ns = {name: 1e9 * time / len(signs) for name, time in times.items()}
    for name in ours:
        errors = _own_error(name, batch), _peer_error(csr, signs)
        yield Line(f"A `{name}` step, against the loop's", ns[name], ns["peer"], "ns", True, errors)
    yield Line("A passive `dos-8` step", ns["passive"], ns["peer"], "ns", True)
    river = 1e9 * times["river"] / RIVER_ROWS
    yield Line("A `linear` step, against River's", ns["linear"], river, "ns", True)
