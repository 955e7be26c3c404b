"""The settings that a run takes from its data, where the spec leaves them out.

They were chosen on validation rows: see docs/tables.md. Data that was not imported, such as
INFIMNIST, gets none, and so has the defaults of the published experiment.
"""

from math import ceil, floor, log2
from pathlib import PurePath
from typing import Any

from dospa.data.schema.columns import MOST_TABLE_NUMBERS
from dospa.data.source import DataInfo, Source
from dospa.features.registry import parse_features
from dospa.learners.multiclass import make_problem
from dospa.runs.spec import Spec

FOLLOWING_DATA = {"features", "learners", "passes", "stream", "validation", "evaluation"}
_STEPS, _MOST_PASSES = 300_000, 30  # small data gets passes until it has had this many steps
_VALIDATION_SHARE, _MOST_VALIDATION, _LEAST_VALIDATION = 0.1, 20_000, 5
_ROWS_PER_HAT, _LEAST_KNOTS, _MOST_KNOTS = 100, 6, 64
_MOST_WEIGHTS = 2**22  # in the factor U of one DoS learner, over all parts
_SLOW_TO_SCORE = 2**14  # weights of a linear model, above which a run gets fewer test points
# Ranks of DoS with their options, and the `c` of linear PA-I.
_LEARNERS: dict[str, tuple[list[tuple[int, str]], list[float]]] = {
    "table": ([(8, "variant=sgd/rate=0.03"), (16, "variant=sgd/rate=0.1")], [0.05]),
    "images": ([(16, "variant=sgd")], [0.3]),
    "sparse": ([(2, "variant=pa1")], [0.1, 1]),
}


def _features(info: DataInfo, kind: str, numbers: int, examples: int) -> dict[str, Any]:
    if kind == "images" and min(info.image_shape or [0]) >= 8:
        return {"kind": "gradient"}
    if kind != "table":
        return {"kind": "pixels"}
    if numbers > MOST_TABLE_NUMBERS and not info.sparsity:
        return {"kind": "standard"}
    knots = examples // (_ROWS_PER_HAT * max(1, numbers))
    return {"kind": "hats", "knots": min(max(knots, _LEAST_KNOTS), _MOST_KNOTS)}


def _learners(kind: str, n_weights: int) -> list[str]:
    """Ranks shrink where there are many features or classes, so that the models fit in memory."""
    fitting = _MOST_WEIGHTS // n_weights
    most, (ranked, margins) = 2 ** floor(log2(fitting or 1)), _LEARNERS[kind]
    names = [f"dos-{min(rank, most)}/{options}" for rank, options in ranked if most >= 2]
    return names + [f"linear/variant=pa1/c={c}" for c in (margins if fitting else margins[-1:])]


def with_defaults(spec: Spec, source: Source) -> Spec:
    info, examples, given = source.info, source.length("train"), spec.model_fields_set
    if not (examples and (schema := info.input_schema) and (kind := schema.kind)):
        return spec
    features = parse_features(_features(info, kind, schema.n_numbers, examples))
    setup = (spec.features if "features" in given else features).setup(info)
    n_weights = setup.width * len(
        make_problem(None if spec.pairs else spec.multiclass, info.classes)
    )  # of a linear model
    keys: dict[str, Any] = {"features": features, "learners": _learners(kind, n_weights)}
    keys["passes"] = min(_MOST_PASSES, ceil(_STEPS / examples))
    if n_weights > _SLOW_TO_SCORE:
        keys["evaluation"] = {"per_doubling": 1}
    if (spec.passes if "passes" in given else keys["passes"]) > 1:
        keys["stream"] = {"reshuffle": "later"}
    validation = min(_MOST_VALIDATION, round(_VALIDATION_SHARE * examples))
    if validation >= _LEAST_VALIDATION and "validation" not in given:
        keys |= {"validation": validation, "scored_on": "test"}
    whole = Spec.load(spec, **{key: value for key, value in keys.items() if key not in given})
    if spec.out or spec.name or "learners" in given:
        return whole
    return Spec.load(whole, out=whole.folder_named(PurePath(spec.data or "").stem))
