"""One-vs-rest on 150 classes of short texts, against `vw --oaa`.

The texts are made up, in the shape of CLINC150: about nine of 7,000 words each. A third of them
are from their class's 40 words, and the rest follow Zipf's law.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import dospa
from benchmarks import vowpal
from benchmarks.common import Line, best_error, medians, run_afresh

ROWS, TEST_ROWS, CLASSES, WORDS = 2_000_000, 10_000, 150, 7000


def texts(rows: int, seed: int) -> pd.DataFrame:
    planted, random = np.random.default_rng(0), np.random.default_rng(seed)
    typical, label = planted.integers(2000, size=(CLASSES, 40)), random.integers(CLASSES, size=rows)
    row = np.arange(rows).repeat(lengths := 3 + random.poisson(6, rows))
    word = (WORDS ** random.random(len(row))).astype(int)
    of_class = typical[label[row], (40 ** random.random(len(row))).astype(int)]
    words = [f"w{k}" for k in np.where(random.random(len(row)) < 1 / 3, of_class, word).tolist()]
    text = [
        " ".join(words[end - n : end]) for end, n in zip(lengths.cumsum(), lengths, strict=True)
    ]
    return pd.DataFrame({"text": text, "label": label + 1})


def measure(scratch: Path) -> Iterator[Line]:
    frames, caches = {"train": texts(ROWS, 1), "test": texts(TEST_ROWS, 2)}, []
    store = dospa.import_data(scratch / "texts.zarr", **frames, task="classification")
    options = f"--oaa={CLASSES}", "-b21"  # with numbers for words, no two weights collide
    for name, frame in frames.items():
        lines = frame.label.astype(str) + " | " + frame.text.str.replace("w", "") + "\n"
        (text := scratch / f"texts-{name}.vw").write_text("".join(lines))
        caches.append(vowpal.cached(text, *options))
    shared = caches[0], *options
    setting, out = vowpal.best_setting(*shared, examples=ROWS // 20), scratch / "texts-run"
    keys = {"learners": "linear/variant=pa1/c=0.1", "multiclass": "ovr", "validation": 0}
    peer = partial(vowpal.train_and_test, [*shared, *setting], caches[1])
    ours = medians({0: partial(run_afresh, out, data=store, **keys)}, 3)[0]
    its, error = vowpal.fastest(peer)
    title = f"150 classes of text, against `vw --oaa {' '.join(setting)}`"
    yield Line(title, ours, its, "s", True, (best_error(out), error))
