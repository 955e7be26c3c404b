"""The task that fits features and class weights, and prepares learners, on the first block."""

from dataclasses import replace

import numpy as np

from dospa.data.matrices import stack
from dospa.data.source import BLOCK, Examples, Source
from dospa.data.stream import Stream
from dospa.features.base import CLASS_WEIGHTS, USED
from dospa.features.stages import fit_stages
from dospa.learners.base import Arrays
from dospa.learners.batch import Batch
from dospa.learners.problem import of_classes
from dospa.learners.rows import AT_POSITION, numbered
from dospa.runs.engine.context import Failures, TaskContext
from dospa.runs.spec import Spec


def _balanced(n_classes: int, labels: np.ndarray) -> np.ndarray:
    return len(labels) / (n_classes * np.maximum(np.bincount(labels, minlength=n_classes), 1))


def fitted_for(spec: Spec, source: Source, fitted: Arrays) -> Arrays:
    """With the used features and the class weights of the source as it now is."""
    info, fitted = source.info, dict(fitted)
    if info.sparsity and len(fitted.get(USED, ())) != info.sparsity.used_features:
        fitted[USED] = np.sort(source.used_features())
    if isinstance(spec.class_weight, dict):
        fitted[CLASS_WEIGHTS] = np.array([spec.class_weight.get(c, 1.0) for c in info.classes])
    elif CLASS_WEIGHTS in fitted:
        more = np.ones(len(info.classes))
        fitted[CLASS_WEIGHTS] = np.append(fitted[CLASS_WEIGHTS], more)[: len(info.classes)]
    return fitted


def _sample(stream: Stream, stop: int) -> Examples:
    """The stream's first examples. Appends may have cut them into several blocks."""
    classes = np.arange(len(stream.source.info.classes))
    first, *rest = pieces = [examples for _, _, examples in stream.read(0, stop, classes)]
    if not rest:
        return first
    columns = zip(*((p.in_order(), p.label, p.position) for p in pieces), strict=True)
    x, label, position = map(stack, columns)
    return Examples(x, np.arange(len(label)), label, position)


def prepare(
    shared: tuple[TaskContext, Spec], learners: tuple[str, ...]
) -> tuple[Arrays, dict[str, Arrays]]:
    """Fit what is not yet fitted, and prepare these learners."""
    context, spec = shared
    stream, problem, info = context.stream, context.problem, context.stream.source.info
    stop = min(stream.length, BLOCK, BLOCK if spec.is_prequential else stream.block_at(0)[2])
    fitted = fitted_for(spec, stream.source, context.fitted)
    is_fitted = context.fitted or not spec.features.needs_sample
    lacks_weights = spec.class_weight and CLASS_WEIGHTS not in fitted
    if is_fitted and not (learners or lacks_weights):
        return fitted, {}
    sample = _sample(stream, stop)
    if lacks_weights:
        fitted = fitted | {CLASS_WEIGHTS: _balanced(len(info.classes), sample.label)}
    with numbered(sample.position, AT_POSITION):
        if not is_fitted and spec.is_prequential:
            fitted = fitted | fit_stages(spec.features, info, sample)
        elif not is_fitted:
            fitted = fitted | spec.features.fit(info, sample.x, sample.row)
    if not learners:
        return fitted, {}
    if spec.is_prequential:  # a learner may see no example in advance
        stop = 0
    sample = sample[of_classes(sample.label, problem.classes) & (sample.position < stop)]
    with numbered(sample.position, AT_POSITION):
        rows = replace(context, fitted=fitted).packer()(sample.x, sample.row)
    labels = problem.observe(problem.nothing_seen(len(info.classes)), sample.label, sample.position)
    batch = Batch(rows, labels, sample.position, problem, 0, stop)
    prepared, failures = {}, Failures(context)
    for name in learners:
        with failures.blamed("preparing", name, problem):
            prepared[name] = context.entries[name].learner.prepare(context.setups[name], batch)
    failures.raise_any()
    return fitted, prepared
