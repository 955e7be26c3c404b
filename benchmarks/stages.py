"""The cost of an example before any learner sees it, in steps of scikit-learn's averaged PA."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import Line, digits_store, medians, one_core
from benchmarks.steps import averaged_pa, bare_pass, pair_rows
from dospa.data.infimnist.generator import Infimnist
from dospa.data.source import BLOCK, Source
from dospa.data.store.reader import Store
from dospa.data.stream import Stream
from dospa.features.packed_block import PackedBlock
from dospa.features.registry import parse_features
from dospa.features.stages import packers_of

BLOCKS = 4  # after the first, which is not deformed


def _making(source: Source, kind: str) -> Callable[[], None]:
    """From the store's files, or from nothing, to whole blocks of checked and packed rows."""
    stream, features, sample = (
        Stream(source, (1 + BLOCKS) * BLOCK),
        parse_features(kind),
        source.read("train", 0),
    )
    packers = packers_of(features, source.info, features.fit(source.info, sample.x, sample.row))
    block = PackedBlock(stream, features)

    def make() -> None:
        for start, stop in stream.ranges(BLOCK, stream.length):
            fetched = stream.fetch(start, stop, np.arange(10))
            block.fill([(start, fetched)], packers)

    return make


def measure(scratch: Path) -> Iterator[Line]:
    lz4, zstd = (
        Store.open(digits_store(scratch, (1 + BLOCKS) * BLOCK, c)) for c in ("lz4", "zstd")
    )
    _, csr, signs = pair_rows()
    contenders = {
        "Reading, checking and packing a digit": _making(lz4, "pixels"),
        "The same from zstd": _making(zstd, "pixels"),
        "Generating and packing it": _making(Infimnist(), "pixels"),
        "Reading it, with `pca` features": _making(lz4, "pca"),
        "Reading it, with `gradient` features": _making(lz4, "gradient"),
        "peer": lambda: bare_pass(averaged_pa(), csr, signs),
    }
    with one_core():
        times = medians(contenders, 9)
    peer = 1e9 * times.pop("peer") / len(signs)
    for name, time in times.items():
        yield Line(f"{name}, against scikit-learn's step", 1e9 * time / BLOCKS / BLOCK, peer, "ns")
