"""Average a run's DoS model with disguised copies of itself, plainly and invariantly.

Every copy is the same classifier, so a sound average must be that classifier too.
"""

import argparse
from itertools import combinations

import numpy as np
import xarray
from scipy.stats import ortho_group

import dospa

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run")
parser.add_argument("learner")
parser.add_argument("store", help="any store with the run's test set")
arguments = parser.parse_args()

classifier = dospa.load_estimator(arguments.run, arguments.learner)
test = xarray.open_zarr(arguments.store, group="test")
x = dospa.PixelFeatures(normalize=classifier.normalize).fit_transform(test.x.values)
Z = np.column_stack([x, np.full(len(x), classifier.bias)])
labels = test.label.values
random = np.random.default_rng(0)


def disguise(model: dospa.DoSModel) -> dospa.DoSModel:
    turns = [ortho_group.rvs(len(model.U), random_state=random) for _ in "UV"]
    return model.rotated(*turns).boosted(random.uniform(-0.5, 0.5))


def plain_mean(models: list[dospa.DoSModel]) -> dospa.DoSModel:
    return dospa.DoSModel(*np.mean([model.factors for model in models], axis=0))


def vote_error(models: list[dospa.DoSModel]) -> float:
    tally = np.zeros((len(Z), len(classifier.classes_)))
    for (i, j), model in zip(combinations(range(tally.shape[1]), 2), models, strict=True):
        score = model.score(Z)
        tie_break = score / (1 + abs(score)) / (2 * tally.shape[1])
        tally[:, i] += (score >= 0) + tie_break
        tally[:, j] += (score < 0) - tie_break
    return float(np.mean(classifier.classes_[tally.argmax(axis=1)] != labels))


print(f"The model itself: {vote_error(classifier.models_):.2%}")
copies = {
    "(U, V) and (-U, -V)": [[m, dospa.DoSModel(-m.U, -m.V)] for m in classifier.models_],
    "Four rotated and boosted copies": [
        [disguise(m) for _ in range(4)] for m in classifier.models_
    ],
}
for name, by_pair in copies.items():
    plain, invariant = (
        vote_error(list(map(mean, by_pair))) for mean in (plain_mean, dospa.average)
    )
    print(f"{name}: plain mean {plain:.2%}, invariant average {invariant:.2%}")
