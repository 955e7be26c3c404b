"""What the passive-aggressive learners share: hard and soft margins."""

from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from dospa.errors import DospaError
from dospa.learners.base import Setup
from dospa.learners.compiled import Regressor

SOFT_MARGINS = ("pa1", "pa2")


class PassiveAggressive(Regressor):
    problems: ClassVar = ("binary", "joint", "regression")
    default_c: ClassVar[float]

    variant: Literal["pa", "pa1", "pa2"] = "pa"
    c: Annotated[float, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _c_needs_soft_margin(self) -> Self:
        if self.variant not in SOFT_MARGINS and self.c is not None:
            rule = "plain PA" if self.variant == "pa" else f"variant {self.variant!r}"
            raise DospaError(f"c has no effect on {rule}; add variant 'pa1' or 'pa2'")
        return self

    def default_options(self, setup: Setup) -> dict[str, Any]:
        options = {"c": self.default_c} if self.variant in SOFT_MARGINS else {}
        return super().default_options(setup) | options

    @property
    def aggressiveness(self) -> tuple[float, float]:
        """The `c` of PA-I and of PA-II. Infinity makes a margin hard."""
        c = self.c or self.default_c
        return c if self.variant == "pa1" else np.inf, c if self.variant == "pa2" else np.inf
