"""Run by a release's own code: save each kind of estimator here, and then train it further."""

import json
import sys
from pathlib import Path

import numpy as np

import dospa

X = np.random.RandomState(0).normal(size=(900, 6)).astype(np.float32)
Y = X[:, :3].argmax(axis=1)
X[:600, 5] = 0  # a sparse start meets this column only after it is saved
IS_VERSION_2 = "init" in dospa.DoSClassifier().get_params()


def estimators(client):
    x, y = X[:600], Y[:600]
    yield "linear", dospa.LinearPAClassifier(variant="pa1", normalize=False).fit(x, y)
    yield "dos", dospa.DoSClassifier(3).fit(x, y)
    yield "svc", dospa.KernelSVC(budget=30).fit(x, y)
    dospa.import_data("store", x, y, x, y)
    for features in ("pixels", "pca"):
        keys = {"learners": "dos-2", "features": features, "report": False}
        dospa.run(data="store", out=f"{features} run", cluster=client, **keys)
        yield features, dospa.load_estimator(f"{features} run")
    if IS_VERSION_2:
        yield "sparse", dospa.DoSClassifier(3, init="sparse").fit(x, y)
        yield "pca trained on", dospa.load_estimator("pca run").partial_fit(x, y)


def write(client):
    expected = {}
    for name, estimator in estimators(client):
        estimator.save(name)
        loaded = dospa.load_estimator(name)
        found = expected[name] = {"scores": loaded.decision_function(X).tolist()}
        found["counts"] = {
            key: int(getattr(loaded, key))
            for key in ("n_samples_seen_", "n_mistakes_")
            if hasattr(loaded, key)
        }
        if IS_VERSION_2 or name in ("linear", "dos", "svc"):
            found["further"] = loaded.partial_fit(X[600:], Y[600:]).decision_function(X).tolist()
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    assert dospa.__file__.startswith(sys.argv[1])
    with dospa.connect(useful_workers=1) as client:
        write(client)
