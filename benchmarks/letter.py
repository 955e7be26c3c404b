"""UCI's Letter Recognition from CSV to a report, against a script that fits boosted trees."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import DOSPA, Line, best_error, call, medians
from benchmarks.tables import mlbench

TREES = """
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
train, test = pd.read_csv("letter-train.csv"), pd.read_csv("letter-test.csv")
y, test_y = train.pop("lettr"), test.pop("lettr")
print(1 - HistGradientBoostingClassifier(random_state=0).fit(train, y).score(test, test_y))
"""


def measure(scratch: Path) -> Iterator[Line]:
    ((_, frame, label),) = mlbench(scratch, ["LetterRecognition"])
    frame[:16_000].to_csv(scratch / "letter-train.csv", index=False)  # the split of its authors
    frame[16_000:].to_csv(scratch / "letter-test.csv", index=False)
    out, errors = scratch / "letter-run", []

    def run() -> None:
        shutil.rmtree(out, ignore_errors=True)
        files = "--data=letter-train.csv", "--test=letter-test.csv"
        call(*DOSPA, "run", *files, f"--label={label}", f"--out={out}", cwd=scratch)

    def trees() -> None:
        errors.append(float(call(sys.executable, "-c", TREES, cwd=scratch)))

    times = medians({"run": run, "trees": trees})
    title = "Letter Recognition from CSV to report, against boosted trees"
    yield Line(title, times["run"], times["trees"], "s", errors=(best_error(out), errors[0]))
