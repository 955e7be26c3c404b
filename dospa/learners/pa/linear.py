"""Linear PA (Crammer et al., 2006)."""

from typing import ClassVar

from dospa.kernels.linear import train_linear
from dospa.kernels.steps import KernelState
from dospa.learners.base import Arrays, Setup
from dospa.learners.batch import Batch
from dospa.learners.compiled import LinearLearner
from dospa.learners.pa.base import PassiveAggressive


class Linear(PassiveAggressive, LinearLearner):
    default_c: ClassVar = 0.3

    def call_kernel(self, setup: Setup, state: Arrays, batch: Batch, arrays: KernelState) -> None:
        train_linear(arrays, batch.rows, batch.steps, *self.aggressiveness, batch.importance)
