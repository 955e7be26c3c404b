"""A user's learner, which knows only dospa's public names."""

import numpy as np

import dospa


class NoisyPerceptron(dospa.Learner):
    """A perceptron from a random start, with averages, merging and a measure of its own."""

    default_model = "tail"
    measures = ("weight_norm",)
    merge_methods = ("mean", "median")

    time_averages: bool = True
    rank: int = 3
    notes: str = ""

    def start(self, setup, pairs):
        randoms = (np.random.default_rng([self.seed, *pair]) for pair in pairs)
        return {"w": np.array([random.normal(size=setup.width) for random in randoms])}

    def train(self, setup, state, batch):
        counts = np.zeros((len(batch.pairs), 2), int)
        for pair, w in enumerate(state["w"]):
            rows, signs = batch.of_pair(pair)
            for z, y in zip(dospa.to_dense(batch.rows, rows), signs, strict=True):
                if y * (w @ z) <= 0:
                    counts[pair] += 1
                    w += y * z
        return counts

    def snapshot(self, setup, state, pairs, position):
        return {"last": state["w"].copy()}

    def score(self, setup, weights, pairs, rows):
        return np.vecdot(dospa.to_dense(rows)[:, None], weights)

    def take_measures(self, setup, state):
        return {"weight_norm": np.linalg.norm(state["w"], axis=1)}

    def merge_weights(self, members):
        return {"mean": members.mean(axis=0), "median": np.median(members, axis=0)}
