"""Run by a release's own code: write finished, interrupted and locked work to this folder."""

import contextlib
import json
import sys
from pathlib import Path

import numpy as np

import dospa

BLOCK = 65_536
LEARNERS = ["linear", "dos-3/variant=pa1", "dos-8/order=1", "svm/basis=4/batch_size=16"]
PIXELS = {"learners": LEARNERS, "pairs": "3-5,3-8,5-8", "data": "infimnist"}
EXPERIMENTS = {
    "pixels": PIXELS,
    "gradient": PIXELS | {"features": "gradient", "learners": ["dos-2", "dos-2/seed=1"]},
    "own store": PIXELS | {"data": None, "learners": ["linear"], "validation": 500},
}
SHORT, LONG = 70_001, 200_001
X = np.random.RandomState(0).normal(size=(3000, 5)).astype(np.float32)
Y = X[:, :3].argmax(axis=1)


def stop_at(stage, position):
    def progress(event):
        if event.text == stage and event.done >= position:
            raise KeyboardInterrupt

    return progress


def write(client):
    def run(out, examples, keys, **more):
        with contextlib.suppress(KeyboardInterrupt):
            results = dospa.run(
                out=out, examples=examples, cluster=client, report=False, **keys, **more
            )
            return dospa.summarize(results)["learners"]

    expected = {"names": dospa.__all__, "folder": dospa.Spec(**PIXELS).default_out}
    for name, keys in EXPERIMENTS.items():
        expected[name] = run(f"{name} long", LONG, keys)
        expected[f"{name} short"] = run(f"{name} finished", SHORT, keys)
        run(f"{name} interrupted", LONG, keys, progress=stop_at("Training", 2 * BLOCK))
        run(f"{name} locked", SHORT, keys)
        stage = "Training" if keys["data"] else "Generating"
        run(f"{name} locked", "20M", keys, progress=stop_at(stage, 2 * BLOCK))
    dospa.merge("gradient long", out="merged.safetensors", cluster=client)
    digits = np.random.RandomState(0).randint(0, 256, (50, 784))
    expected["merged"] = dospa.predict("merged.safetensors", digits).tolist()
    estimator = dospa.DoSClassifier(3, variant="pa2").fit(X[:1500], Y[:1500])
    estimator.save("estimator")
    estimator.partial_fit(X[1500:], Y[1500:])
    expected["estimator"] = estimator.set_params(average=False).weights_.tolist()
    expected["its average"] = estimator.set_params(average=True).weights_.tolist()
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    assert dospa.__file__.startswith(sys.argv[1])
    with dospa.connect(useful_workers=2) as client:
        write(client)
