"""The search behind the features' defaults and the two recipes. It sees validation error only.

`halving` compares the learners of one run. Features belong to a whole run, so the same rule is
applied to runs here: a third of them go on, for three times as long.
"""

import sys
import tempfile
from itertools import count, product
from typing import Any

import dospa

BASE = {"data": "infimnist", "validation": 20_000, "evaluation": {"shortest": 2**30}}
RUNS = count()


def best_of(**keys: Any) -> tuple[float, str]:
    """The validation error and the name of a run's best learner."""
    results = dospa.run(**BASE | keys, cluster=client, report=False)
    best = dospa.summarize(results)["best"]
    error = results.test_error.sel(best).values[-1]
    shown = {key: keys[key] for key in ("features", "generator") if key in keys}
    print(f"| {shown} | {keys['examples']:,} | `{best['learner']}` | {error:.3%} |", flush=True)
    return error, best["learner"]


def features(fixed: dict[str, Any], examples: int, **grid: list[float]) -> dict[str, Any]:
    options = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    alive = {f"{scratch}/{next(RUNS)}": fixed | own for own in options}
    while len(alive) > 1:
        keys = {"examples": examples, "learners": "dos-16"}
        errors = {out: best_of(**keys, features=alive[out], out=out)[0] for out in alive}
        alive = {out: alive[out] for out in sorted(alive, key=errors.get)[: len(alive) // 3]}
        examples *= 3
    return next(iter(alive.values()))


def recipe(*sweeps: list[dict[str, Any]], **keys: Any) -> None:
    """The learner is chosen at the strength 1.5, and then the strength."""
    keys["examples"], first = 12_000_000, {"generator": {"strength": 1.5}, "halving": 3}
    found = (best_of(**keys, **first, learners=s, out=f"{scratch}/{next(RUNS)}") for s in sweeps)
    _, learner = min(found)
    for strength in (1.1, 2):
        other = {"generator": {"strength": strength}, "learners": learner}
        best_of(**keys, **other, out=f"{scratch}/{next(RUNS)}")


def rules(ranks: list[int], rates: list[float]) -> list[dict[str, Any]]:
    each = {"rank": ranks, "scale": [0.25, 0.5]}
    return [
        {"kind": "dos/variant=sgd", "rate": rates} | each,
        {"kind": "dos/variant=polyak"} | each,
    ]


# The number of components is a matter of speed, and is not searched.
WHITENING, BIAS = [0, 0.15, 0.3], [0.1, 0.3, 1]
parts = sys.argv[1:] or ["pca", "gradient", "pixels"]
print("| Settings | Examples | Best learner | Validation error |\n|---|---:|---|---:|")
with tempfile.TemporaryDirectory() as scratch, dospa.connect() as client:
    if "pca" in parts:
        features({"kind": "pca"}, 2**20, whitening=WHITENING, bias=BIAS)
    if "gradient" in parts:
        shape = {"grid": [5, 7, 9], "pooling": [1.2, 1.6, 2.2], "whitening": WHITENING}
        chosen = features({"kind": "gradient", "bias": 0.3}, 2**18, **shape)
        chosen = features(chosen, 9 * 2**18, bias=BIAS)
        recipe(rules([16, 32], [0.05, 0.15]), features=chosen)
    if "pixels" in parts:
        # `sgd` starts more slowly than `polyak`, so it also gets a sweep of its own.
        alone = {"kind": "dos/variant=sgd", "rank": [32, 64], "rate": [0.1, 0.2], "scale": [0.5, 1]}
        recipe(rules([32, 64], [0.1, 0.2]), [alone])
