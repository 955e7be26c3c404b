"""The steps of the alternatives against their nearest peers, as `steps` times them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.kernel_approximation import RBFSampler

from benchmarks import vowpal
from benchmarks.common import Line, medians, one_core
from benchmarks.steps import as_dicts, averaged_pa, bare_pass, dospa_pass, pair_rows
from dospa.learners.averaging import WINDOWS

FOURIER_ROWS, ROWS_AT_ONCE = 20_000, 4000
VOWPAL_ROWS, LRQ_ROWS = 50_000, 200  # the time of `--lrq` grows with the square of a row's length


def _perceptron(x: Any, signs: np.ndarray) -> None:
    model = averaged_pa().set_params(loss="perceptron", learning_rate="constant", eta0=1)
    bare_pass(model, x, signs)


def _fourier(x: np.ndarray, signs: np.ndarray) -> None:
    """Dense rows suit it best: the map is then one call of BLAS."""
    sampler, model = RBFSampler(gamma=1, n_components=1024, random_state=0).fit(x), averaged_pa()
    for first in range(0, len(x), ROWS_AT_ONCE):
        part = slice(first, first + ROWS_AT_ONCE)
        bare_pass(model, sampler.transform(x[part]), signs[part])


def _vowpal_step(scratch: Path, csr: Any, signs: np.ndarray, option: str) -> float:
    """Nanoseconds from its cache, less those of starting with one example."""
    lines = (" ".join(f"{k}:{v:.6g}" for k, v in row.items()) for row in as_dicts(csr))
    text = scratch / f"pair-{csr.shape[0]}.vw"
    text.write_text("".join(f"{y} |x {line}\n" for y, line in zip(signs, lines, strict=False)))
    learn = partial(vowpal.learn, vowpal.cached(text), "--loss_function=hinge", option)
    whole, start = (vowpal.fastest(partial(learn, *more))[0] for more in ((), ["--examples=1"]))
    return 1e9 * (whole - start) / csr.shape[0]


def measure(scratch: Path) -> Iterator[Line]:
    batch, csr, signs = pair_rows()
    batches, ours = list(batch.split(WINDOWS)), ("perceptron", "arow", "fm-8", "kernel-pa")
    contenders = {name: partial(dospa_pass, name, batches) for name in ours}
    contenders["its perceptron"] = partial(_perceptron, csr, signs)
    contenders["its map"] = partial(_fourier, csr[:FOURIER_ROWS].toarray(), signs)
    with one_core():
        ns = {name: 1e9 * time / len(signs) for name, time in medians(contenders, 3).items()}
    peers = {
        "scikit-learn's averaged perceptron": ns["its perceptron"],
        "`vw --adaptive`": _vowpal_step(scratch, csr[:VOWPAL_ROWS], signs, "--adaptive"),
        "`vw --lrq`, on all pairs of values": _vowpal_step(
            scratch, csr[:LRQ_ROWS], signs, "--lrq=xx8"
        ),
        "`RBFSampler` and averaged PA": ns["its map"] * len(signs) / FOURIER_ROWS,
    }
    for name, (peer, its) in zip(ours, peers.items(), strict=True):
        yield Line(f"A `{name}` step, against {peer}", ns[name], its, "ns", True)
