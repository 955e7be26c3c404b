"""Test-then-train accuracy with no flag but the protocol, against River's best models.

    python -m benchmarks.streams ELEC2.csv

The other streams are in River's package. Its models are those that lead its own benchmarks on one
of the four, and its PA.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from river import (
    datasets,
    ensemble,
    evaluate,
    forest,
    linear_model,
    metrics,
    naive_bayes,
    neighbors,
    preprocessing,
    tree,
)

import dospa


def streams(elec2: str) -> dict[str, pd.DataFrame]:
    found = {"Elec2": pd.read_csv(elec2).rename(columns={"class": "label"})}
    for name in "Bananas", "Phishing", "ImageSegments":
        found[name] = pd.DataFrame([x | {"label": y} for x, y in getattr(datasets, name)()])
    return found


def river_models(is_binary: bool) -> dict[str, Any]:
    scaled: Any = preprocessing.StandardScaler
    members: Any = [
        scaled() | linear_model.SoftmaxRegression(),
        naive_bayes.GaussianNB(),
        tree.HoeffdingTreeClassifier(),
        scaled() | neighbors.KNNClassifier(),
    ]
    models = {
        "adaptive random forest": forest.ARFClassifier(seed=42),
        "streaming random patches": ensemble.SRPClassifier(seed=42),
        "stacking": ensemble.StackingClassifier(members, forest.ARFClassifier(seed=42)),
    }
    linear = {"ALMA": linear_model.ALMAClassifier(), "PA": linear_model.PAClassifier()}
    return models | {name: scaled() | model for name, model in linear.items() if is_binary}


def river_accuracy(model: Any, frame: pd.DataFrame) -> float:
    labels = frame.label == frame.label.max() if frame.label.nunique() == 2 else frame.label
    rows: Any = zip(frame.drop(columns="label").to_dict("records"), labels.tolist(), strict=True)
    return evaluate.progressive_val_score(rows, model, metrics.Accuracy()).get()


def main() -> None:
    print("| Stream | Rows | dospa | Last label | River's best | Its model |")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, frame in streams(sys.argv[1]).items():
            results = dospa.run(
                data=frame, protocol="prequential", out=Path(scratch, name), report=False
            )
            summary = dospa.summarize(results)
            (learner,) = summary["learners"].values()
            models = river_models(frame.label.nunique() == 2)
            best, leader = max((river_accuracy(model, frame), key) for key, model in models.items())
            rows.append([1 - learner["prequential_error"], 1 - summary["baselines"]["last"], best])
            cells = " | ".join(f"{value:.2%}" for value in rows[-1])
            print(f"| {name} | {len(frame):,} | {cells} | {leader} |", flush=True)
    print(f"| Mean | | {' | '.join(f'{value:.2%}' for value in np.mean(rows, axis=0))} | |")


if __name__ == "__main__":
    main()
