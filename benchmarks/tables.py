"""Runs with no flag but the label and the task, against scikit-learn's trees and linear models.

    python -m benchmarks.tables classification|regression [FILE:LABEL ...]

The tables of classes are UCI's, as Debian's r-cran-mlbench ships them. `apt-get download` fetches
that package, which needs no root. Any files that are named follow them.
"""

import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rdata
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import dospa

# The defaults were chosen on the first five, and on tables that are not listed.
LABELS = {"Vehicle": "Class", "PimaIndiansDiabetes2": "diabetes", "Ionosphere": "Class"}
LABELS |= {"Satellite": "classes", "Soybean": "Class", "LetterRecognition": "lettr"}
LABELS |= {"BreastCancer": "Class", "HouseVotes84": "Class", "Shuttle": "Class"}


Tables = Iterator[tuple[str, pd.DataFrame, str]]


def mlbench(scratch: Path, names: Iterable[str] = LABELS) -> Tables:
    subprocess.run(["apt-get", "download", "-qq", "r-cran-mlbench"], cwd=scratch, check=True)
    subprocess.run(["dpkg", "-x", next(scratch.glob("*.deb")), scratch], check=True)
    for name in names:
        frame = rdata.read_rda(next(scratch.rglob(f"{name}.rda")))[name]
        frame.to_csv(scratch / "table.csv", index=False)  # so that no one is told the types
        yield name, pd.read_csv(scratch / "table.csv"), LABELS[name]


def named(files: list[str]) -> Tables:
    for file, _, label in (own.rpartition(":") for own in files):
        header = None if label == "last" else 0
        if file.endswith(".xlsx"):
            frame = pd.read_excel(file, header=header)
        else:
            frame = pd.read_csv(file, sep=None, engine="python", header=header)
        frame = frame.add_prefix("x") if header is None else frame
        yield Path(file).stem, frame, frame.columns[-1] if header is None else label


def peers(task: str) -> list[Any]:
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    words = OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")
    scaled = make_column_transformer(words, remainder=numbers)
    if task == "regression":
        return [HistGradientBoostingRegressor(random_state=0), make_pipeline(scaled, Ridge())]
    logistic = make_pipeline(scaled, LogisticRegression(max_iter=2000))
    return [HistGradientBoostingClassifier(random_state=0), logistic]


def _of_peer(peer: Any, x: pd.DataFrame, y: pd.Series) -> list[float]:
    if not hasattr(peer, "classes_"):
        return [peer.score(x, y)]
    return [100 - 100 * peer.score(x, y), log_loss(y, peer.predict_proba(x), labels=peer.classes_)]


def measures(frame: pd.DataFrame, label: str, task: str, scratch: Path) -> np.ndarray:
    """Means over five folds, whose rows keep the file's order. The peers are spared the ID."""
    x, y = frame.drop(columns=[label, "Id"], errors="ignore"), frame[label]
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    found = []
    for train, test in KFold(5, shuffle=True, random_state=0).split(frame):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        files: dict[str, Any] = {"data": folder / "train.csv", "test": folder / "test.csv"}
        for rows, file in zip((train, test), files.values(), strict=True):
            frame.iloc[rows].to_csv(file, index=False)
        results = dospa.run(label=label, task=task, out=folder / "run", report=False, **files)
        best = (summary := dospa.summarize(results))["best"]
        keys = {"r2": 1} if task == "regression" else {"test_error": 100, "log_loss": 1}
        own = [
            unit * summary["learners"][best["learner"]][k][best["model"]]
            for k, unit in keys.items()
        ]
        fitted = (peer.fit(x.iloc[train], y.iloc[train]) for peer in peers(task))
        found.append([own, *(_of_peer(peer, x.iloc[test], y.iloc[test]) for peer in fitted)])
    return np.mean(found, axis=0).T.ravel()


def main() -> None:
    warnings.simplefilter("ignore")
    task, *files = sys.argv[1:]
    print("dospa, trees and the linear model:", "R²" if task == "regression" else "error, log loss")
    found = []

    def show(name: str, values: np.ndarray) -> None:
        print(f"| {name} | {' | '.join(f'{value:.3f}' for value in values)} |", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        tables = chain(() if task == "regression" else mlbench(Path(scratch)), named(files))
        for name, frame, label in tables:
            found.append(measures(frame, label, task, Path(scratch)))
            show(f"{name} | {len(frame):,}", found[-1])
    show("Mean |", np.mean(found, axis=0))
    if task == "classification":
        show("Mean without the first five |", np.mean(found[5:], axis=0))


if __name__ == "__main__":
    main()
