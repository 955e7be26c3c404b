"""A cluster profile: any Dask cluster manager, by its class and its options."""

import pkgutil
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from dospa.errors import DospaError
from dospa.settings import Settings

Workers = Annotated[int, Field(ge=1)]


class Adapt(Settings):
    """Ask for as many workers as the job can use, within these bounds, and replace lost ones."""

    minimum: Workers = 1
    maximum: Workers
    threads_per_worker: Workers = 1

    @model_validator(mode="after")
    def _bounds_are_ordered(self) -> Self:
        if self.minimum > self.maximum:
            raise DospaError("minimum is above maximum")
        return self

    def workers_for(self, useful_threads: int) -> int:
        return max(self.minimum, min(self.maximum, -(-useful_threads // self.threads_per_worker)))


class Profile(Settings):
    manager: str = Field(alias="class")
    options: dict[str, Any] = {}  # keyword arguments of the class
    workers: Workers | None = None
    adapt: Adapt | None = None
    extra: str | None = None  # the dospa extra that installs the class

    @model_validator(mode="after")
    def _one_way_to_scale(self) -> Self:
        if self.workers and self.adapt:
            raise DospaError("give either workers or [adapt], not both")
        return self

    def find_manager(self) -> type:
        try:
            return pkgutil.resolve_name(self.manager)
        except (ImportError, AttributeError, ValueError) as error:
            hint = f"; install dospa with the extra [{self.extra}]" if self.extra else ""
            raise DospaError(f"cannot import {self.manager}: {error}{hint}") from None
