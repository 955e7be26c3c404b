"""A sweep of 81 learners with `halving = 3`, against the full sweep."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import dospa
from benchmarks.common import Line, digits_store, seconds

EXAMPLES, VALIDATION = 5_000_000, 10_000
SWEEP = {
    "kind": "dos/variant=sgd",
    "rank": [2, 4, 8],
    "rate": [0.005, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.25, 0.4],
    "scale": [0.25, 0.5, 1],
}


def measure(scratch: Path) -> Iterator[Line]:
    keys = {"data": digits_store(scratch, EXAMPLES), "examples": EXAMPLES, "learners": [SWEEP]}
    keys |= {"validation": VALIDATION, "evaluation": {"per_doubling": 1}, "report": False}
    times, errors = [], []
    with dospa.connect() as client:
        keys["cluster"] = client
        warm = {"examples": 70_000, "learners": [SWEEP | {"rate": 0.1, "scale": 1}]}
        dospa.run(**keys | warm, out=scratch / "halving-warm")
        for halving in (3, None):
            out = scratch / f"halving-{halving}"
            times.append(seconds(partial(dospa.run, **keys, halving=halving, out=out)))
            results, best = dospa.load_results(out), dospa.inspect(out)["best"]
            errors.append(int(results.test_mistakes.sel(best)[-1]))
    yield Line("Halving of 81 learners on 5M digits, against all", times[0], times[1], "s")
    yield Line("The winners' mistakes on 10,000 validation digits", errors[0], errors[1], "digits")
