"""Taking a checkpoint on to the classes and the features that appends have brought.

What was learned is copied into a fresh state of the new size. So a new part, class or feature
starts as it would have at the very beginning.
"""

from dataclasses import replace

import numpy as np

from dospa.cluster.blas import one_blas_thread
from dospa.display import quoted
from dospa.errors import LearnerError
from dospa.learners.averaging import KEY_PREFIX, KeepsWindowMean
from dospa.learners.base import Arrays
from dospa.runs.engine.preparing import fitted_for
from dospa.runs.output.learner_files import Checkpoint
from dospa.runs.output.pieces import join_pieces
from dospa.runs.plan import Plan


def fit_to(checkpoint: Checkpoint, plan: Plan) -> Checkpoint:
    """The checkpoint for the plan's data. Only one without a state can shrink."""
    info = plan.info
    if checkpoint.info.sizes == info.sizes:
        return replace(checkpoint, info=info)
    fitted = fitted_for(plan.spec, plan.stream.source, checkpoint.fitted)
    if not checkpoint.state:
        history = Checkpoint.blank(plan, checkpoint.entry).history
        return replace(checkpoint, info=info, problem=plan.problem, history=history, fitted=fitted)
    state = join_pieces([piece.read() for piece in checkpoint.state]).arrays
    known, count = len(checkpoint.info.classes), len(info.classes)
    old, middle = checkpoint, checkpoint.with_classes(info.classes, plan.problem)
    new = replace(middle, info=info, fitted=fitted, pieces={})
    # One at a time, so that it is plain what an axis that has grown stands for.
    if known < count:
        if plan.problem.kind != "ovo":  # the means of the past would drown the new class
            state = _without_means(state, old)
        parts, classes = old.problem.places_in(plan.problem), np.arange(known)
        what = f"the class {quoted(info.classes[known])}"
        state = _copied(state, middle, parts, (classes, known), (classes, count), what)
    if old.info.sparsity and old.info.sizes[1] < info.sizes[1]:
        before, after = (f.features.sparse_columns(f.info, f.fitted) for f in (old, new))
        source = np.r_[: len(before), -1], old.setup.width  # the bias is last
        target = np.r_[after.searchsorted(before), -1], new.setup.width
        if old.prepared:
            raise _refusal(old.name, "new features")
        state = _copied(state, new, np.arange(len(plan.problem)), source, target, "new features")
    return replace(new, arrays=state)


def _without_means(state: Arrays, checkpoint: Checkpoint) -> Arrays:
    learner, setup = checkpoint.entry.learner, checkpoint.setup
    if isinstance(learner, KeepsWindowMean):
        state = learner.import_state(setup, {key: array.copy() for key, array in state.items()})
        learner.reset_window(state)
        state = learner.export_state(setup, state)
    return {key: array for key, array in state.items() if not key.startswith(KEY_PREFIX)}


def _refusal(name: str, what: str) -> LearnerError:
    return LearnerError({name: f"{name} cannot add {what}; import all the files to a new store"})


def _copied(
    state: Arrays,
    blank: Checkpoint,
    parts: np.ndarray,
    source: tuple[np.ndarray, int],
    target: tuple[np.ndarray, int],
    what: str,
) -> Arrays:
    """`source` and `target` are the items to copy along an axis that grows, and its length."""
    entry, setup = blank.entry, blank.setup
    with one_blas_thread():
        fresh = entry.learner.export_state(setup, entry.trainer.start(setup, blank.problem))
    for key, array in state.items():
        usual = np.zeros((len(blank.problem), *array.shape[1:]), array.dtype)
        new = fresh[key] = np.array(fresh.get(key, usual))
        lengths = list(zip(array.shape[1:], new.shape[1:], strict=True))
        grown = {pair for pair in lengths if pair[0] != pair[1]}
        if not grown <= {(source[1], target[1])}:
            raise _refusal(entry.name, what)
        taken, placed = (
            np.ix_(first, *(np.arange(a) if a == b else items for a, b in lengths))
            for first, items in ((np.arange(len(array)), source[0]), (parts, target[0]))
        )
        new[placed] = array[taken]
    return fresh
