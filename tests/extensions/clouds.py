"""A user's source, which knows only dospa's public names."""

import numpy as np

import dospa


class Clouds(dospa.Source):
    """Three overlapping clouds of points that never end."""

    spread: float = 0.3

    @property
    def info(self):
        text = f"three clouds of spread {self.spread}"
        classes = ("red", "green", "blue")
        return dospa.DataInfo(
            identity=text, description=text, classes=classes, n_features=3, dtype="float32"
        )

    def length(self, group):
        return 1000 if group == "test" else None

    def examples(self, group, start, stop):
        random = np.random.default_rng([group == "test", start])
        label = random.integers(3, size=stop - start)
        return np.eye(3)[label] + random.normal(0, self.spread, (len(label), 3)), label
