"""Linear PA (Crammer et al., 2006)."""

from typing import ClassVar

import numpy as np

from dospa.kernels.joint import train_joint_linear
from dospa.kernels.linear import train_linear, train_one_vs_rest
from dospa.kernels.simd.llvm import LANES
from dospa.kernels.steps import KernelState
from dospa.learners.base import Arrays, Setup
from dospa.learners.batch import Batch
from dospa.learners.compiled import LinearLearner
from dospa.learners.joint import Joint
from dospa.learners.pa.base import PassiveAggressive
from dospa.learners.problem import Problem

# With so many classes, one vector of scores is faster than a product for each. This must not depend
# on how the parts are grouped, as the two round differently.
_MANY_CLASSES = 5


def _is_by_feature(parts: Problem) -> bool:
    return parts.kind == "joint" or (parts.kind == "ovr" and len(parts.classes) >= _MANY_CLASSES)


class Linear(PassiveAggressive, LinearLearner):
    default_c: ClassVar = 0.3

    def train(self, setup: Setup, state: Arrays, batch: Batch) -> np.ndarray:
        # In Fortran's order the shapes stay, and the weights of a feature become neighbours.
        if _is_by_feature(batch.pairs):
            state |= {key: np.asfortranarray(state[key]) for key in ("weights", "lag")}
        return super().train(setup, state, batch)

    def call_kernel(self, setup: Setup, state: Arrays, batch: Batch, arrays: KernelState) -> None:
        if not _is_by_feature(parts := batch.pairs):
            return train_linear(arrays, batch.rows, batch.steps, self.aggressiveness, self.epsilon)
        weights, lag = (array.T.reshape(-1, parts.n_scores) for array in arrays[:2])
        steps = batch.steps_of(Joint.of(len(parts.classes)))
        given = arrays._replace(weights=weights, lag=lag), batch.rows, steps, self.aggressiveness
        room = np.empty(parts.n_scores + LANES, np.float32)
        if parts.kind == "joint":
            train_joint_linear(*given, room)
        else:
            train_one_vs_rest(*given, parts.array[:, 0].astype(np.float32), room)
