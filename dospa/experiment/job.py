"""What a worker needs to know of a run, and how it turns the stream into batches."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from dospa.data.features import Features, Packer
from dospa.data.source import BLOCK, Examples
from dospa.data.stream import Stream
from dospa.errors import DospaError
from dospa.learners.batch import Batch, Pair, Pairs
from dospa.learners.protocol import Arrays, Setup
from dospa.learners.registry import Entry
from dospa.learners.rows import rows_at_once


@dataclass(frozen=True)
class Job:
    stream: Stream
    pairs: tuple[Pair, ...]
    features: Features
    fitted: Arrays  # of the features
    entries: dict[str, Entry]
    setups: dict[str, Setup]
    # What a worker derives from the above and keeps between tasks.
    cache: dict[str, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    def packer(self) -> Packer:
        return self.features.packer(self.stream.source.info, self.fitted)

    def pair_names(self, pairs: tuple[Pair, ...]) -> str:
        classes = self.stream.source.info.classes
        return ", ".join(f"{classes[i]}-{classes[j]}" for i, j in pairs)


def batches(
    examples: Examples, start: int, stop: int, pack: Packer, pairs: Pairs
) -> Iterator[Batch]:
    """Batches that cover `start` to `stop` without a gap. Each overwrites the one before."""
    size = rows_at_once(examples.x.shape[1])
    cuts = [start, *examples.position[size::size].tolist(), stop]
    for number, (low, high) in enumerate(pairwise(cuts)):
        own = slice(number * size, (number + 1) * size)
        rows = pack(examples.x, examples.row[own])
        yield Batch(rows, examples.label[own], examples.position[own], pairs, low, high)


def prepare(job: Job, learners: tuple[str, ...]) -> tuple[Arrays, dict[str, Arrays]]:
    """Fit the features, unless they are fitted, and prepare these learners on the first block."""
    info, pairs = job.stream.source.info, Pairs(job.pairs)
    stop = min(job.stream.length, BLOCK, job.stream.span_at(0)[2])
    ((_, _, sample),) = job.stream.read(0, stop, np.arange(len(info.classes)))
    fitted = job.fitted or job.features.fit(info, sample.x, sample.row)
    if not learners:
        return fitted, {}
    own = np.isin(sample.label, pairs.classes)
    rows = replace(job, fitted=fitted).packer()(sample.x, sample.row[own])
    batch = Batch(rows, sample.label[own], sample.position[own], pairs, 0, stop)
    prepared = {}
    for name in learners:
        try:
            prepared[name] = job.entries[name].learner.prepare(job.setups[name], batch)
        except DospaError as error:
            raise DospaError(f"{name}: {error}") from None
    return fitted, prepared
