"""Online limited-memory BFGS (Schraudolph, Yu and Günter, 2007), for any stochastic gradient."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

State = dict[str, np.ndarray]
_FIRST_SCALE = 1e-3  # there is no curvature to go by yet
_MOST_HALVINGS = 10


@dataclass(frozen=True)
class OnlineLBFGS:
    """The step size is `eta0·tau/(tau + t)`. `damping` is added to every measured curvature."""

    eta0: float = 0.1
    tau: float = 1e4
    memory: int = 10
    damping: float = 1e-4

    def start(self, w: np.ndarray) -> State:
        """Plain arrays, so that the caller can save them. `s` and `y` run from old to new."""
        s, y = np.zeros((2, self.memory, len(w)))
        return {"w": w.astype(np.float64), "s": s, "y": y, "t": np.zeros(1, np.int64)}

    def direction(self, state: State, gradient: np.ndarray) -> np.ndarray:
        """`−B·gradient` by the two-loop recursion, where `B` estimates the inverse Hessian."""
        curvature = np.vecdot(state["s"], state["y"])
        stored = np.flatnonzero(curvature)
        if len(stored) == 0:
            return -_FIRST_SCALE * gradient
        s, y, p = state["s"], state["y"], -gradient
        alpha = np.zeros(self.memory)
        for k in stored[::-1]:
            alpha[k] = s[k] @ p / curvature[k]
            p -= alpha[k] * y[k]
        p *= np.mean(curvature[stored] / np.vecdot(y, y)[stored])
        for k in stored:
            p += (alpha[k] - y[k] @ p / curvature[k]) * s[k]
        return p

    def step(
        self,
        state: State,
        gradient_at: Callable[[np.ndarray], np.ndarray],
        has_overshot: Callable[[], bool] = bool,
    ) -> None:
        """One step, in place. Both gradients come from the same batch, so that noise cancels.

        The step is halved while `has_overshot` says so of the point that was last evaluated.
        """
        gradient = gradient_at(state["w"])
        s = self.eta0 * self.tau / (self.tau + state["t"][0]) * self.direction(state, gradient)
        after = gradient_at(state["w"] + s)
        for _ in range(_MOST_HALVINGS if self.eta0 <= 1 else 0):  # more would hide a bad `eta0`
            if not has_overshot():
                break
            s /= 2
            after = gradient_at(state["w"] + s)
        state["w"] += s
        state["t"] += 1
        y = after - gradient + self.damping * s
        if s @ y > 0 and y @ y > 0:
            for history, newest in ((state["s"], s), (state["y"], y)):
                history[:-1], history[-1] = history[1:], newest
