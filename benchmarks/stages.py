"""The cost of an example before any learner sees it."""

from collections.abc import Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.common import Line, digits_store, medians
from dospa.data.infimnist.generator import Infimnist
from dospa.data.source import BLOCK, block_buffer
from dospa.data.store.reader import Store
from dospa.features.registry import parse_features
from dospa.runs.scoring import pieces


def measure(scratch: Path) -> Iterator[Line]:
    source = Infimnist()
    zstd, lz4 = (Store.open(digits_store(scratch, 4 * BLOCK, codec)) for codec in ("zstd", "lz4"))
    examples, out = zstd.read("train", 3), block_buffer(source.info)
    contenders = {
        "Generating": lambda: source.fetch("train", 3)(out),
        "Reading zstd": lambda: zstd.fetch("train", 3)(out),
        "With lz4, reading": lambda: lz4.fetch("train", 3)(out),
    }
    for kind in ("pixels", "pca", "gradient"):
        features = parse_features(kind)
        pack = features.packer(source.info, features.fit(source.info, examples.x, examples.row))
        contenders[f"`{kind}` features of"] = lambda pack=pack: list(pieces(examples, pack))
    with threadpool_limits(1):
        ns = {name: 1e9 * time / BLOCK for name, time in medians(contenders, 9).items()}
    read = ns.pop("Reading zstd")
    for name, cost in ns.items():
        yield Line(f"{name} an example, against reading it from a zstd store", cost, read, "ns")
