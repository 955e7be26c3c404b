"""The task that fits features and class weights, and prepares learners, on the first block."""

from dataclasses import replace

import numpy as np

from dospa.data.source import BLOCK, DataInfo
from dospa.features.base import CLASS_WEIGHTS, USED
from dospa.features.stages import fit_stages
from dospa.learners.base import Arrays
from dospa.learners.batch import Batch
from dospa.learners.problem import of_classes
from dospa.learners.rows import AT_POSITION, numbered
from dospa.runs.engine.context import Failures, TaskContext
from dospa.runs.spec import Spec


def _class_weights(spec: Spec, info: DataInfo, labels: np.ndarray) -> np.ndarray:
    if isinstance(spec.class_weight, dict):
        return np.array([spec.class_weight.get(name, 1.0) for name in info.classes])
    counts = np.bincount(labels, minlength=len(info.classes))
    return len(labels) / (len(counts) * np.maximum(counts, 1))


def prepare(
    shared: tuple[TaskContext, Spec], learners: tuple[str, ...]
) -> tuple[Arrays, dict[str, Arrays]]:
    """Fit what is not yet fitted, and prepare these learners."""
    context, spec = shared
    stream, problem = context.stream, context.problem
    info, stop = stream.source.info, min(stream.length, BLOCK, stream.block_at(0)[2])
    fitted = context.fitted or ({USED: stream.source.used_features()} if info.sparsity else {})
    is_fitted = context.fitted or not spec.features.needs_sample
    lacks_weights = spec.class_weight and CLASS_WEIGHTS not in fitted
    if is_fitted and not (learners or lacks_weights):
        return fitted, {}
    ((_, _, sample),) = stream.read(0, stop, np.arange(len(info.classes)))
    if lacks_weights:
        fitted = fitted | {CLASS_WEIGHTS: _class_weights(spec, info, sample.label)}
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
