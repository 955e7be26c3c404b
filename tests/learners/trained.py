"""One part's learner on small data, fed through the protocol."""

from dataclasses import replace

import numpy as np

from dospa.learners.averaging import trainer_of
from dospa.learners.base import Setup
from dospa.learners.batch import Batch
from dospa.learners.one_vs_one import Pairs
from dospa.learners.rows import SparsePacker

PAIR = Pairs.of(2)


def examples(count, n_features=37, seed=0):
    random = np.random.default_rng(seed)
    x = random.integers(0, 256, (count, n_features)) * (random.random((count, n_features)) < 0.5)
    label = x[:, 0::2].sum(axis=1) > x[:, 1::2].sum(axis=1)
    return x.astype(np.uint8), label.astype(np.int16)


class Trained:
    def __init__(self, learner, n_features, bias=0.1, normalize=True, start=None, part=PAIR):
        self.setup, self.part = Setup(n_features + 1, bias, len(part.classes)), part
        self.learner = learner = learner.resolved(self.setup)
        self.setup = replace(self.setup, prepared=learner.prepare(self.setup, None))
        self.pack, self.position = SparsePacker(normalize, bias), 0
        self.trainer = trainer_of(learner)
        self.state = self.trainer.start(self.setup, part)
        if start is not None:
            shape = (1, 2, learner.rank, self.setup.width)
            self.state["weights"] = learner.to_kernel_layout(np.broadcast_to(start, shape))

    def feed(self, x, label):
        start, self.position = self.position, self.position + len(x)
        rows, positions = self.pack(x, np.arange(len(x))), np.arange(start, self.position)
        batch = Batch(
            rows,
            np.asarray(label, np.int16 if self.setup.n_classes else float),
            positions,
            self.part,
            start,
            self.position,
        )
        return self.trainer.train(self.setup, self.state, batch)[0]

    def __getitem__(self, model):
        return self.trainer.snapshot(self.setup, self.state, self.part, self.position)[model][0]

    def measure(self, name):
        return self.learner.take_measures(self.setup, self.state)[name].item()

    def scores(self, x):
        rows = self.pack(x, np.arange(len(x)))
        return self.learner.score(self.setup, self["last"][None], self.part, rows).squeeze()
