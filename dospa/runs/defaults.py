"""The settings that a run takes from its data, where the spec leaves them out.

They were chosen on validation rows: see docs/tables.md. Data that was not imported, such as
INFIMNIST, gets none, and so has the defaults of the published experiment.
"""

from math import ceil, floor, log2, log10
from pathlib import PurePath
from typing import Any

from dospa.cluster.user_code import UserCode
from dospa.data.schema.columns import MOST_TABLE_NUMBERS
from dospa.data.source import DataInfo, Source
from dospa.data.sources import is_name
from dospa.features.registry import parse_features
from dospa.learners.joint import Joint
from dospa.learners.problems import MAX_PAIRED_CLASSES, make_problem
from dospa.learners.registry import parse_learner, split_name
from dospa.runs.spec import Spec

FOLLOWING_DATA = {"features", "learners", "passes", "stream", "validation", "evaluation"}
FOLLOWING_DATA |= {"multiclass", "window"}
_STEPS, _MOST_PASSES = 300_000, 30  # small data gets passes until it has had this many steps
_VALIDATION_SHARE, _MOST_VALIDATION, _LEAST_VALIDATION = 0.1, 20_000, 5
_ROWS_PER_HAT, _LEAST_KNOTS, _MOST_KNOTS = 100, 6, 64
_MOST_WEIGHTS = 2**22  # in the factor U of one DoS learner, over all parts
_SLOW_TO_SCORE = 2**14  # weights of a linear model, above which a run gets fewer test points
_LINEAR = "linear/variant=pa1/c="
# By the kind of data, and for a table by the kind of parts. Ranks shrink to fit the memory.
_LEARNERS = {
    "binary": f"dos-8/variant=sgd/rate=0.03 dos-16/variant=sgd/rate=0.1 {_LINEAR}0.05",
    "joint": f"dos-16/variant=softmax dos-16/variant=polyak {_LINEAR}0.3",
    "regression": "dos-8/variant=pa1 dos-16/variant=pa2/c=0.1 linear/variant=pa2/c=0.05",
    "images": f"dos-16/variant=sgd {_LINEAR}0.3",
    "sparse": f"dos-2/variant=pa1 {_LINEAR}0.1 {_LINEAR}1",
}
# The prequential protocol takes the first that fits, as choosing among several would look ahead.
_STREAM_LEARNERS = {
    **_LEARNERS,
    **dict.fromkeys(("binary", "joint"), f"dos-32/variant=sgd/rate=0.2/scale=1 {_LINEAR}0.3"),
    "regression": "dos-16/variant=polyak/rate=0.3 linear/variant=pa2/c=0.05",
    "sparse": f"{_LINEAR}1",
}


def _features(info: DataInfo, kind: str, examples: int | None) -> dict[str, Any]:
    """`examples` is None if the features must not depend on it."""
    if kind == "images" and examples and min(info.image_shape or [0]) >= 8:
        return {"kind": "gradient"}
    if kind != "table":  # a target may depend on a row's length, which `pixels` takes away
        return {"kind": "pixels"} if info.classes else {"kind": "hats", "knots": 0}
    numbers = info.input_schema.n_numbers if info.input_schema else 0
    if numbers > MOST_TABLE_NUMBERS and not info.sparsity:
        return {"kind": "standard"}
    knots = examples // (_ROWS_PER_HAT * max(1, numbers)) if examples else 0
    return {"kind": "hats", "knots": min(max(knots, _LEAST_KNOTS), _MOST_KNOTS)}


def _multiclass(spec: Spec, kind: str, n_classes: int) -> str | None:
    """Joint models, except for two classes, few classes of images, and learners that lack them."""
    most_paired = MAX_PAIRED_CLASSES if kind == "images" and not spec.is_prequential else 2
    if n_classes <= most_paired or spec.pairs or spec.certificates:
        return None
    names = spec.learners if "learners" in spec.model_fields_set else ()
    for learner_kind in {split_name(name)[0] for name in names}:
        UserCode.of(learner_kind).load()
    return "joint" if all(parse_learner(n).can_learn(Joint.of(n_classes)) for n in names) else None


def _learners(spec: Spec, kind: str, part_kind: str, n_weights: int) -> list[str]:
    table = _STREAM_LEARNERS if spec.is_prequential else _LEARNERS
    fitting, names = _MOST_WEIGHTS // n_weights, []
    for name in table[part_kind if kind == "table" else kind].split():
        head, _, options = name.partition("/")
        if head == "linear":
            names.append(name)
        elif fitting >= 2:
            rank = min(int(head.removeprefix("dos-")), 2 ** floor(log2(fitting)))
            names.append(f"dos-{rank}/{options}")
    names = list(dict.fromkeys(names if fitting else names[-1:]))
    return names[:1] if spec.is_prequential else names


def _holdout(spec: Spec, examples: int, n_test: int | None) -> dict[str, Any]:
    given, keys = spec.model_fields_set, dict[str, Any]()
    keys["passes"] = min(_MOST_PASSES, ceil(_STEPS / examples))
    if (spec.passes if "passes" in given else keys["passes"]) > 1:
        keys["stream"] = {"reshuffle": "later"}
    validation = min(_MOST_VALIDATION, round(_VALIDATION_SHARE * examples))
    if validation >= _LEAST_VALIDATION and "validation" not in given:
        keys |= {"validation": validation, "scored_on": "test" if n_test else "validation"}
    return keys


def with_defaults(spec: Spec, source: Source, begun: Spec | None) -> Spec:
    """A run that has `begun` keeps its scheme, which may have followed other learners."""
    info, examples, given = source.info, source.length("train"), spec.model_fields_set
    if not (examples and (schema := info.input_schema) and (kind := schema.kind)):
        return spec
    features = parse_features(_features(info, kind, None if spec.is_prequential else examples))
    setup = (spec.features if "features" in given else features).setup(info)
    multiclass = begun.multiclass if begun else _multiclass(spec, kind, len(info.classes))
    multiclass = spec.multiclass or (None if spec.pairs else multiclass)
    problem = make_problem(multiclass, info.classes)
    n_weights = setup.width * problem.n_scores  # of a linear model
    keys: dict[str, Any] = {"features": features, "multiclass": multiclass}
    keys["learners"] = _learners(spec, kind, problem.part_kind, n_weights)
    if n_weights > _SLOW_TO_SCORE:
        keys["evaluation"] = {"per_doubling": 1}
    if spec.is_prequential:
        keys["window"] = 10 ** min(max(floor(log10(examples)) - 1, 1), 3)
    elif info.change_at is None:  # a second pass would undo a change
        keys |= _holdout(spec, examples, source.length("test"))
    whole = Spec.load(spec, **{key: value for key, value in keys.items() if key not in given})
    if spec.out or spec.name or "learners" in given:
        return whole
    data = spec.data or ""
    return Spec.load(whole, out=whole.folder_named(data if is_name(data) else PurePath(data).stem))
