"""The options that the SVM has both in a run and as an estimator."""

from typing import Annotated

from pydantic import Field

from dospa.learners.svm.kernel import Kernel, KernelName
from dospa.learners.svm.losses import LossName
from dospa.learners.svm.olbfgs import OnlineLBFGS
from dospa.settings import Settings

Positive = Annotated[float, Field(gt=0)]


class SVMOptions(Settings):
    kernel: KernelName = "rbf"
    gamma: Positive = 2.0
    degree: Annotated[int, Field(ge=1, le=20)] = 3
    loss: LossName = "squared_hinge"
    precondition: bool = True
    # The rest are options of oLBFGS.
    batch_size: Annotated[int, Field(ge=1, le=2**16)] = 256
    memory: Annotated[int, Field(ge=1, le=1000)] = OnlineLBFGS.memory
    eta0: Positive = OnlineLBFGS.eta0
    tau: Positive = OnlineLBFGS.tau
    damping: Annotated[float, Field(ge=0)] = OnlineLBFGS.damping

    @property
    def kernel_function(self) -> Kernel:
        return Kernel(self.kernel, self.gamma, self.degree)

    @property
    def optimizer(self) -> OnlineLBFGS:
        return OnlineLBFGS(self.eta0, self.tau, self.memory, self.damping)
