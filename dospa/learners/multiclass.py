"""The ways to break a problem of many classes into parts, by the values of the key `multiclass`."""

from collections.abc import Sequence

from dospa.errors import DospaError
from dospa.learners.one_vs_one import Pairs
from dospa.learners.one_vs_rest import OneVsRest
from dospa.learners.problem import Problem

PROBLEMS: dict[str, type[Problem]] = {"ovo": Pairs, "ovr": OneVsRest}
MAX_PAIRED_CLASSES = 256  # in a run; they make 32,640 pairs


def make_problem(
    multiclass: str | None, classes: Sequence[str], pairs: Sequence[str] | None = None
) -> Problem:
    """By default one-vs-one, unless there are too many classes. Two classes are always one pair."""
    if pairs and multiclass == "ovr":
        raise DospaError("pairs belong to one-vs-one, so leave out either them or multiclass")
    if pairs:
        problem = Pairs.named(pairs, classes)
    elif len(classes) == 2 or (multiclass != "ovr" and len(classes) <= MAX_PAIRED_CLASSES):
        return Pairs.of(len(classes))
    elif multiclass != "ovo":
        return OneVsRest.of(len(classes))
    if not pairs or len(problem.classes) > MAX_PAIRED_CLASSES:
        raise DospaError(
            f"one-vs-one takes up to {MAX_PAIRED_CLASSES} classes, and the data has"
            f" {len(classes):,}; use --multiclass ovr"
        )
    return problem
