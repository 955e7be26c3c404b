"""A user's joint learner and regressor, which know only dospa's public names."""

import numpy as np

import dospa


class JointPerceptron(dospa.Learner):
    problems = ("joint",)

    def start(self, setup, parts):
        return {"w": np.zeros((1, setup.n_classes, setup.width))}

    def train(self, setup, state, batch):
        w, mistakes = state["w"][0], 0
        for z, label in zip(
            dospa.to_dense(batch.rows, batch.of_pair(0)[0]), batch.labels, strict=True
        ):
            if (said := np.vecdot(w, z).argmax()) != label:
                w[label], w[said], mistakes = w[label] + z, w[said] - z, mistakes + 1
        return np.array([[mistakes, mistakes]])

    def snapshot(self, setup, state, parts, position):
        return {"last": state["w"].copy()}

    def score(self, setup, weights, parts, rows):
        return np.vecdot(dospa.to_dense(rows)[:, None], weights[0])


class LeastMeanSquares(dospa.Learner):
    problems, takes_weights = ("regression",), True

    rate: float = 0.1

    def start(self, setup, parts):
        return {"w": np.zeros((1, setup.width))}

    def train(self, setup, state, batch):
        (w,), (rows, targets) = state["w"], batch.of_pair(0)
        weights = np.ones(len(rows)) if batch.weights is None else batch.weights[rows]
        for z, y, weight in zip(dospa.to_dense(batch.rows, rows), targets, weights, strict=True):
            w += self.rate * weight * (y - w @ z) * z
        return np.array([[0, len(rows)]])

    def snapshot(self, setup, state, parts, position):
        return {"last": state["w"].copy()}

    def score(self, setup, weights, parts, rows):
        return np.vecdot(dospa.to_dense(rows)[:, None], weights)


class Clock(dospa.Learner):
    """Its one weight is the position in the stream."""

    def start(self, setup, parts):
        return {"w": np.zeros((len(parts), 1))}

    def train(self, setup, state, batch):
        state["w"][:] = batch.stop
        return np.zeros((len(batch.pairs), 2), int)

    def snapshot(self, setup, state, parts, position):
        return {"last": state["w"].copy()}

    def score(self, setup, weights, parts, rows):
        return np.zeros((rows.n_rows, len(parts)), np.float32)


class Line(dospa.Source):
    """Numbers to regress on, with no test set."""

    @property
    def info(self):
        return dospa.DataInfo(
            identity="line", description="line", classes=(), n_features=2, dtype="float32"
        )

    def length(self, group):
        return 3000 if group == "train" else 0

    def examples(self, group, start, stop):
        x = np.random.default_rng(start).normal(size=(stop - start, 2))
        return x, 100 + x @ [3, 4]


class FlatPerceptron(JointPerceptron):
    """Its state has an axis that is neither the classes nor the features."""

    def start(self, setup, parts):
        return super().start(setup, parts) | {"flat": np.zeros((1, setup.n_classes * setup.width))}
