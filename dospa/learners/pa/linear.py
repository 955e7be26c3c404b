"""Linear PA (Crammer et al., 2006)."""

from typing import ClassVar

import numpy as np

from dospa.kernels.joint import train_joint_linear
from dospa.kernels.linear import train_linear
from dospa.kernels.steps import KernelState
from dospa.learners.base import Arrays, Setup
from dospa.learners.batch import Batch
from dospa.learners.compiled import LinearLearner
from dospa.learners.pa.base import PassiveAggressive


class Linear(PassiveAggressive, LinearLearner):
    default_c: ClassVar = 0.3

    def call_kernel(self, setup: Setup, state: Arrays, batch: Batch, arrays: KernelState) -> None:
        given = arrays, batch.rows, batch.steps, self.aggressiveness
        if batch.pairs.kind == "joint":
            train_joint_linear(*given, np.empty(batch.pairs.n_scores, np.float32))
        else:
            train_linear(*given, self.epsilon)
