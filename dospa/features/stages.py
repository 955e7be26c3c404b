"""Features that never look ahead, for the prequential protocol.

They are fitted on the stream's first 1, 2, 4, … examples, up to one block. Each *stage* serves
from the last example that it was fitted on. The last stage is the one that a saved model uses.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from dospa.data.source import DataInfo, Examples
from dospa.features.base import Features, Packer
from dospa.learners.base import Arrays

# Each stage's packer, made on first use, by the stream position from which it serves.
Packers = dict[int, Callable[[], Packer]]
_PREFIX = "from "


def fit_stages(features: Features, info: DataInfo, sample: Examples) -> Arrays:
    staged, last = Arrays(), Arrays()
    for count in (2**k for k in range(len(sample).bit_length())):
        # PCA needs two rows, so the first is given twice.
        last = features.fit(info, sample.x, np.resize(sample.row[:count], max(count, 2)))
        start = sample.position[count - 1] if count > 1 else 0
        staged |= {f"{_PREFIX}{start}/{name}": array for name, array in last.items()}
    return staged | last


def final_stage(fitted: Arrays) -> Arrays:
    return {key: array for key, array in fitted.items() if not key.startswith(_PREFIX)}


def packers_of(features: Features, info: DataInfo, fitted: Arrays) -> Packers:
    stages: dict[int, Arrays] = {0: {}}
    for key, array in fitted.items():
        if key.startswith(_PREFIX):
            start, _, name = key.removeprefix(_PREFIX).partition("/")
            stages.setdefault(int(start), {})[name] = array
    return {k: cache(partial(features.packer, info, fitted | stages[k])) for k in sorted(stages)}
