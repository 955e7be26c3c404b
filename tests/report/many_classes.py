"""A source with any number of classes."""

import numpy as np

import dospa


class Centres(dospa.Source):
    """Noisy points around a centre for each class. Classes 3 and 200 have the same centre."""

    n_classes: int

    @property
    def info(self):
        text = f"points around {self.n_classes} centres"
        classes = tuple(f"kind {number:04}" for number in range(self.n_classes))
        return dospa.DataInfo(
            identity=text, description=text, classes=classes, n_features=24, dtype="float32"
        )

    def length(self, group):
        return 2000 if group == "test" else None

    def examples(self, group, start, stop):
        centres = np.random.default_rng(0).normal(size=(self.n_classes, 24))
        centres[200] = centres[3]
        random = np.random.default_rng([group == "test", start])
        label = random.integers(self.n_classes, size=stop - start)
        label[::10] = random.choice([3, 200], len(label[::10]))
        return centres[label] + random.normal(0, 0.1, (len(label), 24)), label
