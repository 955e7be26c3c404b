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
from threadpoolctl import threadpool_limits

from benchmarks.common import Line, one_core, past_startup, seconds
from dospa.data.infimnist.generator import Infimnist
from dospa.data.stream import Stream

POSITIONS = 5_090_000  # of which a million are 4s and 9s
PAIR = np.array([4, 9])


def measure(scratch: Path) -> Iterator[Line]:
    stream = Stream(Infimnist(), POSITIONS)
    basis = Nystroem(gamma=2.0, n_components=1000, random_state=0)
    # The best of the peer's two usual losses, averaged or not, with the run's regularisation.
    peers = [
        SGDClassifier(loss, alpha=1e-6, average=average, random_state=0)
        for loss, average in product(("hinge", "modified_huber"), (False, True))
    ]
    spent = np.zeros(len(peers))

    def fit() -> None:
        for start, _, examples in stream.read(0, POSITIONS, PAIR):
            x = normalize(examples.in_order().astype(np.float32), copy=False)
            features = basis.transform(x) if start else basis.fit_transform(x)
            for number, peer in enumerate(peers):
                spent[number] += seconds(partial(peer.partial_fit, features, examples.label, PAIR))

    with threadpool_limits(1):
        shared = seconds(fit) - spent.sum()
    test = stream.read_evaluation(False, PAIR, 0)
    features = basis.transform(normalize(test.in_order().astype(np.float32)))
    errors = [1 - peer.score(features, test.label) for peer in peers]
    error, peer_seconds = min(errors), shared + spent[np.argmin(errors)]

    with one_core():  # or idle threads would help
        keys = {"data": "infimnist", "examples": POSITIONS, "learners": "svm", "pairs": "4-9"}
        run = past_startup(scratch, 1, **keys)
    ours = run.results.test_error.values[0, 0, -1]
    yield Line(
        "`svm` on a million of 4-9, against Nystroem and SGD", run.seconds, peer_seconds, "s", True
    )
    yield Line("— their final test errors", 100 * ours, 100 * error, "%")
