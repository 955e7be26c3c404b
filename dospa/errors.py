"""The problems that a user can mend."""

from typing import Any


class DospaError(ValueError):
    """Its message names the cause. The command line shows it without a traceback."""


class LearnerError(DospaError):
    """Some learners of a run failed. `failures` maps their names to the causes.

    `results` holds the run's results if the other learners finished, and is otherwise None.
    """

    results: Any = None

    def __init__(self, failures: dict[str, str], advice: str = "") -> None:
        super().__init__(failures, advice)
        self.failures, self.advice = failures, advice

    def __str__(self) -> str:
        return ". ".join(filter(None, [*self.failures.values(), self.advice]))


class DospaWarning(UserWarning):
    """The job goes on, but its result may not be what was meant."""
