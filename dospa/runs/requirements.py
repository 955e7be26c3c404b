"""The keys of a spec that cannot go together, or with its data."""

from collections.abc import Collection, Iterator

from dospa.data.alterations import StreamOptions
from dospa.data.stream import Stream
from dospa.errors import DospaError
from dospa.learners.problem import Problem
from dospa.learners.problems import MAX_PAIRED_CLASSES
from dospa.learners.registry import Entry
from dospa.runs.spec import Spec
from dospa.settings import suggest

MAX_CERTIFIED_FEATURES = 4096


def _certificates(stream: Stream, problem: Problem) -> Iterator[str]:
    info = stream.source.info
    if problem.kind != "ovo":
        yield "certificates are about pairs of classes, so they need one-vs-one"
    if info.sparsity:
        yield "certificates need dense data; import it with --layout dense"
    if info.n_features > MAX_CERTIFIED_FEATURES:
        yield f"certificates are limited to {MAX_CERTIFIED_FEATURES:,} features"
    if stream.options not in (StreamOptions(), StreamOptions(reshuffle="later")):
        yield "certificates are about the data itself; run them without stream options"


def _prequential(
    spec: Spec, stream: Stream, problem: Problem, entries: Collection[Entry]
) -> Iterator[str]:
    forbidden = {
        "passes": spec.passes > 1,
        "validation": spec.validation,
        "stream.reshuffle": stream.options.reshuffle,
        "a learner's order": any(entry.shuffle for entry in entries),
    }
    for key in filter(forbidden.get, forbidden):
        yield f"the prequential protocol is one pass in order, with nothing held out; drop {key}"
    if stream.source.info.for_holdout:
        yield (
            f"{spec.data} lacks held-out rows, is shuffled, or has means in its gaps;"
            " import the data with --protocol prequential"
        )
    if any(entry.kind == "svm" for entry in entries):
        yield "the basis of svm would look ahead, which the prequential protocol forbids"
    if spec.class_weight == "balanced":
        yield "class_weight 'balanced' would look ahead; give each class's weight"
    if not problem.can_predict:
        yield "the prequential protocol needs every pair of its classes"
    if stream.delay + 1 >= stream.length:
        yield f"with a delay of {stream.delay:,}, no label arrives before the last example"


def _weights(spec: Spec, stream: Stream, entries: Collection[Entry]) -> Iterator[str]:
    classes, given = stream.source.info.classes, spec.class_weight
    if given and not classes:
        yield "class_weight is for classes, not for regression"
    if isinstance(given, dict):
        for name in sorted(given.keys() - set(classes)):
            yield f"class_weight: the data has no class {name!r}{suggest(name, list(classes[:30]))}"
        if sum(given.get(name, 1) > 0 for name in classes) < 2:
            yield "class_weight must leave two classes a weight above 0"
    for entry in (entry for entry in entries if not entry.learner.takes_weights):
        yield f"learner {entry.name!r} would ignore the weights, as it does not set takes_weights"


def _faults(
    spec: Spec, stream: Stream, problem: Problem, entries: Collection[Entry]
) -> Iterator[str]:
    info, options = stream.source.info, (stream.options, stream.options.after_change)
    if spec.task not in (None, info.task):
        yield f"{spec.data or 'infimnist'} is data for {info.task}, and task says {spec.task}"
    if info.sparsity and any(either.permute_features for either in options):
        yield (
            "stream.permute_features needs dense data:"
            " on a sparse store, learners have weights only for the features in use"
        )
    if spec.scored_on == "validation" and not spec.validation:
        yield "scored_on = 'validation' needs a number of examples for validation"
    if problem.kind == "ovr" and not spec.multiclass:
        for append in (a for a in stream.appends if 2 < a.n_classes <= MAX_PAIRED_CLASSES):
            yield (
                f"one-vs-one takes up to {MAX_PAIRED_CLASSES} classes, and appends have brought"
                f" {append.n_classes} to {len(info.classes):,}; use --multiclass ovr in a new run"
            )
    if spec.certificates:
        yield from _certificates(stream, problem)
    if spec.is_prequential:
        yield from _prequential(spec, stream, problem, entries)
    elif spec.delay or spec.window:
        yield "delay and window belong to --protocol prequential"
    if spec.class_weight or info.weighted:
        yield from _weights(spec, stream, entries)


def require_sound(spec: Spec, stream: Stream, problem: Problem, entries: Collection[Entry]) -> None:
    if fault := next(_faults(spec, stream, problem, entries), None):
        raise DospaError(fault)
