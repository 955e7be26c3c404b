"""The `svm` learner against scikit-learn's `Nystroem` and `SGDClassifier`, on a million 4s and 9s.

Both have a basis of 1,000, the same kernel and one core, and both make their digits on the fly.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import normalize

from benchmarks.common import Line, one_core, past_startup, seconds
from dospa.data.infimnist.generator import Infimnist
from dospa.data.source import Examples
from dospa.data.stream import Stream

POSITIONS = 5_090_000  # of which a million are 4s and 9s
VALIDATION = 200_000  # the positions after those, on which the peer's setting is chosen
PAIR = np.array([4, 9])


def measure(scratch: Path) -> Iterator[Line]:
    stream = Stream(Infimnist(), POSITIONS + VALIDATION)
    basis = Nystroem(gamma=2.0, n_components=1000, random_state=0)
    # The best of the peer's two usual losses, averaged or not, with the run's regularisation.
    peers = [
        SGDClassifier(loss, alpha=1e-6, average=average, random_state=0)
        for loss, average in product(("hinge", "modified_huber"), (False, True))
    ]
    spent = np.zeros(len(peers))

    def unit_rows(examples: Examples) -> np.ndarray:
        return normalize(examples.in_order().astype(np.float32), copy=False)

    def fit() -> None:
        for start, _, examples in stream.read(0, POSITIONS, PAIR):
            x = unit_rows(examples)
            features = basis.transform(x) if start else basis.fit_transform(x)
            for number, peer in enumerate(peers):
                spent[number] += seconds(partial(peer.partial_fit, features, examples.label, PAIR))

    def mistakes(examples: Examples) -> np.ndarray:
        features = basis.transform(unit_rows(examples))
        return np.array([np.sum(peer.predict(features) != examples.label) for peer in peers])

    with one_core():
        shared = seconds(fit) - spent.sum()
    later = stream.read(POSITIONS, POSITIONS + VALIDATION, PAIR)
    best = np.argmin(sum(mistakes(examples) for _, _, examples in later))
    test = stream.read_evaluation(False, PAIR, 0)
    error, peer_seconds = mistakes(test)[best] / len(test.label), shared + spent[best]

    with one_core():  # or idle threads would help
        keys = {"data": "infimnist", "examples": POSITIONS, "learners": "svm", "pairs": "4-9"}
        run = past_startup(scratch, 1, **keys)
    ours = run.results.test_error.values[0, 0, -1]
    yield Line(
        "`svm` on a million of 4-9, against Nystroem and SGD", run.seconds, peer_seconds, "s", True
    )
    yield Line("— their final test errors", 100 * ours, 100 * error, "%")
