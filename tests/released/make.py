"""Write samples of every stored format with the dospa that is installed.

When a format changes, keep the old archives and add one: `python -m tests.released.make v2`.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import dospa
from dospa.runs.output.regret_file import write_regret
from dospa.storage.folder import Folder

RUN = {
    "data": "infimnist",
    "examples": 70_000,
    "pairs": ["4-9"],
    "learners": ["linear", "dos-2", "svm/basis=4/batch_size=16"],
    "report": False,
}
# Version 1 had none of this.
ALTERNATIVES = RUN | {"stream": {"label_noise": 0.1, "change": {"at": 1000, "label_noise": 0}}}
ALTERNATIVES["learners"] = [
    "dos-1/variant=sgd",
    "perceptron",
    "arow",
    "fm-1",
    "kernel-pa/budget=32",
]
HALVED = {"learners": "linear,dos-1", "protocol": "prequential", "halving": 2, "report": False}
STORES = {"zstd": np.float32, "lz4": np.uint8}
ESTIMATORS = ("LinearPAClassifier", "DoSClassifier", "KernelSVC")


def examples(dtype=np.float32):
    x = np.random.RandomState(0).uniform(0, 255, (60, 5))
    return x.astype(dtype), x[:, :3].argmax(axis=1)


def digits():
    return np.random.RandomState(0).randint(0, 256, (20, 784)).astype(np.uint8)


def table():
    x, y = examples()
    return pd.DataFrame(
        {
            "size": np.where(y, x[:, 0], np.nan),
            "colour": np.array(["red", "tan", "sky"])[y],
            "label": y,
        }
    )


def text():
    x, y = examples()
    return sparse.csr_array(x) @ sparse.eye_array(5, 2**20, k=70_000, dtype=np.float32), y


def write_own_data(folder):
    """Version 1 had neither sparse stores nor words and gaps in tables."""
    dospa.import_data(folder / "sparse", *text(), *text())
    dospa.import_data(folder / "table", table(), missing="mean")
    found = {}
    for name, features, x in (("sparse", "pixels", text()[0]), ("table", "standard", table())):
        keys = {"learners": "dos-2", "features": features, "report": False}
        dospa.run(data=folder / name, out=folder / f"{name}-run", **keys)
        found[name] = dospa.predict(folder / f"{name}-run", x).tolist()
    return found


def write_problems(folder):
    """Version 2 had only one-vs-one, and no weights, probabilities or prequential errors."""
    (x, y), found = examples(), {}
    weighted = {"train_weights": 1 + y, "protocol": "prequential", "delay": 2}
    for name, keys in {
        "joint": {"train_labels": y} | weighted,
        "regression": {"train_labels": x[:, 0]},
    }.items():
        dospa.run(data=x, learners="dos-1", out=folder / name, report=False, **keys)
        found[name] = np.asarray(
            dospa.predict(folder / name, x, probabilities=name == "joint")
        ).tolist()
    (regressor := dospa.DoSRegressor(1).fit(x, x[:, 0])).save(folder / "DoSRegressor")
    return found | {"DoSRegressor": regressor.predict(x).tolist()}


def write_appended(folder):
    """Version 2 had no appends, and no halving."""
    (x, y), keys = text(), {"protocol": "prequential"}
    for rows in np.flatnonzero(y < 2)[:20], np.arange(30, 60):
        dospa.import_data(folder / "appended", x[rows], y[rows], append=len(rows) > 20, **keys)
    dospa.run(data=folder / "appended", out=folder / "halved", **HALVED)


def write(folder):
    for compression, dtype in STORES.items():
        x, y = examples(dtype)
        dospa.import_data(folder / compression, x, y, x[:9], y[:9], compression=compression)
    results = dospa.run(out=folder / "run", **RUN)
    models = {name: dospa.load_estimator(folder / "run", name) for name in RUN["learners"]}
    scores = {name: model.decision_function(digits()).tolist() for name, model in models.items()}
    estimators = {name: getattr(dospa, name)() for name in ESTIMATORS}
    estimators["one-vs-rest"] = dospa.DoSClassifier(2, init="sparse", multiclass="ovr")
    for name, estimator in estimators.items():
        estimator.fit(*examples()).save(folder / name)
        scores[name] = estimator.decision_function(examples()[0]).tolist()
    dospa.run(out=folder / "alternatives", **ALTERNATIVES)
    regret = dospa.regret(folder / "alternatives", save=False)
    write_regret(Folder.at(folder / "alternatives"), regret)
    expected = {"summary": dospa.summarize(results), "variables": list(results), "scores": scores}
    expected["regret"] = regret.regret.values.tolist()
    expected["predictions"] = write_own_data(folder)
    expected["problems"] = write_problems(folder)
    write_appended(folder)
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    archive = Path(__file__).with_name(f"{sys.argv[1]}.tar.xz")
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(archive, "x:xz") as tar:
        write(Path(scratch))
        tar.add(scratch, ".")
