"""Runs with no flag but the label, against scikit-learn's boosted trees and logistic regression.

    python -m benchmarks.tables [FILE:LABEL ...]

The tables are UCI's, as Debian's r-cran-mlbench ships them. `apt-get download` fetches that
package, which needs no root. Any files that are named follow them.
"""

import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rdata
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import dospa

# The defaults were chosen on the first five, and on tables that are not listed.
LABELS = {"Vehicle": "Class", "PimaIndiansDiabetes2": "diabetes", "Ionosphere": "Class"}
LABELS |= {"Satellite": "classes", "Soybean": "Class", "LetterRecognition": "lettr"}
LABELS |= {"BreastCancer": "Class", "HouseVotes84": "Class", "Shuttle": "Class"}


def tables(scratch: Path, files: list[str]) -> Iterator[tuple[str, pd.DataFrame, str]]:
    subprocess.run(["apt-get", "download", "-qq", "r-cran-mlbench"], cwd=scratch, check=True)
    subprocess.run(["dpkg", "-x", next(scratch.glob("*.deb")), scratch], check=True)
    for name, label in LABELS.items():
        frame = rdata.read_rda(next(scratch.rglob(f"{name}.rda")))[name]
        frame.to_csv(scratch / "table.csv", index=False)  # so that no one is told the types
        yield name, pd.read_csv(scratch / "table.csv"), label
    for file, _, label in (own.rpartition(":") for own in files):
        has_header = label != "last"
        frame = pd.read_csv(file, sep=None, engine="python", header=0 if has_header else None)
        frame = frame if has_header else frame.add_prefix("x")
        yield Path(file).stem, frame, label if has_header else frame.columns[-1]


def peers() -> list[Any]:
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    words = OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")
    scaled = make_column_transformer(words, remainder=numbers)
    logistic = make_pipeline(scaled, LogisticRegression(max_iter=2000))
    return [HistGradientBoostingClassifier(random_state=0), logistic]


def errors(frame: pd.DataFrame, label: str, scratch: Path, client: Any) -> np.ndarray:
    """Means over five folds, whose rows keep the file's order. The peers are spared the ID."""
    x, y = frame.drop(columns=[label, "Id"], errors="ignore"), frame[label]
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    found = []
    for train, test in KFold(5, shuffle=True, random_state=0).split(frame):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        files = {"data": folder / "train.csv", "test": folder / "test.csv"}
        for rows, file in zip((train, test), files.values(), strict=True):
            frame.iloc[rows].to_csv(file, index=False)
        keys: dict[str, Any] = {"out": folder / "run", "cluster": client, "report": False}
        summary = dospa.summarize(dospa.run(label=label, **keys | files))
        own = summary["learners"][summary["best"]["learner"]]["test_error"]
        fitted = (peer.fit(x.iloc[train], y.iloc[train]) for peer in peers())
        others = [1 - peer.score(x.iloc[test], y.iloc[test]) for peer in fitted]
        found.append([own[summary["best"]["model"]], *others])
    return np.mean(found, axis=0)


def main() -> None:
    warnings.simplefilter("ignore")
    print("| Table | Rows | dospa | Boosted trees | Logistic |\n|---|---:|---:|---:|---:|")
    found = []
    with tempfile.TemporaryDirectory() as scratch, dospa.connect() as client:
        for name, frame, label in tables(Path(scratch), sys.argv[1:]):
            found.append(errors(frame, label, Path(scratch), client))
            cells = " | ".join(f"{error:.2%}" for error in found[-1])
            print(f"| {name} | {len(frame):,} | {cells} |", flush=True)
    for title, some in (("Mean", found), ("Mean without the first five", found[5:])):
        print(f"| {title} | | {' | '.join(f'{error:.2%}' for error in np.mean(some, axis=0))} |")


if __name__ == "__main__":
    main()
