"""Every kind of problem, and the one that a spec means."""

from collections.abc import Sequence

from dospa.errors import DospaError
from dospa.learners.joint import Joint
from dospa.learners.one_vs_one import Pairs
from dospa.learners.one_vs_rest import OneVsRest
from dospa.learners.problem import Problem
from dospa.learners.regression import REGRESSION, Regression

PROBLEMS: dict[str, type[Problem]] = {p.kind: p for p in (Pairs, OneVsRest, Joint, Regression)}
MAX_PAIRED_CLASSES = 256  # in a run; they make 32,640 pairs


def make_problem(
    multiclass: str | None, classes: Sequence[str], pairs: Sequence[str] | None = None
) -> Problem:
    """By default one-vs-one, unless there are too many classes. Two classes are one pair."""
    if not classes and (multiclass or pairs):
        raise DospaError(f"{'pairs' if pairs else 'multiclass'} is for classes, not for regression")
    if pairs and multiclass not in (None, "ovo"):
        raise DospaError("pairs belong to one-vs-one, so leave out either them or multiclass")
    if not classes or multiclass == "joint":
        return Joint.of(len(classes)) if classes else REGRESSION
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
