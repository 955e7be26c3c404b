"""The steps of the alternatives against their nearest peers, as `steps` times them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.kernel_approximation import RBFSampler
from threadpoolctl import threadpool_limits

from benchmarks.common import Line, medians
from benchmarks.steps import (
    VOWPAL_ROWS,
    averaged_pa,
    dospa_pass,
    one_core,
    pair_rows,
    vowpal_cache,
    vowpal_pass,
)
from dospa.learners.averaging import WINDOWS

FOURIER_ROWS, ROWS_AT_ONCE = 20_000, 4000
LRQ_ROWS = 200  # its time grows with the square of a row's non-zeros
PEERS = {
    "perceptron": "scikit-learn's averaged perceptron",
    "arow": "Vowpal Wabbit's adaptive updates",
    "fm-8": "Vowpal Wabbit's `--lrq` of rank 8",
    "kernel-pa": "`RBFSampler` and averaged PA",
    **{f"dos-8/variant={rule}": "scikit-learn's averaged PA" for rule in ("sgd", "polyak", "flow")},
}


def _perceptron(x: Any, signs: np.ndarray) -> None:
    model = averaged_pa().set_params(loss="perceptron", learning_rate="constant", eta0=1)
    model.partial_fit(x, signs, classes=[-1, 1])


def _fourier(x: np.ndarray, signs: np.ndarray) -> None:
    """Dense rows suit it best: the map is then one call of BLAS."""
    sampler, model = RBFSampler(gamma=1, n_components=1024, random_state=0).fit(x), averaged_pa()
    for first in range(0, len(x), ROWS_AT_ONCE):
        part = slice(first, first + ROWS_AT_ONCE)
        model.partial_fit(sampler.transform(x[part]), signs[part], classes=[-1, 1])


def measure(scratch: Path) -> Iterator[Line]:
    batch, csr, signs = pair_rows()
    batches, cache = list(batch.split(WINDOWS)), vowpal_cache(scratch, csr, signs, VOWPAL_ROWS)
    few = vowpal_cache(scratch, csr, signs, LRQ_ROWS)
    peers = {
        PEERS["dos-8/variant=sgd"]: (
            lambda: averaged_pa().partial_fit(csr, signs, [-1, 1]),
            len(signs),
        ),
        PEERS["perceptron"]: (partial(_perceptron, csr, signs), len(signs)),
        PEERS["arow"]: (partial(vowpal_pass, cache, "--adaptive"), VOWPAL_ROWS),
        PEERS["fm-8"]: (partial(vowpal_pass, few, "--lrq=xx8"), LRQ_ROWS),
        PEERS["kernel-pa"]: (partial(_fourier, csr[:FOURIER_ROWS].toarray(), signs), FOURIER_ROWS),
    }
    both = peers | {name: (partial(dospa_pass, name, batches), len(signs)) for name in PEERS}
    with threadpool_limits(1), one_core():
        times = medians({name: work for name, (work, _) in both.items()})
    ns = {name: 1e9 * times[name] / rows for name, (_, rows) in both.items()}
    for name, peer in PEERS.items():
        yield Line(f"`{name}` step, against {peer}", ns[name], ns[peer], "ns", True)
