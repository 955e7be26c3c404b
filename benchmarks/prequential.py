"""Test-then-train with a linear model on a table of 20 numbers, against River and CapyMOA.

The peers get the first rows, in memory and standardised. CapyMOA needs Java and an older pandas, so
uv gives it an environment of its own.
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from river import linear_model

import dospa
from benchmarks.common import Line, call, medians, run_afresh
from benchmarks.regression import table

ROWS, RIVER_ROWS, CAPYMOA_ROWS = 10_000_000, 200_000, 2_000_000
CAPYMOA = """
import json, sys, time
import capymoa
from moa.classifiers import functions
from moa.evaluation import BasicClassificationPerformanceEvaluator as Whole
from moa.evaluation import EfficientEvaluationLoops, WindowClassificationPerformanceEvaluator
from moa.streams import CachedInstancesStream
from com.yahoo.labs.samoa.instances import Instances
from java.io import FileReader

rows = Instances(FileReader(sys.argv[1]), 0, -1)
rows.setClassIndex(rows.numAttributes() - 1)
while rows.readInstance(None):
    pass
found = {}
for name in ["SGD", "SPegasos", "Perceptron", "AdaGrad"] * 4:  # Java compiles in the first turns
    stream, learner = CachedInstancesStream(rows), getattr(functions, name)()
    scores = Whole(), WindowClassificationPerformanceEvaluator()
    for part in (learner, *scores):
        part.prepareForUse()
    learner.setModelContext(stream.getHeader())
    started = time.perf_counter()
    EfficientEvaluationLoops.PrequentialEvaluation(stream, learner, *scores, -1, 1000, False, False)
    turn = time.perf_counter() - started, scores[0].getFractionIncorrectlyClassified()
    found[name] = min(found.get(name, turn), turn)
print(json.dumps(found))
"""


def _capymoa(scratch: Path, frame: Any) -> tuple[float, float, str]:
    """The seconds, the error and the name of its fastest linear learner, in its loop in Java."""
    header = [f"@attribute {name} numeric" for name in frame.columns[:-1]]
    header = ["@relation table", *header, "@attribute label {False,True}", "@data\n"]
    (path := scratch / "table.arff").write_text("\n".join(header))
    frame.to_csv(path, mode="a", header=False, index=False)
    command = "uv", "run", "--isolated", "--no-project", "--with=capymoa", "python", "-c", CAPYMOA
    found = json.loads(call(*command, path, cwd=scratch).splitlines()[-1])
    return min((*turn, name) for name, turn in found.items())


def measure(scratch: Path) -> Iterator[Line]:
    frame = table(ROWS, 1).to_pandas()
    frame["label"] = frame.label > 0
    store = dospa.import_data(scratch / "stream.zarr", frame, protocol="prequential")
    first, out = frame[:RIVER_ROWS], scratch / "stream"
    rows = list(zip(first.iloc[:, :-1].to_dict("records"), first.label.tolist(), strict=True))

    def river() -> float:
        model, mistakes = linear_model.LogisticRegression(), 0
        for x, y in rows:  # faster than its `progressive_val_score`
            mistakes += model.predict_one(x) != y
            model.learn_one(x, y)
        return mistakes / len(rows)

    keys = {"learners": "linear/variant=pa1/c=0.01", "features": "standard"}
    ours = partial(run_afresh, out, data=store, protocol="prequential", **keys)
    times = medians({"ours": ours, "river": river}, 3)
    own, title = 1e9 * times["ours"] / ROWS, "A row of test-then-train, against"
    *capymoa, name = _capymoa(scratch, frame[:CAPYMOA_ROWS])
    for peer, count, (seconds, error) in (
        ("River's logistic regression", RIVER_ROWS, (times["river"], river())),
        (f"CapyMOA's {name}", CAPYMOA_ROWS, capymoa),
    ):
        ours(examples=count)  # for the error on the same rows
        (learner,) = dospa.inspect(out)["learners"].values()
        errors = learner["prequential_error"], error
        yield Line(f"{title} {peer}", own, 1e9 * seconds / count, "ns", True, errors)
