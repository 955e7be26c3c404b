"""The search behind best.toml and best-pixels.toml. It sees validation error only."""

import sys
import tempfile
from typing import Any

import dospa

BASE = {
    "data": "infimnist",
    "examples": "3.6M",
    "validation": 10_000,
    "features": "gradient",
    "learners": ["dos-16"],
    "evaluation": {"shortest": 2**30},
}


def gradient(**options: float) -> dict[str, Any]:
    return {"features": {"kind": "gradient", **options}}


LEARNERS = ["dos-8", "dos-32", "dos-16/scale=0.25", "dos-16/scale=1", "dos-16/c=0.05/variant=pa1"]
SOFT = [{"kind": "dos-16/scale=0.25/variant=pa1", "c": [0.05, 0.01, 0.002]}]
RULES = [
    "dos-16/c=0.01/scale=0.25/variant=pa1",
    {"kind": "dos-16/variant=sgd", "rate": [0.05, 0.15]},
    {"kind": "dos-16", "variant": ["polyak", "flow"]},
    "dos-16/scale=0.25/variant=polyak",
]
ON_PIXELS = [
    {"kind": kind, "rank": [16, 32]} for kind in ("dos/rate=0.1/variant=sgd", "dos/variant=polyak")
]
TRIALS: dict[str, dict[str, Any]] = {
    "learners": {"learners": [{"kind": "dos-16", "seed": [0, 1, 2]}, *LEARNERS]},
    "pca": {"features": "pca"},
    "255 components": gradient(components=255),
    "whitening 0.25": gradient(whitening=0.25),
    "pooling 1.2, grid 9": gradient(pooling=1.2, grid=9),
    "strength 1.1": {"generator": {"strength": 1.1}},
    "strength 1.1, smoothness 7": {"generator": {"strength": 1.1, "smoothness": 7}},
    **{
        f"12M, strength {strength}": {
            "examples": "12M",
            "generator": {"strength": strength},
            "learners": SOFT,
        }
        for strength in (0.7, 1.1, 1.5)
    },
    "rules": {"examples": "12M", "generator": {"strength": 1.5}, "learners": RULES},
    **{
        f"pixels, strength {strength}": {
            "examples": "12M",
            "features": "pixels",
            "generator": {"strength": strength},
            "learners": ON_PIXELS,
        }
        for strength in (1.1, 1.5, 2)
    },
}

print("| Trial | Learner | `average` | `tail` | `tail`, pair errors |\n|---|---|---:|---:|---:|")
with tempfile.TemporaryDirectory() as scratch, dospa.connect() as client:
    for number, trial in enumerate(sys.argv[1:] or TRIALS):
        keys = BASE | TRIALS[trial] | {"out": f"{scratch}/{number}", "report": False}
        results = dospa.run(**keys, cluster=client).isel(test_point=-1)
        for name in results.learner.values:
            own = results.sel(learner=name)
            average, tail = own.test_error.sel(model=["average", "tail"]).values
            pair_errors = own.pair_test_mistakes.sel(model="tail").sum().item()
            print(
                f"| {trial} | `{name}` | {average:.2%} | {tail:.2%} | {pair_errors} |", flush=True
            )
        if "merge_mistakes" in results:
            merged = results.merge_mistakes.sel(merge_method="mean_form") / results.test_size
            print(f"| {trial} | seeds merged by mean form | {merged.item():.2%} | | |", flush=True)
